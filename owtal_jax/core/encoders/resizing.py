"""Bicubic resizing, as the encoders were trained with it."""

import functools

import numpy as np
import scipy.sparse
from jaxtyping import Float, UInt8

from owtal_jax.core.encoders.pretrained import Pretrained


def prepare(
    picture: UInt8[np.ndarray, "H W 3"], pixel_aspect: float, encoder: Pretrained
) -> Float[np.ndarray, "h w 3"]:
    """SigLIP squeezes the whole picture into its input; DINOv2 scales it and takes the middle."""
    settings, (height, width, _) = encoder.preprocessing, picture.shape
    kept = scaled = encoder.input_size
    if edge := settings["size"].get("shortest_edge"):
        shown = (height, width * pixel_aspect)
        scaled = (int(edge * shown[0] / min(shown)), int(edge * shown[1] / min(shown)))
    # Width first, and bytes after each pass, as in Pillow.
    columns = picture.transpose(1, 0, 2).reshape(width, -1)
    narrow = _bytes(_picture_weights(width, scaled[1], kept[1]) @ columns)
    rows = narrow.reshape(kept[1], height, 3).transpose(1, 0, 2).reshape(height, -1)
    small = _bytes(_picture_weights(height, scaled[0], kept[0]) @ rows).reshape(*kept, 3)
    return ((small / 255 - settings["image_mean"]) / settings["image_std"]).astype(np.float32)


def resize_grid(
    grid: Float[np.ndarray, "H W D"], height: int, width: int
) -> Float[np.ndarray, "h w D"]:
    """PyTorch's bicubic interpolation, by which DINOv2 fits its positions to a smaller picture."""
    down, across = _grid_weights(grid.shape[0], height), _grid_weights(grid.shape[1], width)
    return np.einsum("yh,hwd,xw->yxd", down, grid, across, optimize=True).astype(np.float32)


@functools.lru_cache(maxsize=16)
def _picture_weights(old: int, new: int, kept: int) -> scipy.sparse.csr_array:
    """The middle `kept` of `new` pixels. The kernel widens as the picture shrinks."""
    centres = (np.arange(kept) + (new - kept) // 2 + 0.5) * old / new
    weights = _cubic((np.arange(old) + 0.5 - centres[:, None]) / max(old / new, 1), -0.5)
    return scipy.sparse.csr_array(weights / weights.sum(axis=1, keepdims=True), dtype=np.float32)


def _grid_weights(old: int, new: int) -> Float[np.ndarray, "new old"]:
    centres, taps = (np.arange(new) + 0.5) * old / new - 0.5, np.arange(-2, old + 2)
    return _cubic(taps - centres[:, None], -0.75) @ np.eye(old)[np.clip(taps, 0, old - 1)]


def _cubic(distance: Float[np.ndarray, "..."], a: float) -> Float[np.ndarray, "..."]:
    """Keys' kernel."""
    x = np.abs(distance)
    near, far = ((a + 2) * x - a - 3) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4)
    return np.select([x < 1, x < 2], [near, far])


def _bytes(values: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    return np.clip(np.round(values), 0, 255)
