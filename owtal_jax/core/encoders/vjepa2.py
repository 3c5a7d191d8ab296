"""V-JEPA 2 (Assran et al., 2025): a transformer on tubelets, which are patches of a few frames.

A frame's vector is the mean of its tubelets. The predictor and the classifier are not used.
"""

import functools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from owtal_jax.core.encoders.pretrained import Encoder, Params, Weights
from owtal_jax.core.encoders.transformer import Block, Dense, Tower, layer_norm, scanned, stack

_LAYERS = {"query": "query", "key": "key", "value": "value", "out": "proj"}


def rotated(grid: tuple[int, int, int], x: Float[Array, "B H T E"]) -> Float[Array, "B H T E"]:
    """Rotary position embedding, with a third of the channels for each of time, row and column."""
    pairs = x.shape[-1] // 6
    angles = np.indices(grid).reshape(3, -1).T[..., None] / 10_000 ** (np.arange(pairs) / pairs)
    # As it was trained, the angles are tiled, so the two channels of a pair turn by different ones.
    angles = np.tile(angles, 2).reshape(len(angles), -1)
    angles = np.pad(angles, ((0, 0), (0, x.shape[-1] - 6 * pairs))).astype(np.float32)
    turned = jnp.stack([-x[..., 1::2], x[..., ::2]], axis=-1).reshape(x.shape)
    return x * np.cos(angles) + turned * np.sin(angles)


class Network(nn.Module):
    tower: Tower
    tubelet: int

    @nn.compact
    def __call__(self, clips: Float[Array, "B F H W 3"]) -> Float[Array, "B F D"]:
        tower, (count, frames, height, width, _) = self.tower, clips.shape
        times, rows, columns = grid = (
            frames // self.tubelet,
            height // tower.patch,
            width // tower.patch,
        )
        cut = clips.reshape(count, times, self.tubelet, rows, tower.patch, columns, -1)
        tubelets = cut.transpose(0, 1, 3, 5, 2, 4, 6).reshape(count, times * rows * columns, -1)
        blocks = scanned(Block, tower.layers)(
            tower, functools.partial(rotated, grid), name="blocks"
        )
        x = layer_norm(tower, "norm")(blocks(Dense(name="patches")(tubelets), None)[0])
        return x.reshape(count, times, -1, tower.width).mean(axis=2).repeat(self.tubelet, axis=1)


class VJepa2(Encoder):
    clips_per_batch = 1
    preprocessor_file = "video_preprocessor_config.json"

    def __init__(self, name: str, config: dict[str, Any]) -> None:
        super().__init__(name, config)
        self._tower = tower = Tower.of(name, config)
        self._tubelet, self.frames_per_clip = config["tubelet_size"], config["frames_per_clip"]
        self.input_size, self.width = (config["crop_size"],) * 2, tower.width
        side, tubelets = config["crop_size"], self.frames_per_clip // self._tubelet
        self.operations_per_frame = tower.operations(tubelets * side, side) / self.frames_per_clip

    def frame_network(self, weights: Weights) -> tuple[nn.Module, Params]:
        def block(name: str) -> Params:
            return {
                "norm": weights.norm(f"{name}.norm1"),
                "attention": {
                    k: weights.dense(f"{name}.attention.{v}") for k, v in _LAYERS.items()
                },
                "feed_forward": weights.feed_forward(name, "norm2"),
            }

        # A model with a classifier keeps the rest under a name of its own.
        model = "vjepa2.encoder" if "classifier.weight" in weights.file.keys() else "encoder"  # noqa: SIM118
        return Network(self._tower, self._tubelet), {
            "patches": weights.patches(f"{model}.embeddings.patch_embeddings.proj"),
            "blocks": stack(block(f"{model}.layer.{i}") for i in range(self._tower.layers)),
            "norm": weights.norm(f"{model}.layernorm"),
        }
