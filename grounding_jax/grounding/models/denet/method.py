"""DeNet as a grounding method."""

from collections.abc import Mapping

import numpy as np
import optax
from jaxtyping import Float, Int

from grounding_jax.grounding.models.base import Method
from grounding_jax.grounding.models.denet import losses
from grounding_jax.grounding.models.denet.branch import Regression
from grounding_jax.grounding.models.denet.network import Network
from grounding_jax.grounding.models.denet.options import DeNetOptions
from grounding_jax.grounding.types import Answer
from owtal_jax.core.layers.batch import Batch, Term, Terms


def adam(learning_rate: float, decay_steps: int | None) -> optax.GradientTransformation:
    """Adam at a constant rate, or with a short warm-up and a cosine decay."""
    if decay_steps is None:
        return optax.adam(learning_rate)
    warm_up = decay_steps // 20
    return optax.adam(optax.warmup_cosine_decay_schedule(0, learning_rate, warm_up, decay_steps))


class DeNet(Method):
    section = "denet"
    Options = DeNetOptions
    options: DeNetOptions

    def network(self) -> Network:
        return Network(self.options)

    def optimizer(self, steps: int) -> optax.GradientTransformation:
        return adam(self.options.learning_rate, steps if self.follows_schedule else None)

    @property
    def follows_schedule(self) -> bool:
        return self.options.cosine_decay

    def view(self, rows: int, offset: float = 0.5) -> Int[np.ndarray, " T"]:
        """Every row or, of a longer video, `max_rows` evenly spaced ones."""
        length = min(rows, self.options.max_rows)
        return np.minimum((np.arange(length) + offset) * rows // length, rows - 1).astype(int)

    def example(
        self, rows: int, moment: Float[np.ndarray, " 2"], rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, " T"], Float[np.ndarray, " 2"]]:
        """With `crop`, cuts off up to that share of the rows on each side of the moment."""
        offset, cuts = rng.random(), self.options.crop * rng.random(2)
        first = int(cuts[0] * moment[0] * rows)
        kept = rows - first - int(cuts[1] * (1 - moment[1]) * rows)
        return first + self.view(kept, offset), np.clip((moment * rows - first) / kept, 0, 1)

    def padded_length(self, rows: int) -> int:
        step = 16 if 32 < rows <= 64 else 32
        return min(-(-rows // step) * step, self.options.max_rows)

    def loss(self, outputs: tuple[Regression, Regression], batch: Batch) -> Terms:
        """Eq. 13."""
        (single, samples), moment = outputs, batch.targets["moment"]
        inside = losses.rows_inside(moment, batch.valid)
        sampled, targets = batch.every(self.options.multi_stride, (moment, inside))
        multi = losses.multi_loss(samples, *targets, self.options.min_loss)
        return {
            "regression": Term(batch.mean(losses.regression_loss(single, moment))),
            "attention": Term(batch.mean(losses.attention_loss(single, inside))),
            "multi": Term(sampled.mean(multi), self.options.multi_weight),
        }

    def decode(self, outputs: Mapping[str, np.ndarray], rows: int) -> Answer:
        """The single output stands in for its nearest centroid; the others follow by distance."""
        distances = np.linalg.norm(outputs["centroids"] - outputs["single"], axis=1)
        scored = np.column_stack([outputs["centroids"], outputs["shares"]]).astype(np.float64)
        centroids = scored[np.argsort(distances, kind="stable")]
        ranked = centroids.copy()
        ranked[0, :2] = outputs["single"]
        return Answer(ranked, centroids)
