"""The whole of DeNet: one answer from the sentence, and many from draws around it."""

import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from grounding_jax.grounding.models.denet.branch import Branch, Regression
from grounding_jax.grounding.models.denet.clustering import k_means
from grounding_jax.grounding.models.denet.encoders import (
    Phrases,
    SentenceEncoder,
    VideoEncoder,
    fuse,
)
from grounding_jax.grounding.models.denet.options import DeNetOptions
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.masked import Dense
from owtal_jax.core.layers.noise import Noise

_SAMPLES_AXIS = "samples"
_SAMPLES_AT_ONCE = 100  # Bounds the memory of inference.
_SHARED: dict[Any, Any] = {"params": None, "state": None}


def noise_table(samples: int, width: int) -> Float[Array, "K 1 2 D"]:
    """The draws of inference: the same for every query, so that answers repeat."""
    return Noise.at(np.zeros(2, np.uint32), 0, np.arange(samples)).normal(1, 2, width)


class Network(nn.Module):
    options: DeNetOptions

    def setup(self) -> None:
        options = self.options
        self.video = VideoEncoder(options.width, options.dropout, options.position)
        self.sentence = SentenceEncoder(options.width, options.decouple)
        self.single_query = Dense(options.width)  # Eq. 2
        self.multi_query = Dense(options.width)  # Eq. 3
        self.single = Branch(options)
        self.multi = None if options.shared_branch else Branch(options)

    def __call__(self, batch: Batch, noise: Noise) -> tuple[Regression, Regression]:
        """The single output, and the K samples' outputs along a first axis."""
        options = self.options
        batch = batch.replace(features=self.encode(batch, noise))
        phrases = self.sentence(batch)
        draws = noise.fork("query").normal(options.train_samples, 2, options.width)
        single = self._single(batch, phrases, training=True)
        batch, (phrases, draws) = batch.every(options.multi_stride, (phrases, draws))
        draws = options.train_deviation * draws.swapaxes(0, 1)
        return single, self._samples(batch, phrases, draws, training=True)

    def encode(self, batch: Batch, noise: Noise | None = None) -> Float[Array, "B T D"]:
        features = jnp.zeros_like(batch.features) if self.options.video_blind else batch.features
        return self.video(features, batch.valid, noise or Noise())

    def best(self, batch: Batch) -> Float[Array, "B 2"]:
        return self._single(batch, self.sentence(batch), training=False).moment()

    def answer(self, batch: Batch) -> dict[str, Array]:
        options, phrases = self.options, self.sentence(batch)
        draws = options.deviation * noise_table(options.samples, options.width)
        groups = draws.reshape(-1, math.gcd(options.samples, _SAMPLES_AT_ONCE), *draws.shape[1:])

        def sample(network: "Network", _: None, group: Array) -> tuple[None, Array]:
            return None, network._samples(batch, phrases, group, training=False).moment()

        _, moments = nn.scan(sample, variable_broadcast=list(_SHARED))(self, None, groups)
        cluster = jax.vmap(functools.partial(k_means, clusters=options.clusters), in_axes=1)
        centroids, shares = cluster(moments.reshape(options.samples, -1, 2))
        single = self._single(batch, phrases, training=False).moment()
        return {"single": single, "centroids": centroids, "shares": shares}

    def _single(self, batch: Batch, phrases: Phrases, training: bool) -> Regression:
        fused = fuse(
            batch.features, self.single_query(phrases.joined()), batch.valid, self.options.norm
        )
        return self.single(fused, batch, training)

    def _samples(
        self, batch: Batch, phrases: Phrases, draws: Float[Array, "K #B 2 D"], training: bool
    ) -> Regression:
        def one(network: "Network", draw: Array) -> Regression:
            query = network.multi_query(phrases.perturbed(draw, self.options.gaussian).joined())
            fused = fuse(batch.features, query, batch.valid, self.options.norm)
            return (network.multi or network.single)(fused, batch, training, _SAMPLES_AXIS)

        each = nn.vmap(
            one, variable_axes=_SHARED, split_rngs={"params": False}, axis_name=_SAMPLES_AXIS
        )
        return each(self, draws)
