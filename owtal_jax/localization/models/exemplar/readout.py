"""A second opinion on each row's classes, from the rows of the bank that it resembles.

The network and the bank err on different rows, most of all where training videos are few.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.localization.models.base import Arrays
from owtal_jax.localization.models.exemplar import kernel
from owtal_jax.localization.models.exemplar.bank import Bank, Rows
from owtal_jax.localization.models.exemplar.decoding import Chances

_MOST_ROWS = 3000  # Fitting takes their cube in time.
_SURELY_TWO = 1.5  # Chances that only split a vote add up to about 1.


class Readout:
    """Has weights for those M rows of a bank that are `used`."""

    def __init__(
        self,
        bank: Bank,
        used: Int[np.ndarray, " M"],
        gain: Float[np.ndarray, " D"],
        weights: Float[np.ndarray, "M C"],
    ) -> None:
        self.arrays: Arrays = {"used": used, "gain": gain, "weights": weights}
        self._kernel = kernel.Kernel(bank.rows[used], gain)

    @classmethod
    def fit(
        cls,
        bank: Bank,
        shares: Float[np.ndarray, "N C"],
        among: Bool[np.ndarray, " N"],
        widths: Sequence[int],
    ) -> "Readout":
        """`shares` says how much of each row of the bank shows each class."""
        used = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(among))[:_MOST_ROWS])
        gain = kernel.gain(bank.rows, widths)
        return cls(bank, used, gain, kernel.Kernel(bank.rows[used], gain).fit(shares[used]))

    def chances(self, rows: Rows) -> Chances:
        return np.clip(self._kernel.predict(rows, self.arrays["weights"]), 0, 1)


def mixed(network: Chances, opinion: Chances, say: float) -> Chances:
    """Two actions at once may resemble no row of the bank, so there the network decides."""
    two_best = np.sort(network, axis=1)[:, -2:].sum(axis=1, keepdims=True)
    is_single = np.interp(two_best, (1, _SURELY_TWO), (1, 0))
    return network + say * is_single * (opinion - network)
