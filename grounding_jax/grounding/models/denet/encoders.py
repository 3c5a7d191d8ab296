"""The video and sentence encoders, and their fusion (Eq. 1-5)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.masked import Dense, masked_mean, normalize
from owtal_jax.core.layers.noise import Noise

_POSITIONS = 128


def _waves(_: Array, shape: tuple[int, int]) -> Float[Array, "P D"]:
    """Slow cosines, so that the learned positions start out smooth and distinct."""
    places = (np.arange(shape[0])[:, None] + 0.5) / shape[0]
    return jnp.asarray(np.cos(np.pi * places * np.geomspace(1, 16, shape[1]) + np.arange(shape[1])))


class VideoEncoder(nn.Module):
    """Eq. 1, plus an embedding of each row's relative position, which the paper lacks."""

    width: int
    dropout: float
    position: bool

    @nn.compact
    def __call__(
        self, features: Float[Array, "B T F"], valid: Bool[Array, "B T"], noise: Noise
    ) -> Float[Array, "B T D"]:
        hidden = jax.nn.relu(Dense(self.width, use_bias=False, name="first")(features))
        hidden = noise.dropout(hidden, self.dropout, "video")
        rows = Dense(self.width, use_bias=False, name="second")(hidden)
        if not self.position:
            return rows
        table = self.param("position", _waves, (_POSITIONS, self.width))
        centres = 2 * jnp.arange(valid.shape[1]) + 1
        places = centres * _POSITIONS // (2 * valid.sum(axis=1, keepdims=True))
        return rows + jnp.asarray(table)[jnp.minimum(places, _POSITIONS - 1)].astype(rows.dtype)


class Lstm(nn.Module):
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
            write, keep, candidate, show = jnp.split(gates + hidden @ recurrent, 4, axis=-1)
            new_cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(write) * jnp.tanh(candidate)
            new_hidden = jax.nn.sigmoid(show) * jnp.tanh(new_cell)
            return (
                jnp.where(is_word, new_cell, cell),
                jnp.where(is_word, new_hidden, hidden),
            ), new_hidden

        zeros = jnp.zeros_like(from_input[:, 0, : self.width])
        words = (from_input.swapaxes(0, 1), word_mask.T[..., None])
        return jax.lax.scan(step, (zeros, zeros), words, reverse=self.reverse)[1].swapaxes(0, 1)


class Phrases(NamedTuple):
    """The relation and modified features. Without decoupling, all words are `modified`."""

    relation: Float[Array, "B D"] | None
    modified: Float[Array, "B D"]

    def joined(self) -> Float[Array, "B D2"]:
        return jnp.concatenate([part for part in self if part is not None], axis=-1)

    def perturbed(self, noise: Float[Array, "B 2 D"], which: str) -> "Phrases":
        """A draw from the Gaussian around the `modified` feature, the `relation` one, or `both`."""
        if self.relation is None:
            return Phrases(None, self.modified + noise[:, 1])
        return Phrases(
            self.relation + noise[:, 0] * (which != "modified"),
            self.modified + noise[:, 1] * (which != "relation"),
        )


class SentenceEncoder(nn.Module):
    """Two BiLSTM layers, whose outputs are averaged over nouns and verbs and over the rest."""

    width: int
    decouple: bool

    @nn.compact
    def __call__(self, batch: Batch) -> Phrases:
        words, word_mask, relation = (
            batch.inputs[name] for name in ("words", "word_mask", "relation")
        )
        for layer in (1, 2):
            forward = Lstm(self.width // 2, False, name=f"forward{layer}")(words, word_mask)
            backward = Lstm(self.width // 2, True, name=f"backward{layer}")(words, word_mask)
            words = jnp.concatenate([forward, backward], axis=-1)
        if not self.decouple:
            return Phrases(None, masked_mean(words, word_mask))
        return Phrases(masked_mean(words, relation), masked_mean(words, word_mask & ~relation))


def fuse(
    video: Float[Array, "B T D"], query: Float[Array, "B D"], valid: Bool[Array, "B T"], norm: str
) -> Float[Array, "B T D"]:
    """Eq. 4 and 5. By default each row has unit length, so a video's length sets no scale."""
    product = jnp.where(valid[..., None], video * query[:, None], 0)
    if norm == "frobenius":
        return normalize(product.reshape(len(video), -1)).reshape(video.shape).astype(video.dtype)
    return normalize(product).astype(video.dtype)
