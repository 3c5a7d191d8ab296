"""The method: its calibration, its full ranking and its short list."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import ndimage, special

from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.decoding import curves, listing
from owtal_jax.localization.decoding.open_set import CUT_OFF_DISCOUNT
from owtal_jax.localization.decoding.suppression import hard_nms, soft_nms
from owtal_jax.localization.models import base
from owtal_jax.localization.models.base import (
    Analysed,
    Analysis,
    Arrays,
    Classifier,
    Method,
    Snippets,
)
from owtal_jax.localization.models.cell_segment.backbone import SnippetBackbone
from owtal_jax.localization.models.cell_segment.candidates import candidates, fit_background
from owtal_jax.localization.models.cell_segment.novelty import (
    Video,
    can_fit,
    embed_segments,
    fit_novelty,
    novelty_threshold,
    segment_novelty,
)
from owtal_jax.localization.types import Detections, VideoPrediction

logger = logging.getLogger(__name__)

_MAX_INPUT_WIDTH = 128
_MAX_FITTED_VIDEOS = 1000
_FEW_VIDEOS = 3  # With no more, τ lies over three deviations above their mean.
_SHARE_OF_TYPICAL = 0.25
_SAME_EVENT_IOU = 0.3
_PRESENCE_ROWS = 64
_CAUTION = 1.5


class _Views(nn.Module):
    """What novelty is measured in: the hidden layer, and the first stream, narrowed."""

    @nn.compact
    def __call__(
        self, snippets: Snippets, batch: Batch, classify: Classifier, noise: Noise
    ) -> dict[str, Array]:
        projection: Array = self.get_variable("state", "projection")
        narrowed = batch.features[..., : len(projection)] @ projection
        return {"hidden": snippets.features, "input": narrowed}


class CellSegment(Method):
    default_backbone = "snippet"
    held_out = 0.15
    learns_from_empty = True

    def __init__(self, options: object, backbone: base.Backbone) -> None:
        if not isinstance(backbone, SnippetBackbone):
            raise InputError(
                "The method cell_segment needs the backbone snippet. Leave `backbone` unset, or "
                "choose a paper's method too, as with --config.method=cell."
            )
        super().__init__(options, backbone)

    def head(self) -> nn.Module:
        return _Views()

    def initial_state(
        self, language: base.LanguageOptions, unknown: Sequence[str]
    ) -> base.HeadState:
        width = self.backbone.shape.stream_widths[0]
        random = np.random.default_rng(0).normal(size=(width, min(width, _MAX_INPUT_WIDTH)))
        return base.HeadState({"projection": np.linalg.qr(random)[0].astype(np.float32)}, ())

    def calibrate(self, trained: Analysed, held_out: Analysed) -> Arrays:
        """Where no video of a kind is held out, or none has a run, the fitted ones stand in."""
        labels, held_out_labels = trained.videos.labels, held_out.videos.labels
        sample = np.random.default_rng(0).permutation(len(labels))[:_MAX_FITTED_VIDEOS].tolist()
        # One pass in order, which keeps only the sample.
        kept: dict[int, Any] = dict.fromkeys(sample)
        without_tags = []
        for video, analysis in enumerate(trained.analyses):
            if video in kept:
                kept[video] = analysis
            if not labels[video].any():
                without_tags.append(presence(analysis.attention))
        background = fit_background(list(kept.values()))
        banked = [
            Video(analysis, candidates(analysis, background), i) for i, analysis in kept.items()
        ]
        new = [Video(analysis, candidates(analysis, background)) for analysis in held_out.analyses]
        tagged = [video for video, tags in zip(new, held_out_labels, strict=True) if tags.any()]
        stand_ins = [video for video in banked if labels[video.owner].any()]
        if not can_fit(stand_ins):
            raise InputError(
                "The model finds nothing in its own training videos. Check the tags and the "
                "features, or train in a new workdir with a lower snippet.learning_rate."
            )
        tagged = tagged if can_fit(tagged) else stand_ins
        empty = [
            presence(video.analysis.attention)
            for video, tags in zip(new, held_out_labels, strict=True)
            if not tags.any()
        ] or without_tags

        fitted: Arrays = {"background": background, "novelty": fit_novelty(banked, tagged)}
        best = [found.score[found.label < labels.shape[1]].max(initial=0) for _, found, _ in tagged]
        fitted["least_score"] = least = np.float64(_SHARE_OF_TYPICAL * np.median(best))
        novelties = (
            segment_novelty(video.where(video.segments.score >= least), fitted["novelty"])
            for video in tagged
        )
        highest = np.array([novelty.max() for novelty in novelties if len(novelty)])
        fitted["threshold"] = np.float64(novelty_threshold(highest))
        if len(highest) <= _FEW_VIDEOS:
            logger.warning(
                "The threshold for unknown actions rests on too few videos (%d), so they will "
                "mostly get a known label. Add tagged videos, or raise calibration.held_out.",
                len(highest),
            )
        if empty:
            scores = np.array(empty), np.array([presence(v.analysis.attention) for v in tagged])
            fitted["least_presence"] = np.float64(presence_threshold(*scores))
        return fitted

    def decode(self, analysis: Analysis, calibration: Arrays) -> VideoPrediction:
        """Every candidate is ranked as its class and as unknown. The short list has it as one."""
        found, unknown = self._candidates(analysis, calibration), len(analysis.class_scores)
        assert found.novelty is not None
        is_known, is_novel = found.label < unknown, found.novelty > calibration["threshold"]
        decided = dataclasses.replace(found, label=np.where(is_novel, unknown, found.label))
        listed = _listed(analysis, decided, is_known | is_novel, calibration)
        cut_off = (found.bounds[:, 0] == 0) | (found.bounds[:, 1] == analysis.rows)
        score = found.score * special.expit(1.5 * found.novelty - 1)
        score = soft_nms(found.bounds, score * np.where(cut_off, CUT_OFF_DISCOUNT, 1), *curves.NMS)
        as_unknown = dataclasses.replace(
            found, label=np.full(len(found), unknown), score=score, listed=listed & is_novel
        )
        as_known = dataclasses.replace(found, listed=listed & ~is_novel)[is_known]
        worth_ranking = (listed & is_novel) | (score > 1e-3 * score.max(initial=0))
        ranked = Detections.join([as_known, as_unknown[worth_ranking]])
        return VideoPrediction.of_listed(ranked, analysis.pooled_probabilities)

    def decode_known(
        self, analysis: Analysis, calibration: Arrays, chosen: Sequence[int] | None = None
    ) -> VideoPrediction:
        found = self._candidates(analysis, calibration)
        if chosen is None:
            found = found[found.label < len(analysis.class_scores)]
            listed = _listed(analysis, found, np.ones(len(found), bool), calibration)
        else:
            found = found[np.isin(found.label, chosen)]
            listed = np.zeros(len(found), bool)
            for label in np.unique(found.label):  # Each tag is known to be there.
                own = np.flatnonzero(found.label == label)
                least = _SHARE_OF_TYPICAL * found.score[own].max()
                listed[own[_distinct(found[own], least)]] = True
        found = dataclasses.replace(found, listed=listed)
        return VideoPrediction.of_listed(found, analysis.pooled_probabilities)

    def describe(
        self, analysis: Analysis, bounds: Float[np.ndarray, "N 2"], calibration: Arrays
    ) -> Float[np.ndarray, "N E"]:
        return embed_segments(analysis, bounds, calibration["novelty"])

    def _candidates(self, analysis: Analysis, calibration: Arrays) -> Detections:
        found = candidates(analysis, calibration["background"])
        classes, likeliest = len(analysis.class_scores), np.argmax(analysis.class_scores)
        novelty = segment_novelty(Video(analysis, found), calibration["novelty"])
        known_label = np.where(found.label < classes, found.label, likeliest)
        # Most runs of unusual rows are just known actions: a part of one, or several that touch.
        is_novel = novelty > calibration["threshold"]
        familiar = (found.label < classes) & ~is_novel & (found.score >= calibration["least_score"])
        explained = listing.coverage(found.bounds, found.bounds[familiar]) > 0.5
        kept = (found.label <= classes) | (is_novel & ~explained)
        return dataclasses.replace(found, novelty=novelty, known_label=known_label)[kept]


def presence(attention: Float[np.ndarray, " T"]) -> float:
    """The log-odds of any action, pooled over the likeliest stretch so that length dilutes none."""
    attention = np.clip(attention.astype(np.float64), 1e-6, 1 - 1e-6)
    squares, totals = (
        ndimage.uniform_filter1d(values, _PRESENCE_ROWS, mode="constant")
        for values in (attention**2, attention)
    )
    return float(special.logit((squares / totals).max()))


def presence_threshold(empty: Float[np.ndarray, " N"], tagged: Float[np.ndarray, " M"]) -> float:
    """Between the two means; in their own deviations, half as far again from the empty videos."""
    from_empty, from_tagged = _CAUTION * (empty.std() + 0.1), tagged.std() + 0.1
    share = from_empty / (from_empty + from_tagged)
    return float(empty.mean() + share * (tagged.mean() - empty.mean()))


def _distinct(found: Detections, least_score: float) -> Int[np.ndarray, " M"]:
    """Those that score well enough, and are not the same event as a better one."""
    strong = np.flatnonzero(found.score >= least_score)
    kept = strong[listing.nms(found[strong])]
    return kept[hard_nms(found.bounds[kept], found.score[kept], _SAME_EVENT_IOU, pad=0.0)]


def _listed(
    analysis: Analysis, found: Detections, eligible: Bool[np.ndarray, " N"], calibration: Arrays
) -> Bool[np.ndarray, " N"]:
    listed, least = np.zeros(len(found), bool), calibration["least_score"]
    if "least_presence" in calibration:
        if presence(analysis.attention) < calibration["least_presence"]:
            return listed
        least = min(least, found.score[eligible].max(initial=0))  # Something happens, so show it.
    listed[np.flatnonzero(eligible)[_distinct(found[eligible], least)]] = True
    return listed
