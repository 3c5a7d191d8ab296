"""DINOv2 (Oquab et al., 2023): the class token for the middle of one frame."""

import math
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from owtal_jax.core.encoders.pretrained import Encoder, Params, Weights
from owtal_jax.core.encoders.transformer import Tower, Transformer, embed_patches, stack
from owtal_jax.core.errors import InputError


class Network(nn.Module):
    tower: Tower

    @nn.compact
    def __call__(self, frames: Float[Array, "B 1 H W 3"]) -> Float[Array, "B D"]:
        patches = embed_patches(self.tower, frames[:, 0])
        class_token = self.param("class_token", nn.initializers.zeros, (1, 1, self.tower.width))
        tokens = jnp.concatenate([jnp.repeat(class_token, len(frames), axis=0), patches], axis=1)
        return Transformer(self.tower, name="transformer")(tokens)[:, 0]


class DinoV2(Encoder):
    frames_per_row = 1

    def __init__(self, name: str, config: dict[str, Any]) -> None:
        if config.get("use_swiglu_ffn"):
            raise InputError(
                f"{name} is not an encoder that can be run here (it has SwiGLU layers). "
                "Use DINOv2's small, base or large size."
            )
        super().__init__(name, config)
        self._tower = Tower.of(config, approximate_gelu=False)
        self._short_edge = self.preprocessing("size").get("shortest_edge")
        crop = self.preprocessing("crop_size")
        self.input_size = crop["height"], crop["width"]
        self.width = self._tower.width
        self.operations_per_row = self._tower.operations(*self.input_size)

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
        scale = weights.array(f"{name}.layer_scale{branch}.lambda1")
        return {key: array * scale for key, array in weights.dense(f"{name}.{layer}").items()}

    keys = ("query", "key", "value")
    attention = {key: weights.dense(f"{name}.attention.attention.{key}") for key in keys}
    return {
        "norm": weights.norm(f"{name}.norm1"),
        "attention": attention | {"out": scaled("attention.output.dense", 1)},
        "feed_forward": weights.feed_forward(name, "norm2") | {"down": scaled("mlp.fc2", 2)},
    }


def resize_grid(
    grid: Float[np.ndarray, "H W D"], height: int, width: int
) -> Float[np.ndarray, "h w D"]:
    """PyTorch's bicubic interpolation, by which DINOv2 fits its positions to a smaller picture."""

    # Keys' kernel with a = −0.75. Pillow's and JAX's "cubic" have a = −0.5, and JAX 0.7, which we
    # support, has no "cubic-pytorch".
    def mixing(old: int, new: int, a: float = -0.75) -> Float[np.ndarray, "new old"]:
        centres, taps = (np.arange(new) + 0.5) * old / new - 0.5, np.arange(-2, old + 2)
        x = np.abs(taps - centres[:, None])
        near, far = ((a + 2) * x - a - 3) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4)
        return np.select([x < 1, x < 2], [near, far]) @ np.eye(old)[np.clip(taps, 0, old - 1)]

    down, across = mixing(grid.shape[0], height), mixing(grid.shape[1], width)
    return np.einsum("yh,hwd,xw->yxd", down, grid, across, optimize=True).astype(np.float32)
