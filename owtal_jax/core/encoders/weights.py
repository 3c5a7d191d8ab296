"""The weights that `transformers` saves, under the names of our modules."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import safetensors

from owtal_jax.core.encoders.pretrained import Pretrained
from owtal_jax.core.encoders.resizing import resize_grid
from owtal_jax.core.errors import InputError

Params = dict[str, Any]
Read = Callable[[str], np.ndarray]

_ATTENTION = ("query", "key", "value", "out")


@contextlib.contextmanager
def opened(encoder: Pretrained) -> Iterator[Read]:
    path = encoder.file("model.safetensors")
    try:
        with safetensors.safe_open(path, "np") as file:
            yield lambda name: file.get_tensor(name).astype(np.float32, copy=False)
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is damaged or belongs to another model ({error}). Download it again."
        ) from error


def dinov2(read: Read, layers: int, rows: int, columns: int) -> Params:
    """For pictures of `rows` by `columns` patches."""

    def block(name: str) -> Params:
        attention = {
            key: _dense(read, f"{name}.attention.attention.{key}") for key in _ATTENTION[:3]
        }
        attention["out"] = scaled(_dense(read, f"{name}.attention.output.dense"), name, 1)
        feed_forward = _feed_forward(read, name, "norm2")
        feed_forward["down"] = scaled(feed_forward["down"], name, 2)
        norm = _norm(read, f"{name}.norm1")
        return {"norm": norm, "attention": attention, "feed_forward": feed_forward}

    def scaled(layer: Params, name: str, branch: int) -> Params:
        scale = read(f"{name}.layer_scale{branch}.lambda1")
        return {key: array * scale for key, array in layer.items()}

    first, grid = np.split(read("embeddings.position_embeddings")[0], [1])
    side = math.isqrt(len(grid))
    grid = resize_grid(grid.reshape(side, side, -1), rows, columns).reshape(rows * columns, -1)
    return {
        "patches": _patches(read, "embeddings.patch_embeddings.projection"),
        "gatherer": read("embeddings.cls_token"),
        "transformer": {
            "positions": np.concatenate([first, grid]),
            "blocks": _stacked([block(f"encoder.layer.{index}") for index in range(layers)]),
            "norm": _norm(read, "layernorm"),
        },
    }


def siglip_pictures(read: Read, layers: int) -> Params:
    head = "vision_model.head"
    kernels = np.split(read(f"{head}.attention.in_proj_weight"), 3)
    biases = np.split(read(f"{head}.attention.in_proj_bias"), 3)
    attention = [{"kernel": k.T, "bias": b} for k, b in zip(kernels, biases, strict=True)]
    attention.append(_dense(read, f"{head}.attention.out_proj"))
    return {
        "patches": _patches(read, "vision_model.embeddings.patch_embedding"),
        "transformer": _siglip_transformer(read, "vision_model", layers, "post_layernorm"),
        "gatherer": read(f"{head}.probe"),
        "attention": dict(zip(_ATTENTION, attention, strict=True)),
        "feed_forward": _feed_forward(read, head, "layernorm"),
    }


def siglip_sentences(read: Read, layers: int) -> Params:
    return {
        "tokens": {"embedding": read("text_model.embeddings.token_embedding.weight")},
        "transformer": _siglip_transformer(read, "text_model", layers, "final_layer_norm"),
        "head": _dense(read, "text_model.head"),
    }


def _siglip_transformer(read: Read, tower: str, layers: int, last_norm: str) -> Params:
    def block(name: str) -> Params:
        attention = [_dense(read, f"{name}.self_attn.{key}_proj") for key in ("q", "k", "v", "out")]
        return {
            "norm": _norm(read, f"{name}.layer_norm1"),
            "attention": dict(zip(_ATTENTION, attention, strict=True)),
            "feed_forward": _feed_forward(read, name, "layer_norm2"),
        }

    return {
        "positions": read(f"{tower}.embeddings.position_embedding.weight"),
        "blocks": _stacked([block(f"{tower}.encoder.layers.{index}") for index in range(layers)]),
        "norm": _norm(read, f"{tower}.{last_norm}"),
    }


def _feed_forward(read: Read, name: str, norm: str) -> Params:
    return {
        "norm": _norm(read, f"{name}.{norm}"),
        "up": _dense(read, f"{name}.mlp.fc1"),
        "down": _dense(read, f"{name}.mlp.fc2"),
    }


def _patches(read: Read, name: str) -> Params:
    """A convolution whose stride is its size is a dense layer on flattened patches."""
    kernel = read(f"{name}.weight").transpose(2, 3, 1, 0)
    return {"kernel": kernel.reshape(-1, kernel.shape[-1]), "bias": read(f"{name}.bias")}


def _dense(read: Read, name: str) -> Params:
    return {"kernel": read(f"{name}.weight").T, "bias": read(f"{name}.bias")}


def _norm(read: Read, name: str) -> Params:
    return {"scale": read(f"{name}.weight"), "bias": read(f"{name}.bias")}


def _stacked(blocks: Sequence[Params]) -> Params:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *blocks)
