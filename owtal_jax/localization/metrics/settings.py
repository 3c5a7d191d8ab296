"""The choices that a score depends on."""

import dataclasses
import numbers

from owtal_jax.core.errors import InputError, suggest

PROTOCOLS = ("seconds", "snippet")
UNLISTED = ("empty", "skip")  # What a video with no row is: free of actions, or not labelled.
TOP_K_RULES = ("quota", "score")


@dataclasses.dataclass(frozen=True)
class Scoring:
    """How to score. Lists are accepted for the tuples, and repeats are dropped.

    Attributes:
        protocol: `seconds` compares times as they are. `snippet` rounds them to rows and drops
            the detections that touch an ambiguous interval.
        top_k: Limits on the detections of a video, each scored besides the full set.
        top_k_rule: `quota` shares a limit among the video's classes; `score` keeps the best.
        unknown: Classes to count as unknown, in the truth and the detections alike.
    """

    protocol: str = "seconds"
    tiou: tuple[float, ...] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
    top_k: tuple[int, ...] = ()
    top_k_rule: str = "quota"
    unknown: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, options in (("protocol", PROTOCOLS), ("top_k_rule", TOP_K_RULES)):
            if (value := getattr(self, name)) not in options:
                raise InputError(f"There is no {name} {value!r}. {suggest(str(value), options)}")
        for name in ("tiou", "top_k", "unknown"):
            if not isinstance(value := getattr(self, name), list | tuple):
                raise InputError(f"{name} is {value!r}; give a list.")
        if not self.tiou or not all(isinstance(t, float | int) and 0 < t <= 1 for t in self.tiou):
            raise InputError(f"tiou is {list(self.tiou)}; give thresholds above 0 and at most 1.")
        if not all(isinstance(k, numbers.Integral) and 0 < int(k) < 2**31 for k in self.top_k):
            raise InputError(f"top_k is {list(self.top_k)}; give whole numbers from 1 to 2³¹ − 1.")
        if not all(isinstance(name, str) for name in self.unknown):
            raise InputError(f"unknown is {list(self.unknown)}; give class names.")
        # Rounded, because a stepped range's 0.30000000000000004 would reject a tIoU of 3/10.
        object.__setattr__(self, "tiou", tuple(sorted({float(f"{t:g}") for t in self.tiou})))
        object.__setattr__(self, "top_k", tuple(sorted({int(k) for k in self.top_k})))
        object.__setattr__(self, "unknown", tuple(dict.fromkeys(self.unknown)))
