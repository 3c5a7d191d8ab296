"""Optical flow between small pictures: Lucas and Kanade's least squares, from coarse to fine."""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import ndimage

Pictures = Float[Array, "K S S"]
Flow = Float[Array, "2 K S S"]  # Downwards and then rightwards, in pixels.

_LEVELS = 3
_RIDGE = 1e-3
_TRUST_IN_COARSER = 0.7  # Where a picture is flat, this much of the coarser level's flow stays.


def optical_flow(pictures: Pictures) -> Flow:
    """From each picture to the next. Their values should have a deviation of about 1."""
    sides = [pictures.shape[-1] >> level for level in reversed(range(_LEVELS))]
    flow = jnp.zeros((2, len(pictures) - 1, sides[0] // 2, sides[0] // 2), np.float32)
    for side in sides:
        small = pool(pictures, side)
        flow = _blur(2 * flow.repeat(2, axis=2).repeat(2, axis=3), 1.0)
        before, after = small[:-1], _warp(small[1:], flow)
        dy, dx = jnp.gradient((before + after) / 2, axis=(1, 2))
        dt = after - before - dy * flow[0] - dx * flow[1]
        yy, xx, xy, yt, xt = _blur(jnp.stack([dy * dy, dx * dx, dx * dy, dy * dt, dx * dt]), 1.5)
        yy, xx = yy + _RIDGE, xx + _RIDGE
        yt, xt = jnp.stack([yt, xt]) - _TRUST_IN_COARSER * _RIDGE * flow
        flow = jnp.stack([xy * xt - xx * yt, xy * yt - yy * xt]) / (yy * xx - xy * xy)
    return flow


def pool(pictures: Float[Array, "... S S"], cells: int) -> Float[Array, "... C C"]:
    """The mean of each cell of a grid. At this size, two products beat a strided sum."""
    size = pictures.shape[-1] // cells
    mean = np.repeat(np.eye(cells, dtype=np.float32), size, axis=1) / np.float32(size)
    return jnp.matmul(mean, pictures) @ mean.T


def _blur(pictures: Float[Array, "... S S"], sigma: float) -> Float[Array, "... S S"]:
    matrix = _blurring(pictures.shape[-1], sigma)
    return jnp.matmul(matrix, pictures) @ matrix.T


@functools.cache
def _blurring(side: int, sigma: float) -> Float[np.ndarray, "S S"]:
    return ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), sigma, axis=0, mode="nearest")


def _warp(pictures: Pictures, flow: Flow) -> Pictures:
    """What each pixel's flow points at, interpolated."""
    count, side, _ = pictures.shape
    at = jnp.clip(np.indices((side, side), np.float32)[:, None] + flow, 0, side - 1.001)
    low = at.astype(np.int32)
    down, right = at - low.astype(np.float32)
    index = (np.arange(count)[:, None, None] * side + low[0]) * side + low[1]
    a, b, c, d = (pictures.take(index + step, mode="clip") for step in (0, 1, side, side + 1))
    top = a + right * (b - a)
    return top + down * (c + right * (d - c) - top)
