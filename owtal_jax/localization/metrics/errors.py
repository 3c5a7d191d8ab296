"""The kinds of error in a list of detections. docs/metrics.md defines them."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Int

from owtal_jax.core import intervals
from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.localization.metrics.precision import UNMATCHED, match
from owtal_jax.localization.types import Detections

KINDS = ("correct", "duplicate", "poor bounds", "wrong class", "background", "missed", "ambiguous")
CORRECT, DUPLICATE, POOR_BOUNDS, WRONG_CLASS, BACKGROUND, MISSED, AMBIGUOUS = range(len(KINDS))

_NEAR_TIOU = 0.1


def timed(videos: Sequence[Video]) -> list[Video]:
    """The videos whose actions have times. Tags alone cannot say that a detection is wrong."""
    if not any(video.segments for video in videos):
        return []
    return [video for video in videos if video.segments or not video.labels]


def count_kinds(
    found: Mapping[str, Detections],
    videos: Sequence[Video],
    classes: Sequence[str],
    thresholds: Sequence[float],
) -> Int[np.ndarray, "thresholds labels kinds"]:
    """The detections of each kind, and the missed segments. The last label is unknown."""
    counts = np.zeros((len(thresholds), len(classes) + 1, len(KINDS)), int)
    rows = np.arange(len(thresholds))[:, None]
    for video in timed(videos):
        counts[..., MISSED] += np.bincount(_labels(video, classes), minlength=len(classes) + 1)
        if detections := found.get(video.id):
            ranked = detections.ranked()
            np.add.at(counts, (rows, ranked.label, diagnose(ranked, video, classes, thresholds)), 1)
    counts[..., MISSED] -= counts[..., CORRECT]  # Each of those took one segment of its label.
    return counts


def diagnose(
    ranked: Detections, video: Video, classes: Sequence[str], thresholds: Sequence[float]
) -> Int[np.ndarray, "thresholds N"]:
    """Each detection's kind: that of the first rule which holds for it."""
    labels = _labels(video, classes)
    truth = np.reshape([(s.start_s, s.end_s) for s in video.segments], (-1, 2))
    bounds = ranked.bounds[:, None]
    overlap = intervals.iou(bounds, truth)
    # A short piece of a long action has a low tIoU, but it is not background.
    shared = np.minimum(bounds[..., 1], truth[:, 1]) - np.maximum(bounds[..., 0], truth[:, 0])
    near = (overlap >= _NEAR_TIOU) | (shared >= (bounds[..., 1] - bounds[..., 0]) / 2)
    close = overlap >= np.reshape(thresholds, (-1, 1, 1))
    same = ranked.label[:, None] == labels
    rules = [
        (CORRECT, match(ranked.label, ranked.bounds, labels, truth, thresholds) != UNMATCHED),
        (DUPLICATE, (close & same).any(axis=-1)),
        (WRONG_CLASS, close.any(axis=-1)),
        (POOR_BOUNDS, (near & same).any(axis=-1)),
        (WRONG_CLASS, near.any(axis=-1)),
        (AMBIGUOUS, intervals.iou(bounds, np.reshape(video.ambiguous, (-1, 2))).any(axis=-1)),
    ]
    return np.select([holds for _, holds in rules], [kind for kind, _ in rules], BACKGROUND)


def missed(ranked: Detections, video: Video, classes: Sequence[str], tiou: float) -> list[Segment]:
    """The annotated segments that no correct detection took."""
    truth = np.reshape([(s.start_s, s.end_s) for s in video.segments], (-1, 2))
    taken = set(match(ranked.label, ranked.bounds, _labels(video, classes), truth, [tiou])[0])
    return [segment for at, segment in enumerate(video.segments) if at not in taken]


def _labels(video: Video, classes: Sequence[str]) -> Int[np.ndarray, " M"]:
    index = {name: label for label, name in enumerate(classes)}
    return np.array([index.get(segment.label, len(classes)) for segment in video.segments], int)
