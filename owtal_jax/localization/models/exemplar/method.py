"""The method: what it keeps of training, and how it judges a new video by that."""

import dataclasses
from collections.abc import Iterator, Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import special

from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization import signals
from owtal_jax.localization.decoding import open_set
from owtal_jax.localization.decoding.curves import Curve, Probabilities
from owtal_jax.localization.decoding.decoder import Decoder, with_listed
from owtal_jax.localization.decoding.sequence import SequenceModel
from owtal_jax.localization.models import base
from owtal_jax.localization.models.base import Analysed, Analysis, Arrays, Method, Snippets
from owtal_jax.localization.models.exemplar import calibration as calibrating
from owtal_jax.localization.models.exemplar import (
    familiarity,
    novelty,
    out_of_fold,
    pseudo_labels,
    scales,
)
from owtal_jax.localization.models.exemplar.backbone import ContextBackbone
from owtal_jax.localization.models.exemplar.bank import Bank, Index
from owtal_jax.localization.models.exemplar.ridge import RidgeClassifier, blend
from owtal_jax.localization.types import Detections, VideoPrediction


class _MembersAndInput(nn.Module):
    def __call__(
        self, snippets: Snippets, batch: Batch, classify: base.Classifier, noise: Noise
    ) -> dict[str, Array]:
        members = jnp.moveaxis(snippets.auxiliary["members"], 0, 2)
        return {"members": members, "input": batch.features.astype(jnp.float16)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Judged(Analysis):
    """With all that no choice of a user's changes, in pooled snippets.

    Attributes:
        logits: Of being unknown.
        known: The known classes' segments, for a video without tags.
    """

    probabilities: Probabilities
    logits: Curve
    is_new_scene: bool
    known: Detections


class Exemplar(Method):
    default_backbone = module_host = "context"
    learns_from_empty = learns_from_times = learns_from_partial = guesses_groups = True

    def __init__(self, options: object, backbone: base.Backbone) -> None:
        if not isinstance(backbone, ContextBackbone):
            raise InputError(
                "The method exemplar needs the backbone context, or a Flax module. Leave "
                "`backbone` unset, or choose a paper's method too, as with --config.method=cell."
            )
        super().__init__(options, backbone)
        self._opened: tuple[Index, RidgeClassifier | None] | None = None

    def head(self) -> nn.Module:
        return _MembersAndInput()

    def calibrate(self, trained: Analysed, held_out: Analysed) -> Arrays:
        trained, held_out = (
            Analysed(videos.pooled(self.backbone.pool), analyses)
            for videos, analyses in (trained, held_out)
        )
        videos, index, ridge = out_of_fold.predict(trained, self.backbone.shape, self.backbone.pool)
        videos += out_of_fold.with_ridge(out_of_fold.held_out_videos(held_out), ridge)
        weight = calibrating.blend_weight(videos)
        videos = [video.blended(weight) for video in videos]
        has_segments = any(len(times.segments) for times in trained.videos.times)
        fitted = calibrating.for_bounds(videos, has_segments) | {"bank": index.bank._asdict()}
        if weight:
            fitted |= {"readout": ridge.arrays, "say": np.float64(weight)}
        if self.backbone.options.viterbi:
            # Pseudo-labels teach each class a level of its own, so rivals cross in the wrong place.
            is_rough = pseudo_labels.is_needed(trained.videos)
            fitted |= calibrating.for_sequence(videos) | {"is_rough": is_rough}
        return fitted | calibrating.for_novelty(videos, index)

    def judge(self, analyses: Sequence[Analysis], calibration: Arrays) -> list[Analysis]:
        probabilities, logits, is_new = zip(*self._compared(analyses, calibration), strict=True)
        known = _decoder(calibration).each(probabilities)
        if "sequence" in calibration:
            paths = SequenceModel(**calibration["sequence"]).decode(probabilities)
            rough = np.flatnonzero(calibration["is_rough"]).tolist()
            known = [with_listed(*both, rough) for both in zip(known, paths, strict=True)]
        return [
            _Judged(**vars(analysis), probabilities=own, logits=odd, is_new_scene=new, known=found)
            for analysis, own, odd, new, found in zip(
                analyses, probabilities, logits, is_new, known, strict=True
            )
        ]

    def decode(self, analysis: Analysis, calibration: Arrays) -> VideoPrediction:
        return self._decode(analysis, calibration, None, calibration["threshold"])

    def decode_known(
        self, analysis: Analysis, calibration: Arrays, chosen: Sequence[int] | None = None
    ) -> VideoPrediction:
        return self._decode(analysis, calibration, chosen, None)

    def with_share(self, calibration: Arrays, share: float) -> Arrays:
        threshold = novelty.threshold(calibration["known_novelties"], share)
        return calibration | {"threshold": threshold, "renames": np.True_}

    def describe(
        self, analysis: Analysis, bounds: Float[np.ndarray, "N 2"], calibration: Arrays
    ) -> Float[np.ndarray, "N D"]:
        rows = out_of_fold.inputs_of(analysis)
        spans = (bounds / self.backbone.pool).astype(int)
        means = [rows[start : end + 1].mean(axis=0, dtype="f4") for start, end in spans]
        return np.reshape(means, (len(bounds), rows.shape[1]))

    def _decode(
        self,
        analysis: Analysis,
        calibration: Arrays,
        tags: Sequence[int] | None,
        threshold: float | None,
    ) -> VideoPrediction:
        assert isinstance(analysis, _Judged)
        probabilities, logits = analysis.probabilities, analysis.logits
        found = analysis.known if tags is None else _decoder(calibration)(probabilities, tags)
        found = open_set.with_novelty(found, probabilities, logits)
        if threshold is not None:
            renames = "renames" in calibration
            found = open_set.decide(found, probabilities, logits, threshold, renames)
        bounds = np.minimum(found.bounds * self.backbone.pool, analysis.rows)
        found = dataclasses.replace(found, bounds=bounds)
        return VideoPrediction.of_listed(
            found, analysis.pooled_probabilities, analysis.is_new_scene
        )

    def _open(self, calibration: Arrays) -> tuple[Index, RidgeClassifier | None]:
        """The bank, made ready once, which takes longer than a short video does."""
        bank, shape = Bank(**calibration["bank"]), self.backbone.shape
        if self._opened is None or self._opened[0].bank.rows is not bank.rows:
            ridge = (
                RidgeClassifier(bank, **calibration["readout"]) if "say" in calibration else None
            )
            self._opened = Index(bank, shape.stream_widths, len(shape.classes)), ridge
        return self._opened

    def probabilities(self, analysis: Analysis, calibration: Arrays) -> Probabilities:
        assert isinstance(analysis, _Judged)
        return scales.unpooled(analysis.probabilities, analysis.rows, self.backbone.pool)

    def _compared(
        self, analyses: Sequence[Analysis], calibration: Arrays
    ) -> Iterator[tuple[Probabilities, Curve, bool]]:
        """With the bank: the classes, the logit of being unknown, and whether the scene is new."""
        (index, ridge), inputs = self._open(calibration), list(map(out_of_fold.inputs_of, analyses))
        classes = [special.expit(one.activations[:, :-1].astype(np.float64)) for one in analyses]
        if ridge is not None:
            opinions = zip(classes, signals.together(ridge.probabilities, inputs), strict=True)
            classes = [blend(*both, calibration["say"]) for both in opinions]
        smoothed = list(map(signals.smoothed_features, inputs))
        caution = calibration.get("sequence", {}).get("caution", 1)
        for rows, own, distances, likeness in zip(
            inputs,
            classes,
            signals.together(index.distances, smoothed),
            signals.together(index.likeness, smoothed),
            strict=True,
        ):
            measured = familiarity.measures(distances, rows)
            beyond = familiarity.excess(measured, calibration["familiar"])
            yield (
                familiarity.discounted(own, beyond, caution),
                novelty.logits(np.dstack([distances, likeness]), calibration["odds"]),
                familiarity.is_new_scene(beyond),
            )


def _decoder(calibration: Arrays) -> Decoder:
    return Decoder(calibration["least_score"], calibration["smoothing"])
