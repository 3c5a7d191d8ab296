"""Our additions to DeNet's network: its inputs, a cheaper multi-output branch, and its answers."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from grounding_jax.grounding.models.change import content_and_change
from grounding_jax.grounding.models.denet import clustering
from grounding_jax.grounding.models.denet.extensions import cover
from grounding_jax.grounding.models.denet.layers import Regression
from grounding_jax.grounding.models.denet.method import BatchDeNet
from grounding_jax.grounding.models.denet.network import DeNetOutput
from owtal_jax.core.layers.batch import Batch, Variables
from owtal_jax.core.layers.noise import Noise

# Adam moves a hidden unit in proportion to its inputs' summed size. Content and change are each
# scaled to count as this many channels, or hundreds of the one would drown seven of the other.
_CHANNELS = 56
_VALIDATION_SAMPLES = 20

Tree = TypeVar("Tree")


def every_nth(
    stride: int, values: Tree, example_mask: Bool[Array, " B"], axis_name: str | None
) -> tuple[Tree, Bool[Array, " N"]]:
    """The values and mask of every n-th example of the global batch.

    Where a device's examples do not divide by n, the others become fillers instead.
    """
    size = len(example_mask)
    if size % stride == 0:
        return jax.tree.map(lambda array: array[::stride], (values, example_mask))
    first = size * jax.lax.axis_index(axis_name) if axis_name else 0
    return values, example_mask & ((first + jnp.arange(size)) % stride == 0)


def anchored_k_means(
    points: Float[Array, "K 2"], clusters: int, anchor: Float[Array, " 2"]
) -> clustering.Clusters:
    """K-means with one centroid fixed at the anchor, so the others share out what it leaves."""
    costs = clustering.squared_distances(points, anchor[None])[:, 0]
    seeds = clustering.greedy_seeds(points, clusters - 1, costs)
    return clustering.lloyd(points, jnp.vstack([anchor, seeds]), fixed=1)


class ExtendedDeNet(BatchDeNet):
    """`ExtendedOptions` explains the attributes."""

    video_blind: bool = False
    change: bool = False
    feature_dropout: float = 0.0
    word_dropout: float = 0.0
    multi_stride: int = 1
    anchor: bool = False
    judge_all: bool = False

    def __call__(self, batch: Batch, noise: Noise) -> DeNetOutput:  # type: ignore[override]
        return super().__call__(self._preprocess(batch, noise), noise)

    def encode(self, batch: Batch) -> Float[Array, "B T D"]:
        return super().encode(self._preprocess(batch, Noise()))

    def validation_outputs(self, batch: Batch) -> Float[Array, "B 2"] | dict[str, Array]:
        if not self.judge_all:
            return super().validation_outputs(batch)
        samples = min(self.samples, _VALIDATION_SAMPLES)
        return self._predict(*self._encoded(batch), samples)._asdict()

    def answer(self, batch: Batch) -> dict[str, Array]:
        found = super().answer(batch)
        if not self.has_variable("state", "cover"):  # Calibration adds it after training.
            return found
        fitted: Variables = self.get_variable("state", "cover")
        choose = jax.vmap(cover.answers, in_axes=(0, 0, None, None))
        ranked = choose(found["single"], found["centroids"], fitted["moments"], fitted["trust"])
        return found | {"ranked": ranked}

    def _preprocess(self, batch: Batch, noise: Noise) -> Batch:
        if self.word_dropout and noise.training:
            words = batch.inputs["words"]
            words *= noise.fork("words").uniform(words.shape[1], 1) >= self.word_dropout
            batch = batch.replace(inputs={**batch.inputs, "words": words})
        features = jnp.zeros_like(batch.features) if self.video_blind else batch.features
        # A channel is dropped from the whole video, or its other snippets would give it away.
        kept = noise.dropout(jnp.ones_like(features[:, :1]), self.feature_dropout, "features")
        if not self.change:
            return batch.replace(features=features * kept)
        content, change = content_and_change(features, batch.valid)
        parts = [part * (_CHANNELS / part.shape[-1]) for part in (kept * content, change)]
        return batch.replace(features=jnp.concatenate(parts, axis=-1))

    def _training_samples(self, *inputs: Any, **mode: Any) -> Regression:
        mask, axis_name = mode["example_mask"], mode["axis_name"]
        inputs, mode["example_mask"] = every_nth(self.multi_stride, inputs, mask, axis_name)
        return super()._training_samples(*inputs, **mode)

    def _cluster(self, moments: Array, single: Array) -> clustering.Clusters:
        if not self.anchor:
            return super()._cluster(moments, single)
        return jax.vmap(anchored_k_means, in_axes=(1, None, 0))(moments, self.clusters, single)
