"""Two views of a video: each snippet's content, and how fast that changes."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from owtal_jax.core.layers.masked import masked_mean

_SCENE_RADIUS = 64
_SCENE_REMOVED = 0.75  # Not all, or the middle of a long, steady moment would be blank.
_GAPS = (1, 2, 4)
_EPSILON = 0.01


def shifted(x: Shaped[Array, "B T ..."], by: int) -> Shaped[Array, "B T ..."]:
    """out[t] = x[t + by], with zeros beyond the ends."""
    padded = jnp.pad(x, [(0, 0), (max(-by, 0), max(by, 0))] + [(0, 0)] * (x.ndim - 2))
    return padded[:, by:] if by >= 0 else padded[:, : x.shape[1]]


def local_mean(x: Float[Array, "B T D"], valid: Bool[Array, "B T"]) -> Float[Array, "B T D"]:
    """The moving average of the valid snippets, which in a short video spans them all."""
    length = x.shape[1]
    if isinstance(length, int) and length <= _SCENE_RADIUS + 1:
        return jnp.broadcast_to(masked_mean(x, valid)[:, None], x.shape)

    def nearby(values: Array) -> Array:
        padded = jnp.pad(values, ((0, 0), (_SCENE_RADIUS + 1, _SCENE_RADIUS), (0, 0)))
        totals = jnp.cumsum(padded, axis=1, dtype=jnp.float32)
        return totals[:, 2 * _SCENE_RADIUS + 1 :] - totals[:, :length]

    mask = valid[..., None]
    return nearby(jnp.where(mask, x, 0)) / jnp.maximum(nearby(mask), 1)


def content_and_change(
    features: Float[Array, "B T F"], valid: Bool[Array, "B T"]
) -> tuple[Float[Array, "B T F"], Float[Array, "B T 7"]]:
    """The snippets less most of the local mean, and log distances to it and to neighbours.

    Distances say where something begins without saying what, so they carry over to new scenes.
    """
    x = jnp.where(valid[..., None], features, 0).astype(jnp.float32)
    scene = local_mean(x, valid)

    def log_distance(other: Array) -> Array:
        return jnp.log(jnp.square(x - other).mean(axis=-1, keepdims=True) + _EPSILON)

    change = [log_distance(scene) / 2]
    for gap in _GAPS:
        distance, paired = log_distance(shifted(x, gap)), valid & shifted(valid, gap)
        ahead = jnp.where(paired[..., None], distance - local_mean(distance, paired), 0)
        change += [ahead, shifted(ahead, -gap)]
    content = x - _SCENE_REMOVED * scene
    return content.astype(features.dtype), jnp.concatenate(change, -1).astype(features.dtype)
