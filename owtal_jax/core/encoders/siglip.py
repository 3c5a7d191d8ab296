"""SigLIP (Zhai et al., 2023): one whole frame, in a space that it shares with sentences."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from owtal_jax.core.encoders.pretrained import EncoderWithText, Params, Weights
from owtal_jax.core.encoders.transformer import (
    Attention,
    FeedForward,
    Tower,
    Transformer,
    embed_patches,
    stack,
)

_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "out": "out_proj"}


class FrameNetwork(nn.Module):
    """A learned probe pools the patches by attention."""

    tower: Tower

    @nn.compact
    def __call__(self, frames: Float[Array, "B 1 H W 3"]) -> Float[Array, "B D"]:
        tower = self.tower
        patches = Transformer(tower, name="transformer")(embed_patches(tower, frames[:, 0]))
        probe = self.param("probe", nn.initializers.zeros, (1, 1, tower.width))
        pooled = Attention(tower, name="attention")(jnp.repeat(probe, len(frames), axis=0), patches)
        return (pooled + FeedForward(tower, name="feed_forward")(pooled))[:, 0]


class TextNetwork(nn.Module):
    """Reads a sentence at its last position, and was trained to attend to the padding."""

    tower: Tower
    vocabulary: int
    output_width: int

    @nn.compact
    def __call__(self, ids: Int[Array, "B T"]) -> Float[Array, "B D"]:
        tokens = nn.Embed(self.vocabulary, self.tower.width, name="tokens")(ids)
        last = Transformer(self.tower, name="transformer")(tokens)[:, -1]
        return nn.Dense(self.output_width, name="head")(last)


class SigLip(EncoderWithText):
    frames_per_row = 1

    def __init__(self, name: str, config: dict[str, Any]) -> None:
        super().__init__(name, config)
        self._vision = Tower.of(config.get("vision_config", {}), approximate_gelu=True)
        self._text = Tower.of(config.get("text_config", {}), approximate_gelu=True)
        size = self.preprocessing("size")
        self.input_size = size["height"], size["width"]
        self.width = self._vision.width
        self.operations_per_row = self._vision.operations(*self.input_size)

    def scaled_size(self, height: float, width: float) -> tuple[int, int]:
        return self.input_size  # The whole frame is squeezed in.

    def pad(self, words: list[int], end: int, length: int) -> list[int]:
        return words + [end] * (length - len(words))

    def frame_network(self, weights: Weights) -> tuple[nn.Module, Params]:
        tower, head = self._vision, "vision_model.head"
        kernels = np.split(weights.array(f"{head}.attention.in_proj_weight"), 3)
        biases = np.split(weights.array(f"{head}.attention.in_proj_bias"), 3)
        attention = [{"kernel": k.T, "bias": b} for k, b in zip(kernels, biases, strict=True)]
        attention.append(weights.dense(f"{head}.attention.out_proj"))
        return FrameNetwork(tower), {
            "patches": weights.patches("vision_model.embeddings.patch_embedding"),
            "transformer": _transformer(weights, "vision_model", tower.layers, "post_layernorm"),
            "probe": weights.array(f"{head}.probe"),
            "attention": dict(zip(_PROJECTIONS, attention, strict=True)),
            "feed_forward": weights.feed_forward(head, "layernorm"),
        }

    def text_network(self, weights: Weights) -> tuple[nn.Module, Params, int]:
        tower, head = self._text, weights.dense("text_model.head")
        table = weights.array("text_model.embeddings.token_embedding.weight")
        body = _transformer(weights, "text_model", tower.layers, "final_layer_norm")
        params = {"tokens": {"embedding": table}, "transformer": body, "head": head}
        return TextNetwork(tower, len(table), len(head["bias"])), params, len(body["positions"])


def _transformer(weights: Weights, model: str, layers: int, last_norm: str) -> Params:
    def block(name: str) -> Params:
        return {
            "norm": weights.norm(f"{name}.layer_norm1"),
            "attention": {
                key: weights.dense(f"{name}.self_attn.{layer}")
                for key, layer in _PROJECTIONS.items()
            },
            "feed_forward": weights.feed_forward(name, "layer_norm2"),
        }

    return {
        "positions": weights.array(f"{model}.embeddings.position_embedding.weight"),
        "blocks": stack(block(f"{model}.encoder.layers.{i}") for i in range(layers)),
        "norm": weights.norm(f"{model}.{last_norm}"),
    }
