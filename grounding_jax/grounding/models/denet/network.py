"""The whole of DeNet: one answer from the sentence, and many from draws around it."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from grounding_jax.grounding.models.denet.clustering import Clusters, k_means
from grounding_jax.grounding.models.denet.layers import Regression, RegressionBranch, fuse, perturb
from grounding_jax.grounding.models.encoders import Phrases, SentenceEncoder, VideoEncoder
from owtal_jax.core.layers.masked import Dense, with_mask
from owtal_jax.core.layers.noise import Noise

_SAMPLES_AXIS = "samples"
_SAMPLES_AT_ONCE = 100  # Bounds the memory of inference.
_SHARED: dict[Any, Any] = {"params": None, "state": None}


def noise_table(samples: int, width: int) -> Float[Array, "K 1 2 D"]:
    """The draws of inference: the same for every query, so that answers repeat."""
    return Noise.at(np.zeros(2, np.uint32), 0, np.arange(samples)).normal(1, 2, width)


class DeNetOutput(NamedTuple):
    """What the losses read: the `single` branch's output, and K `samples` along a first axis."""

    single: Regression
    samples: Regression


class Prediction(NamedTuple):
    """DeNet's answers, as (start, end) in shares of the video.

    Attributes:
        single: The single-output branch's moment, (B, 2).
        centroids: The centres of the sampled moments' N clusters, in time order, (B, N, 2).
        shares: Each cluster's share of the samples, (B, N).
    """

    single: Float[Array, "B 2"]
    centroids: Float[Array, "B N 2"]
    shares: Float[Array, "B N"]


class DeNet(nn.Module):
    """DeNet (Eq. 1-10): the moment that a sentence describes, and other plausible ones.

    Calling it gives what the losses read, and its method `predict` gives the answers.

    Attributes:
        width, dropout, position: As in `VideoEncoder`.
        decouple: As in `SentenceEncoder`.
        norm: As in `fuse`.
        blocks, kernel_width, heads, regress: As in `RegressionBranch`.
        shared_branch: Whether the samples go through the single output's branch.
        gaussian: The feature that Eq. 3 draws around: "modified", "relation" or "both".
        train_samples, train_deviation: K and σ of those draws for the losses.
        samples, deviation, clusters: K and σ in `predict`, and the number of its centroids.

    Example:
        >>> inputs = jnp.ones((2, 9, 16)), jnp.ones((2, 3, 50)), jnp.ones((2, 3), bool)
        >>> outputs, _ = DeNet(width=8).init_with_output(jax.random.key(0), *inputs)
        >>> outputs.single.moment().shape, outputs.samples.moment().shape
        ((2, 2), (5, 2, 2))
    """

    width: int = 512
    dropout: float = 0.5
    position: bool = True
    decouple: bool = True
    norm: str = "channels"
    blocks: int = 3
    kernel_width: int = 15
    heads: int = 4
    regress: str = "both"
    shared_branch: bool = False
    gaussian: str = "modified"
    train_samples: int = 5
    train_deviation: float = 1.0
    samples: int = 200
    deviation: float = 2.0
    clusters: int = 5

    def setup(self) -> None:
        sizes = self.blocks, self.kernel_width, self.heads, self.regress
        self.video = VideoEncoder(self.width, self.dropout, self.position)
        self.sentence = SentenceEncoder(self.width, self.decouple)
        self.single_query = Dense(self.width)  # Eq. 2
        self.multi_query = Dense(self.width)  # Eq. 3
        self.single = RegressionBranch(*sizes)
        self.multi = None if self.shared_branch else RegressionBranch(*sizes)

    def __call__(
        self,
        features: Float[Array, "B T F"],
        words: Float[Array, "B S E"],
        relation: Bool[Array, "B S"],
        valid: Bool[Array, "B T"] | None = None,
        word_mask: Bool[Array, "B S"] | None = None,
        *,
        train: bool = False,
        noise: Noise | None = None,
        example_mask: Bool[Array, " B"] | None = None,
        axis_name: str | None = None,
    ) -> DeNetOutput:
        """Training updates batch statistics, so it needs `mutable="state"`."""
        features, valid = with_mask(features, valid)
        noise = noise or Noise.of(self, len(features), train)
        mask = jnp.ones(len(features), bool) if example_mask is None else example_mask
        video = self.video(features, valid, noise=noise)
        phrases = self.sentence(words, relation, word_mask)
        mode = {"train": noise.training, "example_mask": mask, "axis_name": axis_name}
        single = self._single(video, valid, phrases, **mode)
        return DeNetOutput(single, self._training_samples(video, valid, phrases, noise, **mode))

    def predict(
        self,
        features: Float[Array, "B T F"],
        words: Float[Array, "B S E"],
        relation: Bool[Array, "B S"],
        valid: Bool[Array, "B T"] | None = None,
        word_mask: Bool[Array, "B S"] | None = None,
    ) -> Prediction:
        """The single output, and the clusters of many samples. The draws are always the same."""
        video, valid = with_mask(self.video(features, valid), valid)
        return self._predict(video, valid, self.sentence(words, relation, word_mask), self.samples)

    def _predict(self, video: Array, valid: Array, phrases: Phrases, samples: int) -> Prediction:
        draws = self.deviation * noise_table(samples, self.width)
        groups = draws.reshape(-1, math.gcd(samples, _SAMPLES_AT_ONCE), *draws.shape[1:])

        def sample(module: "DeNet", _: None, group: Array) -> tuple[None, Array]:
            return None, module._samples(video, valid, phrases, group).moment()

        _, moments = nn.scan(sample, variable_broadcast=list(_SHARED))(self, None, groups)
        single = self._single(video, valid, phrases).moment()
        return Prediction(single, *self._cluster(moments.reshape(samples, -1, 2), single))

    def _cluster(self, moments: Float[Array, "K B 2"], single: Float[Array, "B 2"]) -> Clusters:
        return jax.vmap(k_means, in_axes=(1, None))(moments, self.clusters)

    def _single(self, video: Array, valid: Array, phrases: Phrases, **mode: Any) -> Regression:
        query = self.single_query(phrases.joined())
        return self.single(fuse(video, query, valid, self.norm), valid, **mode)

    def _training_samples(
        self, video: Array, valid: Array, phrases: Phrases, noise: Noise, **mode: Any
    ) -> Regression:
        if noise.training:
            draws = noise.fork("query").normal(self.train_samples, 2, self.width).swapaxes(0, 1)
        else:
            draws = noise_table(self.train_samples, self.width)
        return self._samples(video, valid, phrases, self.train_deviation * draws, **mode)

    def _samples(
        self, video: Array, valid: Array, phrases: Phrases, draws: Array, **mode: Any
    ) -> Regression:
        """One output for each of the draws (K, B or 1, 2, D). Batch statistics span them all."""
        mode["axis_name"] = _SAMPLES_AXIS, mode.get("axis_name")

        def one(module: "DeNet", draw: Array) -> Regression:
            query = module.multi_query(perturb(phrases, draw, self.gaussian).joined())
            branch = module.multi or module.single
            return branch(fuse(video, query, valid, self.norm), valid, **mode)

        each = nn.vmap(one, _SHARED, split_rngs={"params": False}, axis_name=_SAMPLES_AXIS)
        return each(self, draws)
