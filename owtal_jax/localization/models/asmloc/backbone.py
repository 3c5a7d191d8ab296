"""ASM-Loc as a backbone: a base stage, then stages that refine the last one's proposals."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import numpy as np
import optax
from jaxtyping import Float

from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch, Terms
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime.plan import Example, epoch_batches, generator
from owtal_jax.localization.decoding.proposals import (
    ASMLOC_FINAL,
    ASMLOC_REFINING,
    Thresholds,
    asmloc_proposals,
)
from owtal_jax.localization.models import base
from owtal_jax.localization.models.asmloc import warping
from owtal_jax.localization.models.asmloc.network import ASMLoc, asmloc_loss
from owtal_jax.localization.models.base import Analysis, Snippets
from owtal_jax.localization.types import Detections

_EPOCHS = 800
_PUBLISHED_LENGTH = 750


@dataclasses.dataclass(frozen=True)
class ASMLocOptions:
    """ASM-Loc's settings.

    Attributes:
        length: Snippets in training, and the most in prediction. Unset, training takes the
            median as CO2-Net does, and prediction at most 750.
        test_length: The most for new videos, if different.
        width: The hidden width.
        heads: Attention heads.
        dropout: The dropout rate.
        action_divisor: With 8, a video's action scores are means over its best eighth.
        background_divisor: The same for background.
        action_weight: Of the action loss.
        class_threshold: As in CO2-Net.
        max_segments: Segments that the attention modules see.
        stage_shares: How `train.steps` is divided. With several, it cannot be raised later.
        learning_rate: Of Adam. Training defaults to 800 epochs in batches of 16.
        weight_decay: Coupled L2.
    """

    length: int | None = setting(500, at_least=1)
    test_length: int | None = setting(None, at_least=1)
    width: int = setting(2048, at_least=1)
    heads: int = setting(8, at_least=1)
    dropout: float = setting(0.7, at_least=0, below=1)
    action_divisor: int = setting(8, at_least=1)
    background_divisor: int = setting(3, at_least=1)
    action_weight: float = setting(1.0, above=0)
    class_threshold: float = setting(0.25, at_least=0, below=1)
    max_segments: int = setting(200, at_least=1)
    stage_shares: tuple[int, ...] = setting((1, 1, 1, 5), at_least=1)
    learning_rate: float = setting(1e-4, above=0)
    weight_decay: float = setting(5e-5, at_least=0)

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise InputError(f"asmloc.width must be a multiple of the {self.heads} heads.")
        if not self.stage_shares:
            raise InputError("asmloc.stage_shares is empty. Give 1 for the base model alone.")


def _proposals(
    analysis: Analysis, chosen: Sequence[int], novelty: float, thresholds: Thresholds
) -> Detections:
    to_video = warping.Warp.of(analysis.rows, analysis.proposals).to_video
    return asmloc_proposals(
        analysis.attention, analysis.activations, chosen, novelty, thresholds, to_video
    )


class _OnBatches(ASMLoc):
    refines: bool = False

    def __call__(self, batch: Batch, noise: Noise) -> Snippets:  # type: ignore[override]
        return super().__call__(
            batch.features,
            batch.valid,
            batch.inputs["segments"] if self.refines else None,
            noise=noise,
            example_mask=batch.example_mask,
            axis_name=batch.axis,
        )


class ASMLocBackbone(base.Backbone):
    section = "asmloc"
    Options = ASMLocOptions
    options: ASMLocOptions
    batch_size = 16
    with_change = False

    def __init__(self, options: ASMLocOptions, shape: base.Shape) -> None:
        super().__init__(options, shape)
        self.class_threshold = float(np.nextafter(options.class_threshold, 1))  # To be exceeded.

    def default_steps(self, videos: int, batch_size: int) -> int:
        return _EPOCHS * -(-videos // batch_size)

    def stages(self, steps: int) -> list[range]:
        shares = self.options.stage_shares
        if steps < sum(shares):
            raise InputError(f"train.steps must be at least {sum(shares)} for ASM-Loc's stages.")
        edges = [steps * done // sum(shares) for done in itertools.accumulate(shares, initial=0)]
        return list(itertools.starmap(range, itertools.pairwise(edges)))

    def network(self, stage: int) -> nn.Module:
        options = self.options
        return _OnBatches(
            num_classes=len(self.shape.classes),
            width=options.width,
            heads=options.heads,
            dropout=options.dropout,
            action_divisor=options.action_divisor,
            background_divisor=options.background_divisor,
            refines=stage > 0,
        )

    def optimizer(self, stage: int) -> optax.GradientTransformation:
        return base.coupled_adam(self.options.learning_rate, self.options.weight_decay)

    def sampler(
        self, training: base.TrainingSet, batch_size: int, seed: int, stage: int
    ) -> Callable[[int], Sequence[Example]]:
        length = self.options.length or self.shape.training_rows
        batches = epoch_batches(len(training.lengths), batch_size, seed, stage)
        warps = list(map(warping.Warp.of, training.lengths, training.proposals))
        inputs, targets = [], []
        for warp, labels, proposals in zip(warps, training.labels, training.proposals, strict=True):
            inputs.append(self._segments(proposals, warp, length))
            targets.append({"labels": labels})
            if proposals is not None:
                targets[-1]["pseudo_labels"] = warping.pseudo_labels(
                    proposals, warp, length, len(labels)
                )

        def examples(step: int) -> list[Example]:
            rng = generator(seed, stage, step)
            taps = {
                video: warping.training_taps(warps[video], length, rng) for video in batches(step)
            }
            return [
                Example(video, rows, targets[video], weights, inputs[video])
                for video, (rows, weights) in taps.items()
            ]

        return examples

    def view(self, video: int, rows: int, proposals: Any, calibrating: bool) -> Example:
        limit = self.options.length or _PUBLISHED_LENGTH
        if not calibrating:
            limit = self.options.test_length or limit
        warp = warping.Warp.of(rows, proposals)
        picked, (sources, weights) = warping.evenly(warp.length, limit), warp.taps()
        segments = self._segments(proposals, warp, len(picked))
        return Example(video, sources[picked], weights=weights[picked], inputs=segments)

    def loss(self, snippets: Snippets, batch: Batch) -> Terms:
        labels, pseudo_labels = batch.targets["labels"], batch.targets.get("pseudo_labels")
        weight = self.options.action_weight
        terms = asmloc_loss(snippets, labels, batch.valid, pseudo_labels, action_weight=weight)
        return batch.mean_terms(terms)

    def propose(self, analysis: Analysis, chosen: Sequence[int], novelty: float) -> Detections:
        return _proposals(analysis, chosen, novelty, ASMLOC_FINAL)

    def probabilities(self, analysis: Analysis) -> Float[np.ndarray, "rows C"]:
        warped, warp = (
            super().probabilities(analysis),
            warping.Warp.of(analysis.rows, analysis.proposals),
        )
        centres = warp.to_video((np.arange(len(warped)) + 0.5) / len(warped))
        rows = np.arange(analysis.rows) + 0.5
        return np.column_stack([np.interp(rows, centres, curve) for curve in warped.T])

    def next_proposals(
        self, analysis: Analysis, labels: Float[np.ndarray, " C"] | None
    ) -> warping.Proposals:
        chosen = [c for c in self.closed_set(analysis) if labels is None or labels[c]]
        found = _proposals(analysis, chosen, 0.0, ASMLOC_REFINING)
        return np.column_stack([found.label, found.bounds, found.score])

    def _segments(
        self, proposals: warping.Proposals | None, warp: warping.Warp, length: int
    ) -> dict[str, np.ndarray]:
        if proposals is None:
            return {}
        segments = np.tile(np.array([0, -1], np.int32), (self.options.max_segments, 1))
        listed = warping.segment_list(proposals, warp, length, len(segments))
        segments[: len(listed)] = listed
        return {"segments": segments}
