"""The motion stream: how much moves, how, and where, whatever the light and the camera do."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from owtal_jax.core.encoders import motion
from owtal_jax.core.encoders.flow import Flow, Pictures, optical_flow, pool

Values = Float[Array, " N"]
Weights = Float[Array, " K"]  # Of each step in a mean over time. Those that only pad have 0.

_FLOW_SIDE = 32
_LEVELS = 0.05 * 2 ** np.arange(7, dtype=np.float32)
_PLACES = (np.indices((_FLOW_SIDE,) * 2, np.float32) * 2 + 1) / _FLOW_SIDE - 1


def describe_snippets(
    _: None, snippets: tuple[UInt8[Array, "B K S S"], Int[Array, " B"]]
) -> Float[Array, "B M"]:
    """`describe`, as `RowWise` calls it."""
    return jax.vmap(describe)(*snippets)


def describe(thumbnails: UInt8[Array, "K S S"], steps: Int[Array, ""]) -> Values:
    """Consecutive pictures as a summary of their optical flow, and then the first version's.

    Args:
        steps: From the first picture to the last real one, which is repeated after that.
    """
    pictures, steps = _evenly_lit(thumbnails), jnp.maximum(steps, 1)
    weights = (jnp.arange(len(pictures) - 1) < steps) / steps
    change = abs(motion.changes(pictures, jnp))
    flow = pool(optical_flow(pictures), _FLOW_SIDE)
    camera = jnp.median(flow.reshape(2, len(change), -1), axis=2)
    flow -= camera[..., None, None]
    mean_change = _over_time(change, weights)
    parts = [
        _amount(jnp.hypot(*flow), change, abs(pictures[-1] - pictures[0]), weights),
        _signed_root(camera @ weights),
        jnp.sqrt(abs(camera) @ weights),
        _directions(flow, weights),
        _mover(flow, pool(mean_change, _FLOW_SIDE), weights),
        jnp.sqrt(pool(mean_change, 4)).ravel(),
        _signed_root(pool(_over_time(flow, weights), 2)).ravel(),
        motion.describe(thumbnails, jnp) * jnp.sqrt(len(weights) / steps),  # type: ignore[arg-type]
    ]
    return jnp.concatenate(parts)


def _over_time(fields: Float[Array, "... K S S"], weights: Weights) -> Float[Array, "... S S"]:
    return (fields * weights[:, None, None]).sum(axis=-3)


def _evenly_lit(thumbnails: UInt8[Array, "K S S"]) -> Pictures:
    """The root evens out a sensor's noise, which grows with the brightness."""
    pictures = jnp.sqrt(thumbnails.astype(np.float32) + 4)
    pictures -= pictures.mean(axis=(1, 2), keepdims=True)
    return pictures / (pictures.std(axis=(1, 2), keepdims=True) + 0.2)


def _amount(
    speed: Pictures, change: Pictures, net: Float[Array, "S S"], weights: Weights
) -> Values:
    """The shares of the picture above several levels, and how the change is spread in time."""

    def above(values: Float[Array, "... S S"], levels: np.ndarray) -> Float[Array, "L ..."]:
        return (values[None] > levels.reshape(-1, *[1] * values.ndim)).mean(axis=(-2, -1))

    shares = above(speed, _LEVELS) @ weights, above(change, _LEVELS[:-1]) @ weights
    by_step, last = change.mean(axis=(1, 2)), jnp.count_nonzero(weights) - 1
    means = jnp.stack([speed.mean(axis=(1, 2)) @ weights, by_step @ weights, net.mean()])
    course = jnp.interp(np.linspace(0, 1, 4) * last, np.arange(len(by_step)), by_step)
    lasting = net.mean() / (by_step.sum() + 1e-3)
    roots = jnp.sqrt(jnp.concatenate([*shares, above(net, _LEVELS[:-1])]))
    return jnp.concatenate([roots, jnp.log(means + 1e-3), lasting[None], jnp.sqrt(abs(course))])


def _directions(flow: Flow, weights: Weights) -> Values:
    """Movement in eight directions, and each of the four axes' share of it."""
    along = jnp.maximum(jnp.tensordot(motion.DIRECTIONS, flow, 1), 0).mean(axis=(2, 3)) @ weights
    return jnp.concatenate([jnp.sqrt(along), (along[:4] + along[4:]) / (along.sum() + 1e-2)])


def _mover(flow: Flow, change: Float[Array, "S S"], weights: Weights) -> Values:
    """All that moves, as one body: first what holds in any direction, and then its place."""
    speed, drift = _over_time(jnp.hypot(*flow), weights), _over_time(flow, weights)
    mass = _over_time(jnp.minimum(jnp.hypot(*flow), 2), weights) * change + 1e-5
    mass /= mass.sum()

    def mean(field: Float[Array | np.ndarray, "... S S"]) -> Float[Array, "..."]:
        return (mass * field).sum(axis=(-2, -1))

    centre, velocity, pace = mean(_PLACES), mean(drift), mean(speed) + 0.05
    offsets = jnp.asarray(_PLACES) - centre[:, None, None]
    extent = mean(offsets[:, None] * offsets)
    variances, axes = jnp.linalg.eigh(extent)
    radii = jnp.sqrt(jnp.maximum(variances, 0) + 1e-4)
    strain = mean(drift[:, None] * offsets) / jnp.hypot(*radii)
    growth, outwards = jnp.trace(strain), mean((drift * _PLACES).sum(axis=0))
    is_real = weights[1:] > 0
    jerk = mean(jnp.hypot(*jnp.diff(flow, axis=1))) @ is_real / jnp.maximum(is_real.sum(), 1)
    travel, turn = jnp.hypot(*velocity), abs(strain[0, 1] - strain[1, 0])
    shape = [radii, radii[0] / radii[1], -mean(jnp.log(mass))]
    edge = [jnp.hypot(*centre), mean(np.abs(_PLACES).max(axis=0))]
    amounts = jnp.hstack([pace, travel, turn, growth, outwards, jnp.diag(axes.T @ strain @ axes)])
    shares = [travel, mean(jnp.hypot(*drift)), jerk, growth, outwards, abs(velocity @ axes)]
    place = [centre, jnp.sqrt(jnp.diag(extent)), extent[0, 1] / radii.prod()]
    heading = [_signed_root(jnp.append(velocity, jnp.diag(strain))), velocity / pace]
    return jnp.hstack(
        [*shape, *edge, _signed_root(amounts), jnp.hstack(shares) / pace, *place, *heading]
    )


def _signed_root(values: Float[Array, "..."]) -> Float[Array, "..."]:
    return jnp.sign(values) * jnp.sqrt(abs(values))
