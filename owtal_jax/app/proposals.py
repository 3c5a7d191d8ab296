"""A model's answer for one video, which is kept between starts, and where it is in doubt."""

import contextlib
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from jaxtyping import UInt8

import owtal_jax
from owtal_jax.app import marks
from owtal_jax.app.folder import VideoFile
from owtal_jax.app.marks import Mark
from owtal_jax.core import intervals
from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.storage import files

_VERSION = 1  # Raise it with any change to `Proposed`, or to how models decode.
_CLEARLY_NEW = 0.25  # The score of an unknown segment beside which a doubt is worth grouping.
_FAINT, _SURE = 0.25, 0.5  # A curve that is worth a look, and a score that needs none.


class Proposal(msgspec.Struct, frozen=True):
    start: float
    end: float
    label: str
    score: float
    guesses: Sequence[str] = ()
    doubtful: bool = False


class Proposed(msgspec.Struct, frozen=True):
    """What a model says of one video.

    Attributes:
        best_score: Of what is listed or, if nothing is, of anything in the video.
        may_group: Whether it has unknown segments, or doubtful ones that are clearly new.
        times: The middles of its first and last snippets.
        curves: Each class's probability in each snippet, in 255ths.
    """

    listed: Sequence[Proposal]
    best_score: float
    may_group: bool
    times: tuple[float, float]
    curves: Mapping[str, bytes]

    @classmethod
    def of(cls, localizer: "owtal_jax.Localizer", encoded: Any) -> "Proposed":
        listed, ranked = (localizer.predict(encoded, all=every) for every in (False, True))
        is_new = any(one.label == UNKNOWN and one.score >= _CLEARLY_NEW for one in ranked)
        levels = (255 * encoded.probabilities.T).round().astype(np.uint8)
        return cls(
            [Proposal(f.start_s, f.end_s, f.label, f.score, f.guesses, f.doubtful) for f in listed],
            max((found.score for found in listed or ranked), default=0.0),
            any(found.label == UNKNOWN or (found.doubtful and is_new) for found in listed),
            (float(encoded.times[0]), float(encoded.times[-1])),
            {name: own.tobytes() for name, own in zip(localizer.classes, levels, strict=True)},
        )

    def pending(self, own: Sequence[Mark], renamed: Mapping[str, str]) -> list[Proposal]:
        """Those that no mark has settled, under their classes' present names."""
        named = (
            msgspec.structs.replace(one, label=renamed[one.label]) if one.label in renamed else one
            for one in self.listed
        )
        return [one for one in named if not marks.is_settled(own, one.label, one.start, one.end)]

    def doubts(self, own: Sequence[Mark], pending: Sequence[Proposal]) -> list[float]:
        """The starts of weak proposals, and of stretches where a curve rises and none is made."""
        best: UInt8[np.ndarray, " T"] = np.max(
            [np.frombuffer(c, np.uint8) for c in self.curves.values()], 0
        )
        step_s = (self.times[1] - self.times[0]) / max(len(best) - 1, 1)
        runs = np.maximum(self.times[0] + step_s * (intervals.runs(best > 255 * _FAINT) - 0.5), 0)
        shown = [*own, *(Mark(one.start, one.end, one.label) for one in self.listed)]
        unexplained = [
            start for start, end in runs.tolist() if not marks.overlapping(shown, start, end)
        ]
        weak = (p for p in pending if p.doubtful or p.label == UNKNOWN or p.score < _SURE)
        return sorted([*unexplained, *(one.start for one in weak)])

    def certainty(self, pending: Sequence[Proposal]) -> float:
        """That of the weakest open proposal or, where nothing was found, that nothing is there."""
        if not self.listed:
            return 1 - self.best_score
        # The surer the model is that something is unknown, the less it knows of the video.
        return min((-p.score if p.label == UNKNOWN else p.score for p in pending), default=1.0)


def winners(pending: Sequence[Proposal]) -> list[Proposal]:
    """Those with a name, best first, less any that accepting a better one would settle."""
    kept: list[Proposal] = []
    accepted: list[Mark] = []
    for one in sorted(pending, key=lambda one: -one.score):
        if one.label != UNKNOWN and not marks.is_settled(accepted, one.label, one.start, one.end):
            kept.append(one)
            accepted.append(Mark(one.start, one.end, one.label))
    return kept


class Cache:
    """One model's answers. An entry that cannot be read is made again."""

    def __init__(self, run: pathlib.Path) -> None:
        described = [run / "model/model.json", run / "model.json"]  # With the weights' checksums.
        key = files.digest(b"".join(file.read_bytes() for file in described if file.exists()))
        self._folder = files.cache_dir() / "proposals" / f"{key}-v{_VERSION}"

    def read(self, video: VideoFile) -> Proposed | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode((self._folder / video.stamp).read_bytes(), type=Proposed)
        return None

    def write(self, video: VideoFile, proposed: Proposed) -> None:
        files.write_bytes(self._folder / video.stamp, msgspec.msgpack.encode(proposed))
