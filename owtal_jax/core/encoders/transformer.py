"""The pre-norm transformer that the families of encoders share."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from owtal_jax.core.encoders.pretrained import Params, Weights, unsupported

# By the `hidden_act` in a model's config.json.
_ACTIVATIONS = {
    # `nn.gelu` would take erfc, which is much slower on a CPU.
    "gelu": lambda x: x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2,
    "gelu_pytorch_tanh": nn.gelu,
    "quick_gelu": lambda x: x * nn.sigmoid(1.702 * x),
}


@dataclasses.dataclass(frozen=True)
class Tower:
    """A transformer's sizes, its activation, and whether a token sees only earlier ones."""

    width: int
    heads: int
    layers: int
    patch: int
    epsilon: float
    activation: str
    causal: bool

    @classmethod
    def of(cls, name: str, config: dict[str, Any], causal: bool = False) -> "Tower":
        """A config.json leaves out the values that are the defaults of `transformers`."""
        if (activation := config.get("hidden_act", "gelu")) not in _ACTIVATIONS:
            raise unsupported(name, f"its activation is {activation!r}")
        return cls(
            width=config.get("hidden_size", 768),
            heads=config.get("num_attention_heads", 12),
            layers=config.get("num_hidden_layers", 12),
            patch=config.get("patch_size", 16),
            epsilon=config.get("layer_norm_eps", 1e-6),
            activation=activation,
            causal=causal,
        )

    def operations(self, height: int, width: int) -> float:
        """For one picture of this size: the dense layers', and attention's."""
        tokens = height * width / self.patch**2
        return self.layers * tokens * self.width * (24 * self.width + 4 * tokens)


class Dense(nn.Module):
    """Multiplies in the type that its kernel was loaded in, and sums in float32."""

    def __call__(self, x: Float[Array, "... I"]) -> Float[Array, "... O"]:
        kernel: Array = self.get_variable("params", "kernel")
        product = jnp.dot(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)
        return product + self.get_variable("params", "bias")


def embed_patches(tower: Tower, pictures: Float[Array, "B H W 3"]) -> Float[Array, "B T D"]:
    """Adds the layer "patches" to the module that calls it."""
    (count, height, width, _), patch = pictures.shape, tower.patch
    rows, columns = height // patch, width // patch
    whole = pictures[:, : rows * patch, : columns * patch]
    patches = whole.reshape(count, rows, patch, columns, -1).swapaxes(2, 3)
    return Dense(name="patches")(patches.reshape(count, rows * columns, -1))


class Attention(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(
        self, queries: Float[Array, "B Q D"], tokens: Float[Array, "B T D"]
    ) -> Float[Array, "B Q D"]:
        def heads(name: str, x: Float[Array, "B N D"]) -> Float[Array, "B H N E"]:
            return Dense(name=name)(x).reshape(*x.shape[:2], self.tower.heads, -1).swapaxes(1, 2)

        query, key, value = heads("query", queries), heads("key", tokens), heads("value", tokens)
        scores = query * query.shape[-1] ** -0.5 @ key.swapaxes(2, 3)
        if self.tower.causal:
            scores = jnp.where(jnp.tri(scores.shape[-1], dtype=bool), scores, -jnp.inf)
        mixed = (jax.nn.softmax(scores) @ value).swapaxes(1, 2).reshape(queries.shape)
        return Dense(name="out")(mixed)


class FeedForward(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        hidden = Dense(name="up")(layer_norm(self.tower, "norm")(x))
        return Dense(name="down")(_ACTIVATIONS[self.tower.activation](hidden))


class Block(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], _: None) -> tuple[Float[Array, "B T D"], None]:
        normed = layer_norm(self.tower, "norm")(x)
        x += Attention(self.tower, name="attention")(normed, normed)
        return x + FeedForward(self.tower, name="feed_forward")(x), None


class Transformer(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        x += self.get_variable("params", "positions")[: x.shape[1]]
        x, _ = scanned(Block, self.tower.layers)(self.tower, name="blocks")(x, None)
        return layer_norm(self.tower, "norm")(x)

    @staticmethod
    def load(weights: Weights, model: str, tower: Tower, last_norm: str) -> Params:
        """The parameters of a tower that is saved as CLIP's are."""
        layers = (f"{model}.encoder.layers.{index}" for index in range(tower.layers))
        return {
            "positions": weights.array(f"{model}.embeddings.position_embedding.weight"),
            "blocks": stack(map(weights.block, layers)),
            "norm": weights.norm(f"{model}.{last_norm}"),
        }


def scanned(block: type[nn.Module], layers: int) -> Any:
    """Blocks in sequence, of which only one is compiled."""
    return nn.scan(block, variable_axes={"params": 0}, split_rngs={"params": True}, length=layers)


def stack(blocks: Iterable[Params]) -> Params:
    """The parameters of each block, as `scanned` takes them."""
    return jax.tree.map(lambda *arrays: np.stack(arrays), *blocks)


def layer_norm(tower: Tower, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(tower.epsilon, use_fast_variance=False, name=name)
