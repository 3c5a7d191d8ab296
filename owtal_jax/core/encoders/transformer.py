"""One transformer for DINOv2's pictures, and for SigLIP's pictures and sentences."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


@dataclasses.dataclass(frozen=True)
class Tower:
    """A transformer's sizes. SigLIP approximates GELU by tanh; DINOv2 does not."""

    width: int
    mlp_width: int
    heads: int
    layers: int
    epsilon: float
    approximate_gelu: bool


class Attention(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(
        self, asking: Float[Array, "B Q D"], tokens: Float[Array, "B T D"]
    ) -> Float[Array, "B Q D"]:
        def heads(name: str, x: Float[Array, "B N D"]) -> Float[Array, "B H N E"]:
            projected = nn.Dense(self.tower.width, name=name)(x)
            return projected.reshape(*x.shape[:2], self.tower.heads, -1).swapaxes(1, 2)

        query, key, value = heads("query", asking), heads("key", tokens), heads("value", tokens)
        weights = jax.nn.softmax(query * query.shape[-1] ** -0.5 @ key.swapaxes(2, 3))
        mixed = (weights @ value).swapaxes(1, 2).reshape(asking.shape)
        return nn.Dense(self.tower.width, name="out")(mixed)


class FeedForward(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        hidden = nn.Dense(self.tower.mlp_width, name="up")(_norm(self.tower, "norm")(x))
        if self.tower.approximate_gelu:
            hidden = nn.gelu(hidden)
        else:  # `nn.gelu` would take erfc, which is much slower on a CPU.
            hidden = hidden * (1 + jax.lax.erf(hidden * 0.5**0.5)) / 2
        return nn.Dense(self.tower.width, name="down")(hidden)


class Block(nn.Module):
    """DINOv2 also scales both branches by channel; loading folds that into their last layers."""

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


class PictureEncoder(nn.Module):
    """A learned token gathers the picture: among the patches (DINOv2), or after them (SigLIP)."""

    tower: Tower
    patch: int
    gathers_last: bool

    @nn.compact
    def __call__(self, pictures: Float[Array, "B H W 3"]) -> Float[Array, "B D"]:
        (count, height, width, _), patch, tower = pictures.shape, self.patch, self.tower
        rows, columns = height // patch, width // patch
        whole = pictures[:, : rows * patch, : columns * patch]
        patches = whole.reshape(count, rows, patch, columns, -1).swapaxes(2, 3)
        tokens = nn.Dense(tower.width, name="patches")(patches.reshape(count, rows * columns, -1))
        gatherer = self.param("gatherer", nn.initializers.zeros, (1, 1, tower.width))
        gatherer = jnp.repeat(gatherer, count, axis=0)
        transformer = Transformer(tower, name="transformer")
        if not self.gathers_last:
            return transformer(jnp.concatenate([gatherer, tokens], axis=1))[:, 0]
        gathered = Attention(tower, name="attention")(gatherer, transformer(tokens))
        return (gathered + FeedForward(tower, name="feed_forward")(gathered))[:, 0]


class SentenceEncoder(nn.Module):
    """SigLIP reads a sentence at its last position, and was trained to attend to the padding."""

    tower: Tower
    vocabulary: int
    output_width: int

    @nn.compact
    def __call__(self, ids: Int[Array, "B T"]) -> Float[Array, "B D"]:
        tokens = nn.Embed(self.vocabulary, self.tower.width, name="tokens")(ids)
        last = Transformer(self.tower, name="transformer")(tokens)[:, -1]
        return nn.Dense(self.output_width, name="head")(last)


def _norm(tower: Tower, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(tower.epsilon, use_fast_variance=False, name=name)
