"""Extractor version 1's motion: where a picture changes, and which way its edges move."""

from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

SIDE = 64
WIDTH = 144

_CHANGE_GRID = 8
_ANGLES = np.arange(8) * np.pi / 4  # Clockwise from the right, as rows count downwards.
DIRECTIONS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], axis=1).astype(np.float32)


def describe(
    thumbnails: UInt8[np.ndarray, "K SIDE SIDE"], xp: Any = np
) -> Float[np.ndarray, " WIDTH"]:
    """Two or more pictures as 64 cells of change, and 40 directions for each of two speeds.

    Args:
        xp: NumPy, in whose rounding version 1 is defined, or JAX's.
    """
    pictures = thumbnails.astype(np.float32) / 255
    change = _pool(abs(changes(pictures, xp)).mean(axis=0), _CHANGE_GRID)
    slow, fast = _directions(pictures, xp), _directions(_pool(pictures, SIDE // 4), xp)
    # The root keeps a cut or a flash from dwarfing ordinary movement.
    return xp.sqrt(xp.concatenate([change.ravel(), slow, fast]))


def changes(pictures: Float[Any, "K S S"], xp: Any) -> Float[Any, "K-1 S S"]:
    """Exactly 0 where nothing changes, which a compiler's fused multiply-add would not give."""
    return xp.where(pictures[1:] == pictures[:-1], 0, pictures[1:] - pictures[:-1])


def _directions(pictures: Float[np.ndarray, "K S S"], xp: Any) -> Float[np.ndarray, " 40"]:
    """Movement in eight directions: in the whole picture, and then in each quarter."""
    slope = xp.stack(xp.gradient((pictures[1:] + pictures[:-1]) / 2, axis=(1, 2)))
    # An edge that moves along v changes the brightness by −v · slope.
    flow = -changes(pictures, xp) * slope
    along = xp.maximum(xp.einsum("da,akyx->dkyx", DIRECTIONS, flow), 0).mean(axis=1)
    quarters = _pool(along, 2).reshape(len(DIRECTIONS), 4)
    return xp.concatenate([quarters.mean(axis=1), quarters.T.ravel()])


def _pool(pictures: Float[np.ndarray, "... S S"], cells: int) -> Float[np.ndarray, "... C C"]:
    size = pictures.shape[-1] // cells
    return pictures.reshape(*pictures.shape[:-2], cells, size, cells, size).mean(axis=(-3, -1))
