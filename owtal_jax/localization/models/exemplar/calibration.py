"""The blend weight and every setting of the decoder, chosen on out-of-fold predictions."""

import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.localization import signals
from owtal_jax.localization.decoding import curves, listing, open_set
from owtal_jax.localization.metrics import precision
from owtal_jax.localization.models.base import Arrays
from owtal_jax.localization.models.exemplar import novelty
from owtal_jax.localization.models.exemplar.bank import NOTHING, Index
from owtal_jax.localization.models.exemplar.out_of_fold import Video
from owtal_jax.localization.types import Detections

logger = logging.getLogger(__name__)

AUTO_SHARE = 0.05
SMOOTHINGS = (0.0, 0.7, 1.2, 2.0, 3.5)

_USUAL_SMOOTHING = 1.2
_BLEND_WEIGHTS, _SLIGHT_AP = (0.0, 0.2, 0.4), 0.005
_TIOUS = (0.3, 0.5, 0.7)
_LEAST_SCORES = np.linspace(0.05, 0.5, 19)
_FEW_SEGMENTS = 19  # With fewer, a new one is the most novel more often than AUTO_SHARE.
_SCENE_MARGIN = 0.1  # Of a log distance.
_MIN_PEAK = 0.1  # Fainter curves decide nothing here, and take long.


def blend_weight(videos: Sequence[Video]) -> float:
    """The ridge classifier's weight: the least with which the AP is near its best."""
    videos = _checked(videos)
    aps = [
        _tried([video.blended(weight) for video in videos], _USUAL_SMOOTHING)[0]
        for weight in _BLEND_WEIGHTS
    ]
    return next(
        weight
        for weight, ap in zip(_BLEND_WEIGHTS, aps, strict=True)
        if ap >= max(aps) - _SLIGHT_AP
    )


def for_bounds(videos: Sequence[Video], has_segments: bool) -> Arrays:
    """The smoothing with the best AP, and then the least score with the best F1."""
    videos = _checked(videos)
    instances = sum(len(video.marked) for video in videos)
    # Pseudo-labels share the model's own jitter, and so cannot show that it needs smoothing.
    allowed = [one for one in SMOOTHINGS if has_segments or one >= _USUAL_SMOOTHING]
    tried = ((*_tried(videos, smoothing), smoothing) for smoothing in allowed)
    _, found, smoothing = max(tried, key=lambda trial: trial[0])
    hit, score = _hits([own[listing.nms(own)] for own in found], videos)
    is_listed = score >= _LEAST_SCORES[:, None]
    f1 = (
        2
        * (is_listed & hit[_TIOUS.index(0.5)]).sum(axis=1)
        / (is_listed.sum(axis=1) + instances + 1)
    )
    # The mean of the scores that do nearly as well is steadier than the very best.
    least = _LEAST_SCORES[f1 >= f1.max() - 0.01].mean()
    return {"smoothing": np.float64(smoothing), "least_score": np.float64(least)}


def for_novelty(videos: Sequence[Video], index: Index) -> Arrays:
    """The novelty score, its threshold, and how far from the bank a known scene can lie."""
    inputs = np.concatenate([signals.smoothed_features(video.inputs) for video in videos])
    label = np.concatenate([video.label for video in videos])
    lengths = [len(video.label) for video in videos]
    group, ends = np.repeat([video.group for video in videos], lengths), np.cumsum(lengths)[:-1]
    is_action = (label != NOTHING) & (label != index.background)
    known = index.distances(inputs, group)
    unknown = known.copy()
    unknown[is_action] = index.distances(inputs[is_action], group[is_action], label[is_action])
    regression = novelty.fit(known, unknown, label, index.background)
    by_video = zip(np.split(novelty.logits(known, regression), ends), videos, strict=True)
    novelties = np.concatenate(
        [
            curves.means(open_set.novelty(rows, video.probabilities), video.marked.bounds)
            for rows, video in by_video
        ]
    )
    # Within the bank's only group, a segment has nothing to be compared with.
    is_compared = [(index.bank.group != video.group).any() for video in videos]
    novelties = novelties[np.repeat(is_compared, [len(video.marked) for video in videos])]
    if len(novelties) < _FEW_SEGMENTS:
        logger.warning(
            "The threshold for unknown actions rests on too few segments (%d), so it is not to "
            "be trusted. Add labelled videos.",
            len(novelties),
        )
    usual, farthest = (
        np.array([novelty.remoteness(own) for own in np.split(distances, ends)])
        for distances in (known, unknown)
    )
    return {
        "odds": regression,
        "known_novelties": novelties,
        "threshold": np.float64(novelty.threshold(novelties, AUTO_SHARE)),
        "usual_remoteness": np.median(usual, axis=0),
        "most_remoteness": farthest.max(axis=0) + _SCENE_MARGIN,
    }


def _checked(videos: Sequence[Video]) -> list[Video]:
    """In a partly checked video, a detection that matches no mark may still be right."""
    return [video for video in videos if not video.is_partial]


def _tried(videos: Sequence[Video], smoothing: float) -> tuple[float, list[Detections]]:
    """The AP of the videos' detections, and those."""
    found = [curves.of_classes(video.probabilities, smoothing, _MIN_PEAK) for video in videos]
    instances = max(sum(len(video.marked) for video in videos), 1)
    return precision.average_precision(_hits(found, videos)[0], instances).mean(), found


def _hits(
    found: Sequence[Detections], videos: Sequence[Video]
) -> tuple[np.ndarray, Float[np.ndarray, " N"]]:
    """For all detections by falling score: whether each is right at each tIoU, and its score."""
    classes = videos[0].probabilities.shape[1]

    def pooled(parts: Sequence[Detections]) -> Detections:
        joined = Detections.join(parts)
        video = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        return Detections(video * classes + joined.label, joined.bounds, joined.score).ranked()

    ours, truth = pooled(found), pooled([video.marked for video in videos])
    matched = precision.match(ours.label, ours.bounds, truth.label, truth.bounds, _TIOUS)
    return matched != precision.UNMATCHED, ours.score
