"""The memory bank: labelled training snippets, and how near others lie to them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.core.runtime.inference import RowWise
from owtal_jax.localization.models.exemplar import neighbours
from owtal_jax.localization.models.exemplar.neighbours import TINY, Stream

NOTHING = -1  # As a group or a label, it matches no row of a bank.

_MOST_OF_A_CLASS, _FEWEST_OF_A_CLASS = 300, 20
_ACTION_ROWS, _BACKGROUND_ROWS = 4500, 1500

Rows = Float[np.ndarray, "T D"]
Distances = Float[np.ndarray, "T 3 V"]


class Bank(NamedTuple):
    """Rows as the network gets them. The label after the last class is background.

    Attributes:
        radius: In each view, the log distance from a row to those of other videos.
    """

    rows: Float[np.ndarray, "N D"]
    label: Int[np.ndarray, " N"]
    group: Int[np.ndarray, " N"]
    radius: Float[np.ndarray, "N V"]


def sample(label: Int[np.ndarray, " T"], classes: int) -> Bool[np.ndarray, " T"]:
    """Which rows to keep: equally many of each class, and more of background, which varies more."""
    rng, kept = np.random.default_rng(0), np.zeros(len(label), bool)
    each = np.clip(_ACTION_ROWS // classes, _FEWEST_OF_A_CLASS, _MOST_OF_A_CLASS)
    for one, most in enumerate([*[each] * classes, _BACKGROUND_ROWS]):
        kept[rng.permutation(np.flatnonzero(label == one))[:most]] = True
    return kept


class Index:
    """A bank, searched in V views: each stream as it is, and its direction alone."""

    def __init__(self, bank: Bank, widths: Sequence[int], classes: int) -> None:
        self.bank, self.background, self._widths = bank, classes, widths
        self._streams = self._split(bank.rows)
        self._members = (bank.label == np.arange(classes + 1)[:, None]).astype(np.float32)
        self._totals = [self._members @ stream.directions for stream in self._streams]

    @classmethod
    def of(
        cls,
        rows: Rows,
        label: Int[np.ndarray, " T"],
        group: Int[np.ndarray, " T"],
        video: Int[np.ndarray, " T"],
        widths: Sequence[int],
        classes: int,
    ) -> "Index":
        bank = Bank(rows, label, video, np.zeros((len(rows), 2 * len(widths)), np.float32))
        radius = cls(bank, widths, classes).distances(rows, video)[:, 0]
        return cls(bank._replace(group=group, radius=radius), widths, classes)

    def distances(
        self,
        rows: Rows,
        group: Int[np.ndarray, " T"] | int = NOTHING,
        without: Int[np.ndarray, " T"] | int = NOTHING,
    ) -> Distances:
        """Log distances to the nearest rows, the same less their radius, and those to background.

        Args:
            group: A row is never compared with its own group.
            without: A class to leave out, so that its rows stand in for an unknown one.
        """
        hidden = (np.full(len(rows), which, np.int32) for which in (group, without))
        return self._search(self._split(rows), *hidden)

    @functools.cached_property
    def _search(self) -> RowWise:
        bank = self.bank
        every = neighbours.Candidates(self._streams, bank.label, bank.group, bank.radius)
        is_idle = bank.label == self.background
        return RowWise(neighbours.distances, (every.among(~is_idle), every.among(is_idle)))

    def likeness(
        self,
        rows: Rows,
        group: Int[np.ndarray, " T"] | int = NOTHING,
        without: Int[np.ndarray, " T"] | int = NOTHING,
    ) -> Float[np.ndarray, "T 3 S"]:
        """In each stream, cosines to prototypes: the nearest class's, their mean, and background's.

        A prototype averages over scenes, so a new scene misleads it less than it does a neighbour.
        """
        groups = np.broadcast_to(group, len(rows))
        is_shown = np.arange(self.background) != np.broadcast_to(without, len(rows))[:, None]
        members, by_stream = self._members, []
        for (own, _), (banked, _), totals in zip(
            self._split(rows), self._streams, self._totals, strict=True
        ):
            cosines = np.zeros((len(rows), len(members)))
            for one in np.unique(groups):
                sums = totals - members[:, (hidden := self.bank.group == one)] @ banked[hidden]
                lengths = np.linalg.norm(sums, axis=1) + TINY
                cosines[groups == one] = own[groups == one] @ sums.T / lengths
            classes = cosines[:, :-1] * is_shown
            mean = classes.sum(axis=1) / np.maximum(is_shown.sum(axis=1), 1)
            by_stream.append([classes.max(axis=1), mean, cosines[:, -1]])
        return np.transpose(by_stream)

    def _split(self, rows: Rows) -> list[Stream]:
        streams = np.split(rows.astype(np.float32), np.cumsum(self._widths)[:-1], axis=1)
        lengths = [np.linalg.norm(stream, axis=1) + TINY for stream in streams]
        return [
            Stream(stream / length[:, None], length / width**0.5)
            for stream, length, width in zip(streams, lengths, self._widths, strict=True)
        ]
