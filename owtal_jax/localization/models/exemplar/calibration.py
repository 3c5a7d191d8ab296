"""The blend weight and every setting of the decoder, chosen on out-of-fold predictions."""

import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.localization import signals
from owtal_jax.localization.decoding import curves, listing, open_set
from owtal_jax.localization.decoding.sequence import SequenceModel
from owtal_jax.localization.metrics import precision
from owtal_jax.localization.models.base import Arrays
from owtal_jax.localization.models.exemplar import familiarity, novelty, scales
from owtal_jax.localization.models.exemplar.bank import NOTHING, Index
from owtal_jax.localization.models.exemplar.out_of_fold import Video
from owtal_jax.localization.types import Detections

logger = logging.getLogger(__name__)

AUTO_SHARE = 0.05
SMOOTHINGS = (0.0, 0.7, 1.2, 2.0, 3.5)

_USUAL_SMOOTHING = 1.2
_BLEND_WEIGHTS, _SLIGHT_AP = (0.0, 0.2, 0.4), 0.005
_CAUTIONS, _EVIDENCE_ROWS, _SLIGHT_F1 = (0.1, 0.3, 1.0, 3.0), (3, 6, 12), 0.01
_FEW_ACTIONS, _MANY_ACTIONS = 20, 100
_TIOUS = (0.3, 0.5, 0.7)
_LEAST_SCORES = np.linspace(0.05, 0.5, 19)
_FEW_SEGMENTS = 19  # With fewer, a new one is the most novel more often than AUTO_SHARE.
_MIN_PEAK = 0.1  # Fainter curves decide nothing here, and take long.


def blend_weight(videos: Sequence[Video]) -> float:
    """The ridge classifier's weight: the least with which the AP is near its best."""
    videos = _scored(videos)
    return _near_best(
        _BLEND_WEIGHTS,
        lambda weight: _tried([video.blended(weight) for video in videos], _USUAL_SMOOTHING)[0],
        _SLIGHT_AP,
    ).min()


def for_bounds(videos: Sequence[Video], has_segments: bool) -> Arrays:
    """The smoothing with the best AP, and then the least score with the best F1."""
    videos = _scored(videos)
    instances = sum(len(video.marked) for video in videos)
    # Pseudo-labels share the model's own jitter, and so cannot show that it needs smoothing.
    allowed = [one for one in SMOOTHINGS if has_segments or one >= _USUAL_SMOOTHING]
    tried = ((*_tried(videos, smoothing), smoothing) for smoothing in allowed)
    _, found, smoothing = max(tried, key=lambda trial: trial[0])
    hit, score = _hits([own[listing.nms(own)] for own in found], videos)

    def f1(least: float) -> float:
        is_listed = score >= least
        return 2 * hit[_TIOUS.index(0.5), is_listed].sum() / (is_listed.sum() + instances + 1)

    least = _near_best(_LEAST_SCORES.tolist(), f1, _SLIGHT_F1).mean()
    return {"smoothing": np.float64(smoothing), "least_score": np.float64(least)}


def for_sequence(videos: Sequence[Video]) -> Arrays:
    """Durations and transitions, and how they weigh against the evidence, by F1."""
    # A partly checked video overstates the background, but may alone show a class's length.
    videos = [video for video in videos if len(video.marked) or not video.is_partial]
    rows, classes = [len(video.label) for video in videos], videos[0].probabilities.shape[1]
    model = SequenceModel.fit([video.marked for video in videos], rows, classes)
    videos = _scored(videos)
    marked = [video.marked for video in videos]

    @functools.cache
    def f1(caution: float, weight: float) -> float:
        tried = model._replace(caution=caution, weight=weight)
        hit = _hits(tried.decode([video.probabilities for video in videos]), videos)[0]
        # With 1 added to both, false alarms count even if the checked videos hold no action.
        return (2 * hit[_TIOUS.index(0.5)].sum() + 1) / (hit.shape[1] + sum(map(len, marked)) + 1)

    # Even a brief action must gather the evidence to pay for a segment.
    brief = min(float(np.exp(model.lengths[:-1, 0].min())), scales.SHORTEST_ROWS)
    weights = [rows / brief for rows in _EVIDENCE_ROWS]
    # Among few actions, two more that are found are chance, and must not swing the whole list.
    actions = min(max(sum(map(len, marked)), _FEW_ACTIONS), _MANY_ACTIONS)
    chance = 2 / actions - 2 / _MANY_ACTIONS
    cautions = _near_best(_CAUTIONS, lambda caution: f1(caution, weights[1]), _SLIGHT_F1 + chance)
    caution = float(np.exp(np.log(cautions).mean()))
    lead = {weights[1]: chance}
    weight = _near_best(weights, lambda w: f1(caution, w) + lead.get(w, 0), _SLIGHT_F1).min()
    return {"sequence": model._replace(caution=caution, weight=weight)._asdict()}


