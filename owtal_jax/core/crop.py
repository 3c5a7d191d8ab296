"""A part of the frame: its left, top, right and bottom, as shares of what a player shows."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

from owtal_jax.core.errors import InputError

Crop = tuple[float, ...]  # Empty for the whole frame.


def checked(sides: Sequence[float], setting: str) -> Crop:
    """Equal parts give equal tuples, so that they can be compared and be part of a key."""
    if sides and not (
        len(sides) == 4 and 0 <= sides[0] < sides[2] <= 1 and 0 <= sides[1] < sides[3] <= 1
    ):
        raise InputError(
            f"{setting} is {text(sides)}. Give left,top,right,bottom as shares of the frame from 0 "
            "to 1, with left below right and top below bottom, such as 0,0,0.5,1 for the left half."
        )
    return () if tuple(sides) == (0, 0, 1, 1) else tuple(abs(float(side)) for side in sides)


def text(sides: Sequence[float]) -> str:
    """As a setting spells it."""
    return ",".join(repr(float(side)).removesuffix(".0") for side in sides)


def apply(crop: Crop, pixels: UInt8[np.ndarray, "H W ..."]) -> UInt8[np.ndarray, "h w ..."]:
    """To the nearest pixel, and at least one."""

    def span(low: float, high: float, size: int) -> slice:
        start = min(round(low * size), size - 1)
        return slice(start, max(round(high * size), start + 1))

    left, top, right, bottom = crop or (0, 0, 1, 1)
    return pixels[span(top, bottom, pixels.shape[0]), span(left, right, pixels.shape[1])]
