"""What the user says about how labels are read, and the one place where frames become seconds."""

import dataclasses
import functools
import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.errors import InputError, some, suggest

FrameTimes = Float[np.ndarray, " N+1"]  # When each frame starts, and then the video's end.

HOW_TO_GIVE_THE_RATE = "--config.data.fps=N (in evaluate and teach, --fps=N)"

_MILLISECONDS = 1000  # As a rate.
_SAME_RATE = 0.01  # So 30 may stand for 29.97, but not 25 for 24.
_UNITS = {"frames": "frames", "seconds": "seconds", "s": "seconds"}
_UNITS |= {"milliseconds": "ms", "ms": "ms"}
_PAIR = re.compile(r",(?=\s*\w+\s*=)")  # A heading may hold a comma.


def how_to_set(mapping: str) -> str:
    """The flag that gives this `data.columns`, for a message."""
    quoted = mapping.replace("'", "'\\''")
    return f"--config.data.columns='{quoted}' (in commands with no config, --columns)"


def frame_rate(value: Any, where: str) -> float:
    try:
        if 0.001 <= (rate := fields.seconds(value, where)) <= 100_000:
            return rate
    except InputError:
        pass
    raise InputError(f"{where}: {reprlib.repr(value)} is not a frame rate. Give one such as 25.")


def pick(
    role: str, choice: str | None, found: Collection[str], usual: Collection[str] | None, what: str
) -> set[str]:
    """Which of a file's tiers, attributes or subjects are read.

    Args:
        choice: The user's, under that role of `data.columns`: names joined by +, or * for all.
        usual: What to suggest, where reading all would mix unlike things; None if it would not.
        what: The start of a refusal, as in "a.eaf has the tiers".
    """
    if choice == "*" or len(found) < 2 or (choice is None and usual is None):
        return set(found)
    listed = f"{what} {some(found, 30, repr)}."
    if choice is None:
        example = how_to_set(f"{role}={'+'.join(usual or list(found)[:1])}")
        raise InputError(
            f"{listed} Choose which to read, as in {example}. + joins several, and * takes all."
        )
    names = [choice] if choice in found else [name.strip() for name in choice.split("+")]
    for name in names:
        if name not in found:
            raise InputError(f"{listed} data.columns asks for {name!r}. {suggest(name, found)}")
    return set(names)


@dataclasses.dataclass(frozen=True)
class Consulted:
    frames: dict[str, FrameTimes] = dataclasses.field(default_factory=dict)
    lengths: dict[str, float] = dataclasses.field(default_factory=dict)


def _no_frames(video_id: str) -> None:
    return None


