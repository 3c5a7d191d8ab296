"""The pre-norm transformer that the families of encoders share."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float

from owtal_jax.core.encoders.pretrained import Params


@dataclasses.dataclass(frozen=True)
class Tower:
    """A transformer's sizes, and whether it approximates GELU by tanh."""

    width: int
    heads: int
    layers: int
    patch: int
    epsilon: float
    approximate_gelu: bool

    @classmethod
    def of(cls, config: dict[str, Any], approximate_gelu: bool) -> "Tower":
        """A config.json leaves out the values that are the defaults of `transformers`."""
        return cls(
            width=config.get("hidden_size", 768),
            heads=config.get("num_attention_heads", 12),
            layers=config.get("num_hidden_layers", 12),
            patch=config.get("patch_size", 16),
            epsilon=config.get("layer_norm_eps", 1e-6),
            approximate_gelu=approximate_gelu,
        )

    def operations(self, height: int, width: int) -> float:
        """For one picture of this size: the dense layers', and attention's."""
        tokens = height * width / self.patch**2
        return self.layers * tokens * self.width * (24 * self.width + 4 * tokens)


def embed_patches(tower: Tower, pictures: Float[Array, "B H W 3"]) -> Float[Array, "B T D"]:
    """Adds the layer "patches" to the module that calls it."""
    (count, height, width, _), patch = pictures.shape, tower.patch
    rows, columns = height // patch, width // patch
    whole = pictures[:, : rows * patch, : columns * patch]
    patches = whole.reshape(count, rows, patch, columns, -1).swapaxes(2, 3)
    return nn.Dense(tower.width, name="patches")(patches.reshape(count, rows * columns, -1))


class Attention(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(
        self, queries: Float[Array, "B Q D"], tokens: Float[Array, "B T D"]
    ) -> Float[Array, "B Q D"]:
        def heads(name: str, x: Float[Array, "B N D"]) -> Float[Array, "B H N E"]:
            projected = nn.Dense(self.tower.width, name=name)(x)
            return projected.reshape(*x.shape[:2], self.tower.heads, -1).swapaxes(1, 2)

        query, key, value = heads("query", queries), heads("key", tokens), heads("value", tokens)
        weights = jax.nn.softmax(query * query.shape[-1] ** -0.5 @ key.swapaxes(2, 3))
        mixed = (weights @ value).swapaxes(1, 2).reshape(queries.shape)
        return nn.Dense(self.tower.width, name="out")(mixed)


class FeedForward(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        # The saved weights give the width, which each family's config states in its own way.
        hidden_width = len(self.get_variable("params", "up")["bias"])
        hidden = nn.Dense(hidden_width, name="up")(_norm(self.tower, "norm")(x))
        if self.tower.approximate_gelu:
            hidden = nn.gelu(hidden)
        else:  # `nn.gelu` would take erfc, which is much slower on a CPU.
            hidden = hidden * (1 + jax.lax.erf(hidden * 0.5**0.5)) / 2
        return nn.Dense(self.tower.width, name="down")(hidden)


class Block(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], _: None) -> tuple[Float[Array, "B T D"], None]:
        normed = _norm(self.tower, "norm")(x)
        x += Attention(self.tower, name="attention")(normed, normed)
        return x + FeedForward(self.tower, name="feed_forward")(x), None


class Transformer(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        x += self.param("positions", nn.initializers.zeros, x.shape[1:])
        blocks = nn.scan(
            Block,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            length=self.tower.layers,
        )
        x, _ = blocks(self.tower, name="blocks")(x, None)
        return _norm(self.tower, "norm")(x)


def stack(blocks: Iterable[Params]) -> Params:
    """The parameters of each block, as `Transformer` scans them."""
    return jax.tree.map(lambda *arrays: np.stack(arrays), *blocks)


def _norm(tower: Tower, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(tower.epsilon, use_fast_variance=False, name=name)
