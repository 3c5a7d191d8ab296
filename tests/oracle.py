"""Replays the oracles' weights, and compares gradients as they store them."""

import json
import zlib
from unittest import mock

import jax
import numpy as np

from owtal_jax.core.layers import convolution


def replay(name, shape, centre=0.0, bound=1.0):
    rng = np.random.RandomState(zlib.crc32(name.encode()))
    return rng.uniform(centre - bound, centre + bound, shape).astype(np.float32)


def weights(reference, network):
    table = json.loads((reference / "oracle/weights.json").read_text())[network]
    arrays = {
        row["name"]: replay(row["name"], row["shape"], row["centre"], row["bound"]) for row in table
    }
    for row in table:
        np.testing.assert_allclose(arrays[row["name"]].sum(dtype=np.float64), row["sum"], atol=1e-6)
    return arrays


def bank(reference):
    return np.load(reference / "oracle/features.npz")["bank"].astype(np.float32)


def gradients(loss, *arguments):
    """Of a loss with an auxiliary result. Tiled convolutions differentiate at plain ones' values.

    One input to a ReLU in CO2-Net's pack is 3e-7, which is within the tiles' rounding. On some
    CPUs they put it below zero, and the slope on that side moves a gradient by 0.55%.
    """
    tiled = convolution.tiled

    def with_plain_value(x, kernel):
        y = tiled(x, kernel)
        return y + jax.lax.stop_gradient(convolution.plain(x, kernel) - y)

    with mock.patch.object(convolution, "tiled", with_plain_value):
        return jax.grad(loss, has_aux=True)(*arguments)[0]


def assert_gradients(gradients, names, norms, probes):
    for name, norm, probe in zip(names, norms, probes, strict=True):
        gradient = np.asarray(gradients[name], np.float64)
        tolerance = 1e-3 * max(norm, 0.01)
        assert abs(np.linalg.norm(gradient) - norm) <= tolerance, name
        assert (
            abs((gradient * replay(f"{name}.probe", gradient.shape)).sum() - probe) <= tolerance
        ), name