@dataclasses.dataclass(frozen=True)
class LabelOptions:
    """How label files are read.

    Attributes:
        columns: Headings by role, each with any ":unit" still attached.
        rename: The path of a table of `from,to`, or what it holds.
        group_by: The heading that gives the groups, if it is one.
        fps: The rate of videos that are not at hand.
        frames_of: The frames of an annotated video; None where it is not at hand.
        id_of: A video's id, from its name and the path of the file that names it.
        unit: "seconds", "ms" or "frames", if the user says what numbers with no unit count.
        clock_fps: The rate at which frames were counted, if that was not the videos' own.
        subject: Whose behaviour is read, where a file tells several apart.
        annotator: Whose marks are read, likewise.
        durations: Seconds by video, from the user's files of them.
        consulted: The frames and lengths that reading has used, which a run stores.
    """

    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    rename: str | Mapping[str, str] | None = None
    group_by: str | None = None
    fps: float | None = None
    frames_of: Callable[[str], FrameTimes | None] = _no_frames
    id_of: Callable[[str, str], str] = lambda name, _: name
    unit: str | None = None
    clock_fps: float | None = None
    subject: str | None = None
    annotator: str | None = None
    durations: Mapping[str, float] = dataclasses.field(default_factory=dict)
    consulted: Consulted = dataclasses.field(default_factory=Consulted, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.fps is not None:
            object.__setattr__(self, "fps", frame_rate(self.fps, "fps"))

    @classmethod
    def parse(cls, columns: str | None = None, **others: Any) -> "LabelOptions":
        """From the text of `data.columns`. Its `unit`, `subject` and `annotator` are set apart."""
        roles: dict[str, str] = {}
        for pair in _PAIR.split(columns) if columns and columns.strip() else ():
            role, is_pair, heading = (part.strip() for part in pair.partition("="))
            if role == "ROLE":
                raise InputError(f"data.columns: replace ROLE in {pair!r} with a role, or ignore.")
            if role.lower() in roles and role.lower() in ("label", "tags", "ignore"):
                heading = f"{roles.pop(role.lower())}+{heading}"
            if not (role and is_pair) or role.lower() in roles:
                raise InputError(
                    f"data.columns: {pair!r} is not a new ROLE=HEADING. Give each role once, as in "
                    "video=recording,start=In,end=Out:frames,label=Behavior."
                )
            roles[role.lower()] = heading
        if (unit := roles.pop("unit", "").lower()).endswith("fps"):
            others["clock_fps"], unit = frame_rate(unit[:-3], "data.columns, unit"), "frames"
        if unit and unit not in _UNITS:
            raise InputError(
                f"data.columns: unit={unit} is unknown. Give seconds, ms, frames, or a rate as in "
                "15fps."
            )
        others |= {role: roles.pop(role, None) for role in ("subject", "annotator")}
        return cls(roles, unit=_UNITS.get(unit), **others)

    @property
    def bare_unit(self) -> str:
        """What numbers count where no format, heading or key says: "seconds", "ms" or "frames"."""
        implied = "ms" if self.fps == _MILLISECONDS else "frames" if self.fps else "seconds"
        return self.unit or implied

    def seconds(
        self, video_id: str, frame: float, where: str, stated_fps: float | None = None
    ) -> float:
        """When a frame starts. Frames count from 0, and one past the last is the video's end.

        The video's own frames decide if it is at hand, and else the file's rate or the user's.
        """
        if self.clock_fps:
            return round(frame / self.clock_fps, 6)
        rate = stated_fps or self.fps
        if (times := self.frames_of(video_id)) is None:
            if rate is None:
                raise InputError(
                    f"{where} counts frames, but states no frame rate, and video {video_id!r} is "
                    "not at hand. Give the videos themselves (in evaluate, --videos=DIR), or "
                    f"their rate with {HOW_TO_GIVE_THE_RATE}."
                )
            return round(frame / rate, 6)
        last = len(times) - 1
        mean = last / (times[-1] - times[0])
        if rate and (video_id, rate) not in self._agreed:
            usual = 1 / max(np.median(np.diff(times)), 1e-9)
            if not any(abs(own - rate) <= _SAME_RATE * own for own in (mean, usual)):
                source = "the rate that it states" if stated_fps else "data.fps"
                raise InputError(
                    f"{where}: {source} is {rate:g}, but video {video_id!r} has {mean:.4g} frames "
                    f"a second. To count each video's own frames, leave {source} out. If the "
                    f"labels were counted at {rate:g} a second whatever the video's rate, give "
                    f"{how_to_set(f'unit={rate:g}fps')}."
                )
            self._agreed.add((video_id, rate))
        at = min(max(int(frame), 0), last)
        step_s = times[at + 1] - times[at] if 0 <= frame < last else 1 / mean
        return round(float(times[at] + (frame - at) * step_s), 6)

    def end_s(self, video_id: str, count: int, where: str) -> float:
        """The end of a video of which a file labels every frame, `count` in all."""
        end_s = self.seconds(video_id, count, where)
        times = None if self.clock_fps or self.fps else self.frames_of(video_id)
        if times is not None and abs(count - (own := len(times) - 1)) > max(_SAME_RATE * own, 2):
            raise InputError(
                f"{where} labels {count:,} frames, but video {video_id!r} has {own:,}. Give the "
                f"rate at which they were counted, as in {how_to_set('unit=15fps')}."
            )
        return end_s

    def length_s(self, video_id: str) -> float | None:
        """By the user's durations, or else by the video itself."""
        if key := IdIndex(self.durations).find(video_id):
            self.consulted.lengths[video_id] = self.durations[key]
            return self.durations[key]
        return None if (times := self.frames_of(video_id)) is None else round(float(times[-1]), 6)

    @functools.cached_property
    def _agreed(self) -> set[tuple[str, float]]:
        return set()


DEFAULTS = LabelOptions()
