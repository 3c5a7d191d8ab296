"""Kernel ridge regression with a Gaussian (RBF) kernel, from features to class scores."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import linalg

# Chosen on the training videos of workout and hapt.
_GAMMA, _RIDGE = 0.5, 0.15
_ROWS_AT_ONCE = 2048


def gain(rows: Float[np.ndarray, "N D"], widths: Sequence[int]) -> Float[np.ndarray, " D"]:
    """Scales each channel, so that every stream that varies counts equally in a distance."""
    streams = np.split(rows, np.cumsum(widths)[:-1], axis=1)
    variances = [stream.var(axis=0, dtype=np.float32).sum() for stream in streams]
    gains = [(variance * len(widths)) ** -0.5 if variance > 1e-12 else 0 for variance in variances]
    return np.array(gains, np.float32).repeat(widths)


class KernelRidge:
    """A regression on these N training snippets, in its dual form."""

    def __init__(self, rows: Float[np.ndarray, "N D"], gain: Float[np.ndarray, " D"]) -> None:
        rows = gain * rows
        # Far from 0, the squares would lose their digits.
        self._gain, self._centre = gain, rows.mean(axis=0)
        self._rows = rows - self._centre
        self._squares = np.square(self._rows).sum(axis=1)

    def fit(self, targets: Float[np.ndarray, "N C"]) -> Float[np.ndarray, "N C"]:
        """The dual weights (K + λI)⁻¹ Y."""
        gram = self._kernel(self._rows) + _RIDGE * np.eye(len(targets), dtype=np.float32)
        return linalg.solve(gram, targets, assume_a="pos")

    def predict(
        self, rows: Float[np.ndarray, "T D"], weights: Float[np.ndarray, "N C"]
    ) -> Float[np.ndarray, "T C"]:
        parts = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        centred = (self._gain * part - self._centre for part in parts)
        return np.concatenate([self._kernel(part) @ weights for part in centred])

    def _kernel(self, centred: Float[np.ndarray, "T D"]) -> Float[np.ndarray, "T N"]:
        squares = np.square(centred).sum(axis=1)[:, None] + self._squares
        return np.exp(-_GAMMA * np.maximum(squares - 2 * centred @ self._rows.T, 0))
