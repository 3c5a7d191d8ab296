"""Bicubic resizing with particular arithmetic, which no library's reproduces."""

import functools

import numpy as np
import scipy.sparse
from jaxtyping import Float, UInt8

from owtal_jax.core.encoders.pretrained import Encoder


def prepare_middle(
    encoder: Encoder, picture: UInt8[np.ndarray, "H W 3"], pixel_aspect: float
) -> Float[np.ndarray, "h w 3"]:
    """Extractor version 1's input: the picture scaled, cut and normalised.

    Pillow rounds some pixels the other way, and a run resumes only on identical features.
    """
    scaled = encoder.scaled_size(picture.shape[0], picture.shape[1] * pixel_aspect)
    for axis in (1, 0):  # Each pass rounds and clips to bytes, so their order shows.
        used, weights = _mixing(picture.shape[axis], scaled[axis], encoder.input_size[axis])
        lines = picture.swapaxes(0, axis)[used]
        mixed = (weights @ lines.reshape(len(lines), -1)).round().clip(0, 255).astype(np.uint8)
        picture = mixed.reshape(-1, *lines.shape[1:]).swapaxes(0, axis)
    return ((picture.astype(np.float32) / 255 - encoder.mean) / encoder.deviation).astype(
        np.float32
    )


def resize_grid(
    grid: Float[np.ndarray, "H W D"], height: int, width: int
) -> Float[np.ndarray, "h w D"]:
    """PyTorch's bicubic interpolation, by which DINOv2 fits its positions to a smaller picture."""

    # Pillow's and JAX's "cubic" have a = −0.5, and JAX 0.7, which we support, has no
    # "cubic-pytorch".
    def mixing(old: int, new: int) -> Float[np.ndarray, "new old"]:
        centres, taps = (np.arange(new) + 0.5) * old / new - 0.5, np.arange(-2, old + 2)
        return _keys(taps - centres[:, None], a=-0.75) @ np.eye(old)[np.clip(taps, 0, old - 1)]

    down, across = mixing(grid.shape[0], height), mixing(grid.shape[1], width)
    return np.einsum("yh,hwd,xw->yxd", down, grid, across, optimize=True).astype(np.float32)


@functools.lru_cache(maxsize=64)
def _mixing(old: int, new: int, kept: int) -> tuple[slice, scipy.sparse.csr_array]:
    """The pixels behind the middle `kept` of `new`, and their weights."""
    centres = (np.arange(kept) + (new - kept) // 2 + 0.5) * old / new
    reach = max(old / new, 1)  # The kernel widens as the picture shrinks.
    first, stop = max(int(centres[0] - 2 * reach), 0), min(int(centres[-1] + 2 * reach) + 1, old)
    weights = _keys((np.arange(first, stop) + 0.5 - centres[:, None]) / reach, a=-0.5)
    weights /= weights.sum(axis=1, keepdims=True)
    return slice(first, stop), scipy.sparse.csr_array(weights, dtype=np.float32)


def _keys(distance: Float[np.ndarray, "..."], a: float) -> Float[np.ndarray, "..."]:
    """Keys' cubic kernel."""
    x = np.abs(distance)
    near, far = ((a + 2) * x - a - 3) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4)
    return np.select([x < 1, x < 2], [near, far])
