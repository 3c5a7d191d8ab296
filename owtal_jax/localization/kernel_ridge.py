"""Kernel ridge regression with a Gaussian (RBF) kernel, from features to class scores."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.inference import RowWise, padded
from owtal_jax.core.runtime.plan import bucket

# Chosen on the training videos of workout and hapt.
_GAMMA, _RIDGE = 0.5, 0.15


def gain(rows: Float[np.ndarray, "N D"], widths: Sequence[int]) -> Float[np.ndarray, " D"]:
    """Scales each channel, so that every stream that varies counts equally in a distance."""
    streams = np.split(rows, np.cumsum(widths)[:-1], axis=1)
    variances = [stream.var(axis=0, dtype=np.float32).sum() for stream in streams]
    gains = [(variance * len(widths)) ** -0.5 if variance > 1e-12 else 0 for variance in variances]
    return np.array(gains, np.float32).repeat(widths)


class KernelRidge:
    """A regression on these N training snippets, in its dual form, which a device computes."""

    def __init__(self, rows: Float[np.ndarray, "N D"], gain: Float[np.ndarray, " D"]) -> None:
        rows = (gain * rows).astype(np.float32)
        # Far from 0, the squares would lose their digits.
        self._gain, self._centre = gain, rows.mean(axis=0)
        self._rows = padded(rows - self._centre, bucket(len(rows)))

    def fit(self, targets: Float[np.ndarray, "N C"]) -> Float[np.ndarray, "N C"]:
        """The dual weights (K + λI)⁻¹ Y."""
        is_real = np.arange(len(self._rows)) < len(targets)
        solve = Devices.first().sharded(_solve, (self._rows, is_real))
        with jax.default_matmul_precision("highest"):
            return np.array(solve(self._padded(targets)))[: len(targets)]

    def predictor(
        self, weights: Float[np.ndarray, "N C"]
    ) -> Callable[[Float[np.ndarray, "T D"]], Float[np.ndarray, "T C"]]:
        predict = RowWise(_predict, (self._rows, self._padded(weights)))
        return lambda rows: predict((self._gain * rows - self._centre).astype(np.float32))

    def _padded(self, values: Float[np.ndarray, "N C"]) -> Float[np.ndarray, "M C"]:
        return padded(values.astype(np.float32), len(self._rows))


def _solve(
    training: tuple[Float[Array, "M D"], Bool[Array, " M"]], targets: Float[Array, "M C"]
) -> Float[Array, "M C"]:
    rows, is_real = training
    gram = _kernel(rows, rows) * is_real * is_real[:, None] + _RIDGE * jnp.eye(len(rows))
    return jax.scipy.linalg.solve(gram, targets, assume_a="pos")


def _predict(
    fitted: tuple[Float[Array, "M D"], Float[Array, "M C"]], columns: tuple[Float[Array, "T D"]]
) -> Float[Array, "T C"]:
    return _kernel(columns[0], fitted[0]) @ fitted[1]


def _kernel(one: Float[Array, "T D"], other: Float[Array, "M D"]) -> Float[Array, "T M"]:
    squares = jnp.square(one).sum(axis=1)[:, None] + jnp.square(other).sum(axis=1)
    return jnp.exp(-_GAMMA * jnp.maximum(squares - 2 * one @ other.T, 0))
