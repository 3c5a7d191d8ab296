"""The columns that tables of labels and of queries share: video, times, subset and so on."""

import dataclasses
import logging
import math
import re
from collections.abc import Sequence

from owtal_jax.core.annotations import fields, groups, tables, times
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.annotations.records import Interval
from owtal_jax.core.errors import InputError

START = tables.in_seconds("start", "start time", "begin", "begin time", "time start", "t start")
START += tables.in_seconds("onset", "from")
END = tables.in_seconds("end", "end time", "stop", "stop time", "time end", "t end", "finish")
END += tables.in_seconds("offset", "to")
TIME = tables.in_seconds("time", "timestamp", "time point", "point time", "event time", "point")
TIME += tables.in_seconds("moment", "instant", "at", "t")
SUBSET = ("subset", "split", "set", "partition")

_OTHER_UNIT = re.compile(
    r"(start|begin|onset)(time)?(frames?|ms|msec|milliseconds|min|minutes)|frame(start|begin)"
)

_log = logging.getLogger(__name__)


def read_entries(table: tables.Table, group_by: str | None) -> list[Entry]:
    """An entry for each row, with no labels yet."""
    _check_time_columns(table)
    has_times = table.position(START) is not None and table.position(END) is not None
    columns = (START if has_times else (), END if has_times else (), tables.DURATION)
    starts, ends, lengths = times.read_times(table.places, *map(table.column, columns))
    bounds = [_bounds(*row) for row in zip(table.places, starts, ends, strict=True)]
    if _measure_the_segments(lengths, bounds):
        _log.info("%s: the durations are the segments', not the videos'.", table.where)
        lengths = [None] * len(lengths)
    videos, subsets = table.column(tables.VIDEO), table.column(SUBSET)
    named = table.column(groups.headings(group_by))
    return [
        Entry(
            where,
            _video(video, where),
            bounds=span,
            subset=None if fields.is_blank(subset) else fields.subset(subset, where),
            duration_s=fields.duration(length, where),
            group=groups.in_cell(group, where),
        )
        for where, video, span, subset, length, group in zip(
            table.places, videos, bounds, subsets, lengths, named, strict=True
        )
    ]


def with_points(table: tables.Table, rows: Sequence[Entry]) -> list[Entry]:
    """The entries with their `time`. A column that mostly holds something else is left alone."""
    cells = ["" if fields.is_blank(cell) else cell for cell in table.column(TIME)]
    if both := [row for row, cell in zip(rows, cells, strict=True) if cell and row.bounds]:
        _log.warning(
            "A row with a start and an end is a segment, so its time is not used. There are %d, "
            "and the first is %s.",
            *(len(both), both[0].where),
        )
    cells = ["" if row.bounds else cell for row, cell in zip(rows, cells, strict=True)]
    try:
        (points,) = times.read_times(table.places, cells)
    except InputError as error:
        filled = list(filter(None, cells))
        if 2 * sum(map(_is_time, filled)) >= len(filled):
            raise
        _log.warning("The column of times is not read, and its labels are tags. %s", error)
        return list(rows)
    return [dataclasses.replace(row, time_s=time) for row, time in zip(rows, points, strict=True)]


def _is_time(cell: str) -> bool:
    try:
        times.read_times([""], [cell])
    except InputError:
        return False
    return True


def _check_time_columns(table: tables.Table) -> None:
    start, end = table.position(START), table.position(END)
    if start is None:
        for heading in table.header:
            if _OTHER_UNIT.fullmatch(letters(heading)):
                raise InputError(
                    f"{table.where}: {heading!r} is not in seconds. Give columns called start "
                    "and end, in seconds or hh:mm:ss.mmm."
                )
    lone = end if start is None else start if end is None else None
    # Alone, a column such as "stop" may be a tag's.
    if lone is not None and any(fields.tick(row[lone]) is None for row in table.rows):
        raise InputError(
            f"{table.where} has the column {table.header[lone]!r}, but none called "
            f"{'start' if start is None else 'end'}. Give both times of each segment, or call "
            "the column time if it marks points."
        )


def _video(cell: str, where: str) -> str:
    if not cell:
        raise InputError(f"{where} names no video. Give it on every row, without merged cells.")
    return fields.composed(fields.unescaped(cell))


def _bounds(where: str, start: float | None, end: float | None) -> Interval | None:
    if start is not None and end is not None:
        return start, end
    if start is not None or end is not None:
        raise InputError(f"{where} has only one of its start and end. Give both, or neither.")
    return None


def _measure_the_segments(
    lengths: Sequence[float | None], bounds: Sequence[Interval | None]
) -> bool:
    """Whether a duration column holds end minus start. From 0, that may be the video's too."""
    pairs = [
        (length, span) for length, span in zip(lengths, bounds, strict=True) if span and length
    ]
    return any(start for _, (start, _) in pairs) and all(
        math.isclose(length, end - start, abs_tol=0.051) for length, (start, end) in pairs
    )
