"""X-CLIP (Ni et al., 2022): CLIP, whose frames exchange messages within a clip.

A frame's projected class token is compared with sentences directly. The layers that pool a clip,
and those that adapt a sentence to it, are not used.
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
    layer_norm,
    scanned,
    stack,
)


class CrossFrameBlock(nn.Module):
    """Each frame attends to one more token: a message that its clip's class tokens compose."""

    tower: Tower
    frames: int
    class_token_only: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "BF T D"], _: None) -> tuple[Float[Array, "BF Q D"], None]:
        tower, norm = self.tower, layer_norm(self.tower, "norm")
        messages = Dense(name="message")(x[:, 0]).reshape(-1, self.frames, tower.width)
        normed = layer_norm(tower, "message_norm")(messages)
        messages += Attention(tower, name="message_attention")(normed, normed)
        tokens = norm(jnp.concatenate([x, messages.reshape(len(x), 1, -1)], axis=1))
        kept = 1 if self.class_token_only else x.shape[1]
        x = x[:, :kept] + Attention(tower, name="attention")(tokens[:, :kept], tokens)
        return x + FeedForward(tower, name="feed_forward")(x), None


class FrameNetwork(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, clips: Float[Array, "B F H W 3"]) -> Float[Array, "B F D"]:
        tower, (count, frames) = self.tower, clips.shape[:2]
        patches = embed_patches(tower, clips.reshape(-1, *clips.shape[2:]))
        class_token = self.param("class_token", nn.initializers.zeros, (1, 1, tower.width))
        x = jnp.concatenate([jnp.repeat(class_token, len(patches), axis=0), patches], axis=1)
        x += self.param("positions", nn.initializers.zeros, x.shape[1:])
        x = layer_norm(tower, "first_norm")(x)
        x, _ = scanned(CrossFrameBlock, tower.layers - 1)(tower, frames, name="blocks")(x, None)
        x, _ = CrossFrameBlock(tower, frames, class_token_only=True, name="last_block")(x, None)
        return Dense(name="head")(layer_norm(tower, "norm")(x[:, 0])).reshape(count, frames, -1)


class TextNetwork(nn.Module):
    """Reads a sentence at the mark that ends it, which is the vocabulary's last token."""

    tower: Tower
    vocabulary: int

    @nn.compact
    def __call__(self, ids: Int[Array, "B T"]) -> Float[Array, "B D"]:
        tokens = nn.Embed(self.vocabulary, self.tower.width, name="tokens")(ids)
        read = Transformer(self.tower, name="transformer")(tokens)
        return Dense(name="head")(read[jnp.arange(len(ids)), ids.argmax(axis=1)])


class XClip(EncoderWithText):
    clips_per_batch = 2
    reads_padding = False

    def __init__(self, name: str, config: dict[str, Any]) -> None:
        super().__init__(name, config)
        shared = {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
        vision = shared | {"patch_size": 32} | config.get("vision_config", {})
        text = shared | {"hidden_size": 512, "num_attention_heads": 8}
        self._vision = Tower.of(name, vision)
        self._text = Tower.of(name, text | config.get("text_config", {}), causal=True)
        self.frames_per_clip = vision.get("num_frames", 8)
        self.input_size = (vision.get("image_size", 224),) * 2
        self.width = config.get("projection_dim", 512)
        self.operations_per_frame = self._vision.operations(*self.input_size)

    def frame_network(self, weights: Weights) -> tuple[nn.Module, Params]:
        def block(index: int) -> Params:
            name = f"vision_model.encoder.layers.{index}"
            return weights.block(name) | {
                "message": weights.dense(f"{name}.message_fc"),
                "message_norm": weights.norm(f"{name}.message_ln"),
                "message_attention": weights.attention(f"{name}.message_attn"),
            }

        last, embeddings = self._vision.layers - 1, "vision_model.embeddings"
        return FrameNetwork(self._vision), {
            "patches": weights.patches(f"{embeddings}.patch_embedding", bias=False),
            "class_token": np.reshape(weights.array(f"{embeddings}.class_embedding"), (1, 1, -1)),
            "positions": weights.array(f"{embeddings}.position_embedding.weight"),
            "first_norm": weights.norm("vision_model.pre_layernorm"),
            "blocks": stack(map(block, range(last))),
            "last_block": block(last),
            "norm": weights.norm("vision_model.post_layernorm"),
            "head": weights.dense("visual_projection", bias=False),
        }

    def text_network(self, weights: Weights) -> tuple[nn.Module, Params, int]:
        table = weights.array("text_model.embeddings.token_embedding.weight")
        body = Transformer.load(weights, "text_model", self._text, "final_layer_norm")
        head = weights.dense("text_projection", bias=False)
        params = {"tokens": {"embedding": table}, "transformer": body, "head": head}
        return TextNetwork(self._text, len(table)), params, len(body["positions"])
