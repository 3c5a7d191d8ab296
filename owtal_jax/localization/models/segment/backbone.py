"""The snippet classifier as a backbone. It is ours, and gives each class its own boundaries."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import numpy as np
import optax
from jaxtyping import Int

from owtal_jax.core.config.settings import setting
from owtal_jax.core.layers.batch import Batch, Terms
from owtal_jax.core.runtime.plan import Example, bucket, generator
from owtal_jax.localization.models.base import Analysis, Backbone, Snippets, TrainingSet
from owtal_jax.localization.models.segment.candidates import beliefs, curve_proposals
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


class SnippetBackbone(Backbone):
    section = "snippet"
    Options = SnippetOptions
    options: SnippetOptions
    batch_size = 16

    def default_steps(self, videos: int, batch_size: int) -> int:
        return 1500

    def network(self, stage: int) -> SnippetNetwork:
        options, width = self.options, sum(self.shape.stream_widths)
        sizes = len(self.shape.classes), width, options.width
        return SnippetNetwork(*sizes, options.input_dropout, options.dropout)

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
