"""The snippet classifier as a backbone. It is ours, and gives each class its own boundaries."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import numpy as np
import optax
from jaxtyping import Float, Int
from scipy import ndimage, special

from owtal_jax.core.config.settings import setting
from owtal_jax.core.layers.batch import Batch, Terms
from owtal_jax.core.runtime.plan import Example, bucket, generator
from owtal_jax.localization.decoding.proposals import (
    CO2NET_MARGIN_DIVISOR,
    contrast,
    threshold_runs,
)
from owtal_jax.localization.decoding.suppression import soft_nms, support
from owtal_jax.localization.models.base import Analysis, Backbone, Snippets, TrainingSet
from owtal_jax.localization.models.segment.network import SnippetNetwork, snippet_loss
from owtal_jax.localization.types import Detections

_CHUNK_ROWS = 16
_EMPTY_SHARE = 0.25
_INPUTS_PER_UNIT_DECAY = 2048


@dataclasses.dataclass(frozen=True)
class SnippetOptions:
    length: int = setting(256, at_least=_CHUNK_ROWS)
    width: int = setting(128, at_least=1)
    input_dropout: float = setting(0.3, at_least=0, below=1)
    dropout: float = setting(0.5, at_least=0, below=1)
    learning_rate: float = setting(4e-3, above=0)


def chunks(rows: int, length: int, rng: np.random.Generator) -> Int[np.ndarray, " T"]:
    """Every row or, of a longer video, a random stretch of rows from each of several even bins."""
    if rows <= length:
        return np.arange(rows)
    count = length // _CHUNK_ROWS
    edges = np.arange(count + 1) * rows // count
    starts = rng.integers(edges[:-1], edges[1:] - _CHUNK_ROWS, endpoint=True)
    return (starts[:, None] + np.arange(_CHUNK_ROWS)).ravel()


def damping(analysis: Analysis) -> Float[np.ndarray, " T"]:
    """Below 1 where a row looks like the videos with no action. Without those it is always 1."""
    return np.minimum(2 * analysis.attention, 1)


def beliefs(analysis: Analysis) -> Float[np.ndarray, "T C+1"]:
    """Each class's share of a row's evidence, with background's last."""
    return damping(analysis)[:, None] * special.softmax(analysis.activations.astype(float), axis=1)


class Snippet(Backbone):
    section = "snippet"
    Options = SnippetOptions
    options: SnippetOptions
    batch_size = 16

    def default_steps(self, videos: int, batch_size: int) -> int:
        return 1500

    def network(self, stage: int) -> SnippetNetwork:
        options, classes = self.options, len(self.shape.classes)
        inputs = sum(self.shape.stream_widths)
        return SnippetNetwork(
            classes, inputs, options.width, options.input_dropout, options.dropout
        )

    def optimizer(self) -> optax.GradientTransformation:
        """Wider features can memorise more videos, so their weights decay faster."""
        return optax.adamw(
            self.options.learning_rate,
            weight_decay=min(1.0, sum(self.shape.stream_widths) / _INPUTS_PER_UNIT_DECAY),
            mask=lambda params: jax.tree.map(lambda array: array.ndim > 1, params),
        )

    def sampler(
        self, training: TrainingSet, batch_size: int, seed: int, stage: int
    ) -> Callable[[int], Sequence[Example]]:
        """Videos with no action fill a fixed share of the batches, however many there are."""
        has_action = training.labels.max(axis=1)
        shares = np.where(has_action, 1 - _EMPTY_SHARE, _EMPTY_SHARE)
        shares /= np.where(has_action, has_action.sum(), (1 - has_action).sum())
        shares /= shares.sum()
        ratios = (training.labels / (shares @ training.labels)).astype(np.float32)
        targets = {"labels": training.labels, "ratios": ratios}
        if not has_action.all():
            targets["has_action"] = has_action[:, None]

        def examples(step: int) -> list[Example]:
            rng = generator(seed, stage, step)
            return [
                Example(
                    video,
                    chunks(training.lengths[video], self.options.length, rng),
                    {name: table[video] for name, table in targets.items()},
                )
                for video in rng.choice(len(shares), batch_size, p=shares)
            ]

        return examples

    def padded_length(self, rows: int) -> int:
        return bucket(rows)

    def loss(self, snippets: Snippets, batch: Batch) -> Terms:
        return snippet_loss(snippets, batch)

    def propose(self, analysis: Analysis, chosen: Sequence[int], novelty: float) -> Detections:
        """The unknown label is cut from the belief in any action."""
        curves = beliefs(analysis)
        curves[:, -1] = curves[:, :-1].sum(axis=1)
        return Detections.join([curve_proposals(curves[:, label], label) for label in chosen])


CURVE_SHARES = np.linspace(0.1, 0.9, 9)
CURVE_NMS = (0.1, 0.0)  # The width and the pad.


def curve_proposals(curve: Float[np.ndarray, " T"], label: int) -> Detections:
    """Runs of a belief between its least and its peak, or the whole video if it is nearly level.

    The best runs stand out from their margins, are not brief, and recur at many thresholds.
    """
    curve = ndimage.gaussian_filter1d(curve, 1.3, mode="nearest")
    least, peak = curve.min(), max(curve.max(), 1e-12)
    relative, level = (curve - least) / max(peak - least, 1e-12), (least / peak) ** 4
    runs = threshold_runs(relative, CURVE_SHARES)
    length = runs[:, 1] - runs[:, 0]
    scores = (np.maximum(contrast(relative, runs, CO2NET_MARGIN_DIVISOR), 0) + 0.2) / 1.2
    scores *= length / (length + 3) * np.sqrt(support(runs) / len(CURVE_SHARES))
    bounds = np.vstack([runs, [0.0, len(curve)]])
    scores = soft_nms(bounds, peak**1.5 * np.append((1 - level) * scores, level), *CURVE_NMS)
    return Detections(np.full(len(bounds), label), bounds, scores)[scores > 3e-4]
