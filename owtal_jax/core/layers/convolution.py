"""Temporal convolution: the plain product, and one with fewer multiplications for CPUs.

The second is Toom-Cook's method. It cuts time into tiles, evaluates each tile and the kernel as
polynomials at a few points, multiplies there, and interpolates. Width 3 then takes 1.33 matrix
products a row (Winograd's F(6, 3)), and width 15 takes 2.75 (a Fourier transform).
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, DTypeLike, Float

_LEAST_CHANNELS = 256  # With fewer, the transforms cost about what they save.
_LONGEST_FUSED_SUM = 8  # A longer one is faster as a matrix product.

# With ∞. The result's rounding error is 4.5 times the plain product's; other points give more.
_WINOGRAD_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)


def convolve(x: Float[Array, "B T D"], kernel: Float[Array, "W D E"]) -> Float[Array, "B T E"]:
    """out[t] = Σ_w x[t + w − W // 2] @ kernel[w] for an odd W, in the type of x."""
    is_sized = isinstance(x.size, int)  # An export leaves the length open.
    if is_sized and min(kernel.shape[1:]) >= _LEAST_CHANNELS:
        return jax.lax.platform_dependent(x, kernel, cpu=tiled, default=plain)
    return plain(x, kernel)


def plain(x: Float[Array, "B T D"], kernel: Float[Array, "W D E"]) -> Float[Array, "B T E"]:
    width, rows, kernel = len(kernel), x.shape[1], kernel.astype(x.dtype)
    if width > 3:
        return jax.lax.conv_general_dilated(
            x, kernel, (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")
        )
    padded = jnp.pad(x, ((0, 0), (width // 2, width // 2), (0, 0)))
    taps = jnp.concatenate([padded[:, w : w + rows] for w in range(width)], axis=-1)
    product = taps.reshape(-1, taps.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return product.reshape(*x.shape[:2], -1)


def tiled(x: Float[Array, "B T D"], kernel: Float[Array, "W D E"]) -> Float[Array, "B T E"]:
    (videos, rows, channels), width = x.shape, len(kernel)
    transforms = tile_transforms(width)
    tile = transforms.outputs.shape[1]
    tiles = -(-rows // tile)
    after = (tiles + 1) * tile - rows - width // 2
    # Each row is read several times. The barrier keeps XLA from computing it as often.
    padded = jnp.pad(jax.lax.optimization_barrier(x), ((0, 0), (width // 2, after), (0, 0)))
    blocks = jnp.moveaxis(padded.reshape(videos, tiles + 1, tile, channels), 2, 0)
    windows = jnp.concatenate([blocks[:, :, :-1], blocks[: width - 1, :, 1:]])
    products = jnp.einsum(
        "pbnd,pde->pbne",
        _combine(transforms.inputs, windows, x.dtype),
        _combine(transforms.kernel, kernel, x.dtype),
    )
    outputs = jnp.moveaxis(_combine(transforms.outputs.T, products, x.dtype), 0, 2)
    return outputs.reshape(videos, tiles * tile, -1)[:, :rows]


def _combine(
    matrix: Float[np.ndarray, "P Q"], parts: Float[Array, "Q ..."], dtype: DTypeLike
) -> Float[Array, "P ..."]:
    """matrix @ parts, summed in float32. JAX's own gradient would move the short axis last."""

    def apply(matrix: np.ndarray, parts: Array, dtype: DTypeLike) -> Array:
        if max(matrix.shape) > _LONGEST_FUSED_SUM:
            total = jnp.tensordot(matrix, parts, 1)
        else:
            columns = matrix.T.reshape(*matrix.T.shape, *[1] * (parts.ndim - 1))
            total = functools.reduce(jnp.add, map(jnp.multiply, columns, parts))
        return jax.lax.optimization_barrier(total.astype(dtype))

    parts_dtype = parts.dtype
    combine = jax.custom_vjp(lambda parts: apply(matrix, parts, dtype))
    combine.defvjp(
        lambda parts: (apply(matrix, parts, dtype), None),
        lambda _, gradient: (apply(matrix.T, gradient, parts_dtype),),
    )
    return combine(parts)


class Transforms(NamedTuple):
    """For one tile, out = outputs.T @ ((inputs @ window) × (kernel @ taps)), in P products."""

    inputs: Float[np.ndarray, "P tile+W-1"]
    kernel: Float[np.ndarray, "P W"]
    outputs: Float[np.ndarray, "P tile"]


@functools.cache
def tile_transforms(width: int) -> Transforms:
    tile = 6 if width == 3 else max(16, width - 1)
    window = tile + width - 1

    def evaluation(terms: int) -> Float[np.ndarray, "P terms"]:
        if width == 3:
            return np.vstack([np.vander(_WINOGRAD_POINTS, terms, True), np.eye(terms)[-1]])
        # Real points would be ill-conditioned, so these are roots of unity. A complex product
        # takes three real ones, of the factors' projections on three evenly spread directions.
        roots = np.exp(2j * np.pi * np.arange(1, window // 2) / window)
        turned = [np.vander(roots, terms, True) * np.exp(1j * np.pi * k / 3) for k in range(3)]
        return np.vstack([np.vander([1, -1], terms, True), *turned]).real

    kernel, outputs = evaluation(width), evaluation(tile)
    # Output o must get tap w times row o + w of the window, and nothing else.
    wanted = np.eye(window)[np.add.outer(np.arange(tile), np.arange(width)).ravel()]
    pairs = np.einsum("po,pw->owp", outputs, kernel).reshape(tile * width, -1)
    inputs = np.linalg.lstsq(pairs, wanted)[0].round(12)
    return Transforms(*(matrix.astype(np.float32) for matrix in (inputs, kernel, outputs)))
