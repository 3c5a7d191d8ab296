"""A kernel ridge classifier on the memory bank, which is blended with the student.

The two err on different snippets, most of all where training videos are few.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.localization import kernel_ridge
from owtal_jax.localization.decoding.curves import Probabilities
from owtal_jax.localization.models.base import Arrays
from owtal_jax.localization.models.exemplar.bank import Bank, Rows

_MOST_ROWS = 3000  # Fitting takes their cube in time.
_SURELY_TWO = 1.5  # Probabilities that only split a vote add up to about 1.


class RidgeClassifier:
    """Has weights for those M rows of a bank that are `used`."""

    def __init__(
        self,
        bank: Bank,
        used: Int[np.ndarray, " M"],
        gain: Float[np.ndarray, " D"],
        weights: Float[np.ndarray, "M C"],
    ) -> None:
        self.arrays: Arrays = {"used": used, "gain": gain, "weights": weights}
        self._predict = kernel_ridge.KernelRidge(bank.rows[used], gain).predictor(weights)

    @classmethod
    def fit(
        cls,
        bank: Bank,
        shares: Float[np.ndarray, "N C"],
        among: Bool[np.ndarray, " N"],
        widths: Sequence[int],
    ) -> "RidgeClassifier":
        """`shares` says how much of each row of the bank shows each class."""
        used = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(among))[:_MOST_ROWS])
        gain = kernel_ridge.gain(bank.rows, widths)
        return cls(
            bank, used, gain, kernel_ridge.KernelRidge(bank.rows[used], gain).fit(shares[used])
        )

    def probabilities(self, rows: Rows) -> Probabilities:
        return np.clip(self._predict(rows), 0, 1)


def blend(network: Probabilities, ridge: Probabilities, weight: float) -> Probabilities:
    """Two actions at once may resemble nothing in the bank, so there the network decides."""
    two_best = np.sort(network, axis=1)[:, -2:].sum(axis=1, keepdims=True)
    is_single = np.interp(two_best, (1, _SURELY_TWO), (1, 0))
    return network + weight * is_single * (ridge - network)
