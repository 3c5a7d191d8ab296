"""Times as people write them in tables: seconds, perhaps with a decimal comma, or a clock's."""

import re
from collections.abc import Sequence

from owtal_jax.core.annotations import fields
from owtal_jax.core.errors import InputError

_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_TIMECODE = re.compile(r"\d+:\d\d:\d\d[:;]\d+")
_UNIT = re.compile(r"(?<=\d)\s*(s|secs?|seconds?)$", re.IGNORECASE)
_MILLISECONDS = re.compile(r"(\d+(?:\.\d+)?)\s*(?:ms|msec)", re.IGNORECASE)
_PLAIN = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read_times(places: Sequence[str], *columns: Sequence[str]) -> list[list[float | None]]:
    """Each column in seconds, with None for a blank."""
    bare = [
        ["" if fields.is_blank(cell) else _UNIT.sub("", cell) for cell in column]
        for column in columns
    ]
    return [
        [_time(cell, where) if cell else None for where, cell in zip(places, column, strict=True)]
        for column in with_decimal_points(places, *bare)
    ]


def read_counts(
    places: Sequence[str], rates: Sequence[float], *columns: Sequence[str]
) -> list[list[float | None]]:
    """Columns of frames or milliseconds in seconds, given how many of them each row has a second.

    A cell that shows its own unit, as a clock's time does, keeps it.
    """
    cells = [pair for column in columns for pair in zip(places, column, strict=True)]
    dotted = [(where, cell) for where, cell in cells if "." in cell and is_plain(cell)]
    if dotted and all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in dotted):
        raise _unclear_mark(*dotted[0])
    return [
        [
            round(count / rate, 6) if count and is_plain(cell) else count
            for count, cell, rate in zip(counts, column, rates, strict=True)
        ]
        for counts, column in zip(read_times(places, *columns), columns, strict=True)
    ]


def is_plain(cell: str) -> bool:
    """Whether the cell is a number that does not show its unit."""
    return bool(_PLAIN.fullmatch(cell))


def or_none(cell: str) -> float | None:
    """The time in a cell seen alone, if it holds one. A comma is taken to be decimal."""
    try:
        return _time(_UNIT.sub("", cell).replace(",", "."), "")
    except InputError:
        return None


def is_time(cell: str) -> bool:
    return or_none(cell) is not None


def with_decimal_points(places: Sequence[str], *columns: Sequence[str]) -> list[list[str]]:
    """The columns with decimal commas made points. A lone 1,234 is refused as unclear."""
    clear = [cell for column in columns for cell in column if not _MAYBE_THOUSANDS.fullmatch(cell)]
    uses_commas = any(map(_DECIMAL_COMMA.fullmatch, clear))
    uses_points = any("." in cell for cell in clear)
    unclear_mark = "." if uses_commas and not uses_points else ","
    for column in columns:
        for where, cell in zip(places, column, strict=True):
            if unclear_mark in cell and _MAYBE_THOUSANDS.fullmatch(cell):
                raise _unclear_mark(where, cell)
    return [
        [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in column]
        for column in columns
    ]


def _unclear_mark(where: str, cell: str) -> InputError:
    return InputError(
        f"{where}: {cell!r} may hold a decimal or a thousands mark. Write numbers as in 1234.5."
    )


def _time(cell: str, where: str) -> float:
    if milliseconds := _MILLISECONDS.fullmatch(cell):
        return round(fields.seconds(milliseconds[1], where) / 1000, 6)
    if clock := _CLOCK.fullmatch(cell):
        minutes = 60 * int(clock[1] or 0) + int(clock[2])
        return round(60 * minutes + float(clock[3].replace(",", ".")), 6)
    if _TIMECODE.fullmatch(cell):
        raise InputError(f"{where}: {cell!r} is a timecode, ending in frames. Give hh:mm:ss.mmm.")
    if ":" in cell:
        raise InputError(f"{where}: {cell[:40]!r} is not a time. Give seconds or hh:mm:ss.mmm.")
    return fields.seconds(cell, where)
