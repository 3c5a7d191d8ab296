"""The motion stream: how much moves, how, and where, whatever the light and the camera do."""

import numpy as np
from jaxtyping import Float, UInt8

from owtal_jax.core.encoders import motion
from owtal_jax.core.encoders.flow import Flow, Pictures, optical_flow, pool

SIDE = motion.SIDE
WIDTH = 98 + motion.WIDTH

Values = Float[np.ndarray, " N"]

_FLOW_SIDE = 32
_LEVELS = 0.05 * 2 ** np.arange(7, dtype=np.float32)
_PLACES = (np.indices((_FLOW_SIDE,) * 2, np.float32) * 2 + 1) / _FLOW_SIDE - 1


def describe(thumbnails: UInt8[np.ndarray, "K SIDE SIDE"]) -> Float[np.ndarray, " WIDTH"]:
    """Consecutive pictures as a summary of their optical flow, and then the first version's."""
    pictures = _evenly_lit(thumbnails if len(thumbnails) > 1 else thumbnails.repeat(2, axis=0))
    change = np.abs(np.diff(pictures, axis=0))
    flow = pool(optical_flow(pictures), _FLOW_SIDE)
    camera = np.median(flow.reshape(2, len(change), -1), axis=2)
    flow -= camera[..., None, None]
    parts = [
        _amount(np.hypot(*flow), change, np.abs(pictures[-1] - pictures[0])),
        _signed_root(camera.mean(axis=1)),
        np.sqrt(np.abs(camera).mean(axis=1)),
        _directions(flow),
        _mover(flow, pool(change.mean(axis=0), _FLOW_SIDE)),
        np.sqrt(pool(change.mean(axis=0), 4)).ravel(),
        _signed_root(pool(flow.mean(axis=1), 2)).ravel(),
        motion.describe(thumbnails),
    ]
    return np.concatenate(parts, dtype=np.float32)


def _evenly_lit(thumbnails: UInt8[np.ndarray, "K S S"]) -> Pictures:
    """The root evens out a sensor's noise, which grows with the brightness."""
    pictures = np.sqrt(thumbnails.astype(np.float32) + 4)
    pictures -= pictures.mean(axis=(1, 2), keepdims=True)
    return pictures / (pictures.std(axis=(1, 2), keepdims=True) + 0.2)


def _amount(speed: Pictures, change: Pictures, net: Float[np.ndarray, "S S"]) -> Values:
    """The shares of the picture above several levels, and how the change is spread in time."""
    measures = ((speed, _LEVELS), (change, _LEVELS[:-1]), (net, _LEVELS[:-1]))
    shares = [(values > level).mean() for values, levels in measures for level in levels]
    means = np.array([speed.mean(), change.mean(), net.mean()])
    steps = change.mean(axis=(1, 2))
    course = np.interp(np.linspace(0, 1, 4), np.linspace(0, 1, len(steps)), steps)
    lasting = net.mean() / (steps.sum() + 1e-3)
    return np.concatenate([np.sqrt(shares), np.log(means + 1e-3), [lasting], np.sqrt(course)])


def _directions(flow: Flow) -> Values:
    """Movement in eight directions, and each of the four axes' share of it."""
    along = np.maximum(np.tensordot(motion.DIRECTIONS, flow, 1), 0).mean(axis=(1, 2, 3))
    return np.concatenate([np.sqrt(along), (along[:4] + along[4:]) / (along.sum() + 1e-2)])


def _mover(flow: Flow, change: Float[np.ndarray, "S S"]) -> Values:
    """All that moves, as one body: first what holds in any direction, and then its place."""
    speed, drift = np.hypot(*flow).mean(axis=0), flow.mean(axis=1)
    weights = np.minimum(np.hypot(*flow), 2).mean(axis=0) * change + 1e-5
    weights /= weights.sum()

    def mean(field: Float[np.ndarray, "... S S"]) -> Float[np.ndarray, "..."]:
        return (field * weights).sum(axis=(-2, -1))

    centre, velocity, pace = mean(_PLACES), mean(drift), mean(speed) + 0.05
    offsets = _PLACES - centre[:, None, None]
    extent = mean(offsets[:, None] * offsets)
    variances, axes = np.linalg.eigh(extent)
    radii = np.sqrt(np.maximum(variances, 0) + 1e-4)
    strain = mean(drift[:, None] * offsets) / np.hypot(*radii)
    growth, outwards = np.trace(strain), mean((drift * _PLACES).sum(axis=0))
    jerk = mean(np.hypot(*np.diff(flow, axis=1)).sum(axis=0)) / max(flow.shape[1] - 1, 1)
    travel, turn = np.hypot(*velocity), abs(strain[0, 1] - strain[1, 0])
    shape = [*radii, radii[0] / radii[1], -mean(np.log(weights))]
    edge = [np.hypot(*centre), mean(np.abs(_PLACES).max(axis=0))]
    amounts = [pace, travel, turn, growth, outwards, *np.diag(axes.T @ strain @ axes)]
    shares = [travel, mean(np.hypot(*drift)), jerk, growth, outwards, *np.abs(velocity @ axes)]
    place = [*centre, *np.sqrt(np.diag(extent)), extent[0, 1] / radii.prod()]
    heading = [*_signed_root(np.append(velocity, np.diag(strain))), *velocity / pace]
    return np.concatenate(
        [shape, edge, _signed_root(np.array(amounts)), np.divide(shares, pace), place, heading]
    )


def _signed_root(values: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    return np.sign(values) * np.sqrt(np.abs(values))
