"""DINOv2 (Oquab et al., 2023): the class token for one frame."""

import math
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from owtal_jax.core.encoders.bicubic import resize_grid
from owtal_jax.core.encoders.pretrained import Encoder, Params, Weights, unsupported
from owtal_jax.core.encoders.transformer import Tower, Transformer, embed_patches, stack


class Network(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, frames: Float[Array, "B 1 H W 3"]) -> Float[Array, "B 1 D"]:
        patches = embed_patches(self.tower, frames[:, 0])
        class_token = self.param("class_token", nn.initializers.zeros, (1, 1, self.tower.width))
        tokens = jnp.concatenate([jnp.repeat(class_token, len(frames), axis=0), patches], axis=1)
        return Transformer(self.tower, name="transformer")(tokens)[:, :1]


class DinoV2(Encoder):
    def __init__(self, name: str, config: dict[str, Any]) -> None:
        if config.get("use_swiglu_ffn"):
            raise unsupported(name, "it has SwiGLU layers")
        super().__init__(name, config)
        self._tower = Tower.of(name, config)
        self._short_edge = self.preprocessing("size").get("shortest_edge")
        crop = self.preprocessing("crop_size")
        self.input_size = crop["height"], crop["width"]
        self.width = self._tower.width
        self.operations_per_frame = self._tower.operations(*self.input_size)

    def scaled_size(self, height: float, width: float) -> tuple[int, int]:
        if not (edge := self._short_edge):
            return self.input_size
        return int(edge * height / min(height, width)), int(edge * width / min(height, width))

    def frame_network(self, weights: Weights) -> tuple[nn.Module, Params]:
        tower = self._tower
        first, grid = np.split(weights.array("embeddings.position_embeddings")[0], [1])
        side = math.isqrt(len(grid))
        rows, columns = (pixels // tower.patch for pixels in self.input_size)
        grid = resize_grid(grid.reshape(side, side, -1), rows, columns)
        return Network(tower), {
            "patches": weights.patches("embeddings.patch_embeddings.projection"),
            "class_token": weights.array("embeddings.cls_token"),
            "transformer": {
                "positions": np.concatenate([first, grid.reshape(rows * columns, -1)]),
                "blocks": stack(_block(weights, f"encoder.layer.{i}") for i in range(tower.layers)),
                "norm": weights.norm("layernorm"),
            },
        }


def _block(weights: Weights, name: str) -> Params:
    """Each branch's LayerScale is folded into its last layer."""

    def scaled(layer: str, branch: int) -> Params:
        return weights.dense(f"{name}.{layer}", gain=f"{name}.layer_scale{branch}.lambda1")

    keys = ("query", "key", "value")
    attention = {key: weights.dense(f"{name}.attention.attention.{key}") for key in keys}
    return {
        "norm": weights.norm(f"{name}.norm1"),
        "attention": attention | {"out": scaled("attention.output.dense", 1)},
        "feed_forward": weights.feed_forward(name, "norm2") | {"down": scaled("mlp.fc2", 2)},
    }
