"""The video and sentence encoders of DeNet's Eq. 1 and 2, which `denet_span` uses too."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from owtal_jax.core.layers.masked import Dense, masked_mean, with_mask
from owtal_jax.core.layers.noise import Noise

_POSITIONS = 128


def _cosine_init(_: Array, shape: tuple[int, int]) -> Float[Array, "P D"]:
    """Slow cosines, so that the learned positions start out smooth and distinct."""
    places = (np.arange(shape[0])[:, None] + 0.5) / shape[0]
    return jnp.asarray(np.cos(np.pi * places * np.geomspace(1, 16, shape[1]) + np.arange(shape[1])))


class VideoEncoder(nn.Module):
    """Eq. 1: two dense layers on each snippet of a video.

    Attributes:
        width: D, the width of the result.
        dropout: The rate between the layers.
        position: Whether to add an embedding of relative position, which the paper lacks.

    Example:
        >>> video, _ = VideoEncoder(8).init_with_output(jax.random.key(0), jnp.ones((2, 9, 16)))
        >>> video.shape
        (2, 9, 8)
    """

    width: int = 512
    dropout: float = 0.5
    position: bool = True

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "B T F"],
        valid: Bool[Array, "B T"] | None = None,
        *,
        train: bool = False,
        noise: Noise | None = None,
    ) -> Float[Array, "B T D"]:
        features, valid = with_mask(features, valid)
        noise = noise or Noise.of(self, features.shape[0], train)
        hidden = jax.nn.relu(Dense(self.width, use_bias=False, name="first")(features))
        hidden = noise.dropout(hidden, self.dropout, "video")
        x = Dense(self.width, use_bias=False, name="second")(hidden)
        if not self.position:
            return x
        table = self.param("position", _cosine_init, (_POSITIONS, self.width))
        centres = 2 * jnp.arange(valid.shape[1]) + 1
        places = centres * _POSITIONS // (2 * valid.sum(axis=1, keepdims=True))
        return x + jnp.asarray(table)[jnp.minimum(places, _POSITIONS - 1)].astype(x.dtype)


class LSTM(nn.Module):
    """One direction. Padding leaves the state alone, so a backward pass starts at the last word."""

    width: int
    reverse: bool

    @nn.compact
    def __call__(
        self, x: Float[Array, "B S E"], word_mask: Bool[Array, "B S"]
    ) -> Float[Array, "B S H"]:
        init = nn.initializers.xavier_uniform()
        from_input = Dense(4 * self.width, kernel_init=init, name="input")(x)
        recurrent = self.param("recurrent", init, (self.width, 4 * self.width))

        def step(
            state: tuple[Array, Array], word: tuple[Array, Array]
        ) -> tuple[tuple[Array, Array], Array]:
            (cell, hidden), (gates, is_word) = state, word
            i, f, g, o = jnp.split(gates + hidden @ recurrent, 4, axis=-1)
            new_cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
            new_hidden = jax.nn.sigmoid(o) * jnp.tanh(new_cell)
            state = jnp.where(is_word, new_cell, cell), jnp.where(is_word, new_hidden, hidden)
            return state, new_hidden

        zeros = jnp.zeros_like(from_input[:, 0, : self.width])
        words = (from_input.swapaxes(0, 1), word_mask.T[..., None])
        return jax.lax.scan(step, (zeros, zeros), words, reverse=self.reverse)[1].swapaxes(0, 1)


class Phrases(NamedTuple):
    """The relation and modified features. Without decoupling, all words are `modified`."""

    relation: Float[Array, "B D"] | None
    modified: Float[Array, "B D"]

    def joined(self) -> Float[Array, "B D2"]:
        return jnp.concatenate([part for part in self if part is not None], axis=-1)


class SentenceEncoder(nn.Module):
    """Two BiLSTM layers, averaged into the `relation` and `modified` features of Eq. 2.

    Attributes:
        width: D, the even width of each feature.
        decouple: If false, all words are `modified`, and `relation` is None.

    Example:
        >>> words, relation = jnp.ones((1, 3, 50)), jnp.array([[False, True, True]])
        >>> phrases, _ = SentenceEncoder(8).init_with_output(jax.random.key(0), words, relation)
        >>> phrases.relation.shape, phrases.joined().shape
        ((1, 8), (1, 16))
    """

    width: int = 512
    decouple: bool = True

    @nn.compact
    def __call__(
        self,
        words: Float[Array, "B S E"],
        relation: Bool[Array, "B S"],
        word_mask: Bool[Array, "B S"] | None = None,
    ) -> Phrases:
        words, word_mask = with_mask(words, word_mask)
        relation = with_mask(words, relation)[1] & word_mask
        for layer in (1, 2):
            forward = LSTM(self.width // 2, False, name=f"forward{layer}")(words, word_mask)
            backward = LSTM(self.width // 2, True, name=f"backward{layer}")(words, word_mask)
            words = jnp.concatenate([forward, backward], axis=-1)
        if not self.decouple:
            return Phrases(None, masked_mean(words, word_mask))
        return Phrases(masked_mean(words, relation), masked_mean(words, word_mask & ~relation))