def for_novelty(videos: Sequence[Video], index: Index) -> Arrays:
    """The novelty score, its threshold, and what footage each class is familiar with."""
    inputs = np.concatenate([signals.smoothed_features(video.inputs) for video in videos])
    label = np.concatenate([video.label for video in videos])
    lengths = [len(video.label) for video in videos]
    group, ends = np.repeat([video.group for video in videos], lengths), np.cumsum(lengths)[:-1]
    is_action = (label != NOTHING) & (label != index.background)
    distances = index.distances(inputs, group)
    known = np.dstack([distances, index.likeness(inputs, group)])
    unknown, hidden = known.copy(), (inputs[is_action], group[is_action], label[is_action])
    unknown[is_action] = np.dstack([index.distances(*hidden), index.likeness(*hidden)])
    odds = novelty.fit(known, unknown, label, index.background)
    measured, novelties = [], []
    for video, own, far in zip(
        videos, np.split(known, ends), np.split(distances, ends), strict=True
    ):
        measured.append(familiarity.measures(far, video.inputs))
        curve = open_set.novelty(novelty.logits(own, odds), video.probabilities)
        # Within the bank's only group, a segment has nothing to be compared with.
        if (index.bank.group != video.group).any():
            novelties += curves.means(curve, video.marked.bounds).tolist()
    if len(novelties) < _FEW_SEGMENTS:
        logger.warning(
            "The threshold for unknown actions rests on too few segments (%d), so it is not to "
            "be trusted. Add labelled videos.",
            len(novelties),
        )
    return {
        "odds": odds,
        "known_novelties": np.array(novelties),
        "threshold": np.float64(novelty.threshold(np.array(novelties), AUTO_SHARE)),
        "familiar": familiarity.fit(np.concatenate(measured), label, index.background),
    }


def _near_best(
    values: Sequence[float], score: Callable[[float], float], slight: float
) -> Float[np.ndarray, " N"]:
    """The least or the mean of the values that do nearly as well is steadier than the very best."""
    scores = np.array([score(value) for value in values])
    return np.array(values)[scores >= scores.max() - slight]


def _scored(videos: Sequence[Video]) -> list[Video]:
    """In a partly checked video, only a detection of what was rejected is known to be wrong.

    Without those, calibration would answer a network that rejections made warier by listing more.
    """
    return [
        video._replace(marked=Detections.join([])) if video.is_partial else video
        for video in videos
        if not video.is_partial or video.absent is not None
    ]


def _judged(found: Detections, video: Video) -> Detections:
    if video.absent is None:
        return found
    shares = curves.means(video.absent.astype(np.float64), found.bounds)
    return found[shares[np.arange(len(found)), found.label] > 0.5]


def _tried(videos: Sequence[Video], smoothing: float) -> tuple[float, list[Detections]]:
    """The AP of the videos' detections, and those."""
    found = curves.of_videos([video.probabilities for video in videos], smoothing, _MIN_PEAK)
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

    ours = pooled(list(map(_judged, found, videos)))
    truth = pooled([video.marked for video in videos])
    matched = precision.match(ours.label, ours.bounds, truth.label, truth.bounds, _TIOUS)
    return matched != precision.UNMATCHED, ours.score
