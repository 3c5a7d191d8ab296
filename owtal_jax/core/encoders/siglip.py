"""SigLIP (Zhai et al., 2023): one frame, in a space that it shares with sentences.

SigLIP 2 (Tschannen et al., 2025) at a fixed resolution is the same network with another tokenizer.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from owtal_jax.core.encoders.pretrained import EncoderWithText, Params, Weights
from owtal_jax.core.encoders.transformer import (
    Attention,
    Dense,
    FeedForward,
    Tower,
    Transformer,
    embed_patches,
)


class FrameNetwork(nn.Module):
    """A learned probe pools the patches by attention."""

    tower: Tower

    @nn.compact
    def __call__(self, frames: Float[Array, "B 1 H W 3"]) -> Float[Array, "B 1 D"]:
        tower = self.tower
        patches = Transformer(tower, name="transformer")(embed_patches(tower, frames[:, 0]))
        probe = self.param("probe", nn.initializers.zeros, (1, 1, tower.width))
        pooled = Attention(tower, name="attention")(jnp.repeat(probe, len(frames), axis=0), patches)
        return pooled + FeedForward(tower, name="feed_forward")(pooled)


class TextNetwork(nn.Module):
    """Reads a sentence at its last position, and was trained to attend to the padding."""

    tower: Tower
    vocabulary: int

    @nn.compact
    def __call__(self, ids: Int[Array, "B T"]) -> Float[Array, "B D"]:
        tokens = nn.Embed(self.vocabulary, self.tower.width, name="tokens")(ids)
        last = Transformer(self.tower, name="transformer")(tokens)[:, -1]
        return Dense(name="head")(last)


class SigLip(EncoderWithText):
    def __init__(self, name: str, config: dict[str, Any]) -> None:
        super().__init__(name, config)
        defaults = {"hidden_act": "gelu_pytorch_tanh"}
        self._vision = Tower.of(name, defaults | config.get("vision_config", {}))
        self._text = Tower.of(name, defaults | config.get("text_config", {}))
        size = self.preprocessing("size")
        self.input_size = size["height"], size["width"]
        self.width = self._vision.width
        self.operations_per_frame = self._vision.operations(*self.input_size)

    def frame_network(self, weights: Weights) -> tuple[nn.Module, Params]:
        tower, head = self._vision, "vision_model.head"
        kernels = np.split(weights.array(f"{head}.attention.in_proj_weight"), 3)
        biases = np.split(weights.array(f"{head}.attention.in_proj_bias"), 3)
        attention = [
            {"kernel": weights.kernel(k), "bias": b} for k, b in zip(kernels, biases, strict=True)
        ]
        attention.append(weights.dense(f"{head}.attention.out_proj"))
        return FrameNetwork(tower), {
            "patches": weights.patches("vision_model.embeddings.patch_embedding"),
            "transformer": Transformer.load(weights, "vision_model", tower, "post_layernorm"),
            "probe": weights.array(f"{head}.probe"),
            "attention": dict(zip(("query", "key", "value", "out"), attention, strict=True)),
            "feed_forward": weights.feed_forward(head, "layernorm"),
        }

    def text_network(self, weights: Weights) -> tuple[nn.Module, Params, int]:
        tower, head = self._text, weights.dense("text_model.head")
        table = weights.array("text_model.embeddings.token_embedding.weight")
        body = Transformer.load(weights, "text_model", tower, "final_layer_norm")
        params = {"tokens": {"embedding": table}, "transformer": body, "head": head}
        return TextNetwork(tower, len(table)), params, len(body["positions"])
