"""How far a score might move on other videos like these: a bootstrap over videos or groups.

Matching is done within a video, so a resample only counts each video a number of times.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.core.errors import counted
from owtal_jax.localization.metrics.pooling import Pool

RESAMPLES = 500
PERCENTILES = (2.5, 97.5)
LEAST_TO_RESAMPLE = 6  # Videos or groups.
FEW_UNKNOWN = "The test set is too small to tell how well unknown is found"

_LEAST_UNITS = 10
_LEAST_SEGMENTS = 30
_WIDEST = 20.0


@dataclasses.dataclass(frozen=True)
class Resamples:
    """Test sets drawn with replacement, always with the same seed.

    Attributes:
        unit: What is drawn, "video" or "group".
        member_of: Each video's unit.
        copies: How often each of the B resamples holds each video.
    """

    unit: str
    member_of: Int[np.ndarray, " V"]
    copies: Float[np.ndarray, "V B"]

    @classmethod
    def draw(cls, videos: Sequence[str], groups: object) -> "Resamples":
        """`groups` is what the run recorded. It serves only if it has all of these videos."""
        known = groups if isinstance(groups, Mapping) and groups.keys() >= set(videos) else {}
        member_of = np.arange(len(videos))
        if known:
            member_of = np.unique([str(known[video]) for video in videos], return_inverse=True)[1]
        units = int(member_of.max()) + 1
        copies = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), RESAMPLES)
        return cls("group" if known else "video", member_of, copies.T[member_of].astype(np.float32))

    def units_of(self, video: np.ndarray | slice = slice(None)) -> int:
        return len(np.unique(self.member_of[video]))

    def rows(self, video: Int[np.ndarray, " N"]) -> Any:
        """For each resample, the indices of the entries that it holds, given each one's video."""
        every = np.arange(len(video))
        return (every.repeat(copies[video].astype(int)) for copies in self.copies.T)

    def intervals(self, values: Any) -> Any:
        """The percentiles of each array of B values in a tree; None where they cannot tell."""
        if isinstance(values, Mapping):
            return {name: self.intervals(value) for name, value in values.items()}
        span = percentiles(values) if self.is_enough else None
        return span if span and span[0] < span[1] else None

    @functools.cached_property
    def is_enough(self) -> bool:
        return self.units_of() >= LEAST_TO_RESAMPLE


def percentiles(values: Float[np.ndarray, " B"]) -> list[float] | None:
    """None if more than a tail's worth is undefined, as for a class that few videos have."""
    if 100 * (is_undefined := np.isnan(values)).mean() > PERCENTILES[0]:
        return None
    return np.percentile(values[~is_undefined].astype(float), PERCENTILES).round(2).tolist()


def totals(
    kind: Int[np.ndarray, " N"],
    kinds: int,
    video: Int[np.ndarray, " N"],
    copies: Float[np.ndarray, "V B"],
    amount: Float[np.ndarray, " N"] | None = None,
) -> Float[np.ndarray, "kinds B"]:
    """The count, or the summed amount, of each kind of entry in each resample."""
    from scipy import sparse  # Slow to import, and other programs' files get no intervals.

    amount = np.ones(len(video), np.float32) if amount is None else amount
    return sparse.csr_array((amount, (kind, video)), (kinds, len(copies))) @ copies


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is no whole."""
    return part / np.where(whole > 0, whole, np.nan)


def class_aps(
    pool: Pool, hit: Bool[np.ndarray, "thresholds N"], kept: Any, copies: Float[np.ndarray, "V B"]
) -> dict[int, Float[np.ndarray, " B"]]:
    """Each class's AP of the `kept` detections, averaged over tIoU; NaN where it is absent."""
    hit, label, video = hit[:, kept], pool.detections.label[kept], pool.video[kept]
    aps = {}
    for one in np.unique(pool.truth_label).tolist():
        instances, own = copies[pool.truth_video[pool.truth_label == one]].sum(axis=0), label == one
        with np.errstate(invalid="ignore"):
            aps[one] = _summed_precision(hit[:, own], video[own], copies) / instances
    return aps


def _summed_precision(
    hit: Bool[np.ndarray, "thresholds N"],
    video: Int[np.ndarray, " N"],
    copies: Float[np.ndarray, "V B"],
) -> Float[np.ndarray, " B"]:
    """The interpolated precision at every hit. A hit's copies all take that of the last one."""
    # Only the hits' ranks are needed, so the detections before each are counted by video.
    hits = np.flatnonzero(hit.any(axis=0))
    between = totals(np.searchsorted(hits, np.arange(len(video))), len(hits) + 1, video, copies)
    ranks = np.maximum(between.cumsum(axis=0), 1)
    total = np.zeros(copies.shape[1])
    for own in map(np.flatnonzero, hit[:, hits]):
        weights = copies[video[hits[own]]]
        precision = weights.cumsum(axis=0) / ranks[own]
        total += (weights[::-1] * np.maximum.accumulate(precision[::-1])).sum(axis=0)
    return total / len(hit)


def ranking_ap(
    score: Float[np.ndarray, " V"], tagged: Bool[np.ndarray, " V"], copies: Float[np.ndarray, "V B"]
) -> Float[np.ndarray, " B"]:
    """The video-level AP of one class; NaN where no video has it."""
    at_or_above, weights = (score >= score[tagged, None]).astype(np.float32), copies[tagged]
    precision = (at_or_above[:, tagged] @ weights) / np.maximum(at_or_above @ copies, 1)
    with np.errstate(invalid="ignore"):
        return (weights * precision).sum(axis=0) / weights.sum(axis=0)


def mean_of_present(rows: Sequence[Float[np.ndarray, " B"]]) -> Float[np.ndarray, " B"]:
    """A resample's mean leaves out the classes that it lacks, as a test set's does."""
    return np.ma.masked_invalid(np.reshape(rows, (-1, RESAMPLES))).mean(axis=0).filled(np.nan)


def cautions(pool: Pool, resamples: Resamples, headline: Sequence[float] | None) -> list[str]:
    """Sentences on a test set that is too small to tell. `headline` is the main interval."""
    if has_times := bool(len(pool.truth_label)):
        video, label = pool.truth_video, pool.truth_label
    else:
        video, label = np.nonzero(pool.annotated)

    def shortage(own: Int[np.ndarray, " M"], kind: str) -> str | None:
        units = resamples.units_of(own)
        marks = counted(len(own), kind + ("segment" if has_times else "tag"))
        if len(own) < _LEAST_SEGMENTS:
            return f"it has only {marks} in {counted(units, resamples.unit)}"
        if units < _LEAST_UNITS:
            return f"its {marks} lie in only {counted(units, resamples.unit)}"
        return None

    sentences, unknown = [], video[label == pool.unknown]
    if resamples.unit == "group" and resamples.units_of() == 1:
        return ["The test videos are all of one group, so cannot tell how others will do."]
    if few := shortage(video, ""):
        sentences.append(
            f"The test set is too small to tell how good the model is: {few}."
            + " With so few, the intervals are themselves too narrow." * resamples.is_enough
        )
    elif headline and (width := headline[1] - headline[0]) > _WIDEST:
        sentences.append(
            "The test set is too small to tell how good the model is: the main score's interval "
            f"is {width:.0f} points wide."
        )
    if len(unknown) and (few := shortage(unknown, "unknown ")):
        sentences.append(f"{FEW_UNKNOWN}: {few}.")
    return sentences
