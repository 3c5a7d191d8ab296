"""BORIS's aggregated events, whose times run on across the media files of an observation."""

import bisect
import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from owtal_jax.core.annotations import entries, fields, groups
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import exports
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.table.grid import Grid
from owtal_jax.core.errors import InputError, some

COLUMNS = {"observation": ("Observation id",), "behavior": ("Behavior", "Behaviour")}

_NEEDED = {
    "start": ("Start (s)",),
    "stop": ("Stop (s)",),
    "file": ("Media file name", "Media file"),
}
_OPTIONAL = {
    "source": ("Source",),
    "lengths": ("Media duration (s)",),
    "total": ("Total length",),
    "offset": ("Time offset (s)",),
}
_PLAYER = re.compile(r"^player\s#\d+:\s*", re.IGNORECASE)
_DATE_S = 1e7  # Longer than any recording, and a date in April 1970.

_log = logging.getLogger(__name__)

Row = dict[str, str]  # Cells by the keys of the columns above, and the row's place as "where".


def read(table: Grid, group_by: str | None) -> list[Video]:
    if missing := [names[0] for names in _NEEDED.values() if table.position(names) is None]:
        raise InputError(
            f"{table.where} has no column {missing[0]!r}. "
            "In BORIS, export the events as aggregated events or tabular events."
        )
    rows, unused = rows_of(table, COLUMNS | _NEEDED, group_by)
    name_ignored(table.where, unused)
    return videos_of(rows)


def rows_of(
    table: Grid, columns: Mapping[str, Sequence[str]], group_by: str | None
) -> tuple[list[Row], list[str]]:
    """The rows, and the headings of the other columns that hold anything."""
    wanted = {**columns, **_OPTIONAL, "group": groups.headings(group_by)}
    cells = {key: table.column(names) for key, names in wanted.items()} | {"where": table.places}
    used = set(map(table.position, wanted.values()))
    unused = [
        heading or f"column {at + 1}"
        for at, heading in enumerate(table.header)
        if at not in used and not all(fields.is_blank(row[at]) for row in table.rows)
    ]
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)], unused


def name_ignored(path: object, headings: Iterable[str]) -> None:
    if names := dict.fromkeys(headings):
        _log.info("%s: these columns are ignored: %s.", path, some(names, 40))


def videos_of(all_rows: Iterable[Row]) -> list[Video]:
    """From rows that each have a start and a stop."""
    observations = collections.defaultdict(list)
    for row in all_rows:
        observations[row["observation"]].append(row)
    videos = []
    for rows in observations.values():
        events = list(map(_event, rows))
        has_lengths = not any(fields.is_blank(rows[0][key]) for key in ("source", "lengths"))
        placed = _by_lengths(events, rows[0]) if has_lengths else _by_names(events, rows[0])
        videos += entries.join(map(_instant_as_point, placed))
    return videos


def number(cell: str, where: str) -> float:
    return fields.seconds(cell.replace(",", "."), where)  # BORIS writes no thousands marks.


def _event(row: Row) -> Entry:
    """In the time of the observation's media, played one after another."""
    where = row["where"]
    if fields.is_blank(row["file"]):
        raise InputError(f"{where} has no media file. Export only observations of videos.")
    offset = 0.0 if fields.is_blank(row["offset"]) else number(row["offset"], where)
    start, stop = (round(number(row[key], where) - offset, 6) for key in ("start", "stop"))
    if abs(start) > _DATE_S:
        raise InputError(
            f"{where}: the time {row['start']} is a date, as BORIS writes with 'Use the media "
            "creation date/time as offset', and the export omits when each file began. Subtract "
            "each file's creation time, and give a table of video, start, end and label."
        )
    label, group = fields.label(row["behavior"], where), groups.in_cell(row["group"], where)
    return Entry(where, exports.file_name(row["file"]), [label], (start, stop), group=group)


def _instant_as_point(event: Entry) -> Entry:
    if event.bounds and event.bounds[0] == event.bounds[1]:
        return dataclasses.replace(event, bounds=None, time_s=event.bounds[0])
    return event


def _by_lengths(events: Sequence[Entry], row: Row) -> Iterator[Entry]:
    """Shares the events among the first player's files, cutting any that runs across two."""
    where = row["where"]
    names = list(map(exports.file_name, _PLAYER.sub("", row["source"].split("|")[0]).split(";")))
    lengths = [number(cell, where) for cell in row["lengths"].split("|")[0].split(";")]
    if len(names) != len(lengths):
        raise InputError(
            f"{where} has {len(names)} media files but {len(lengths)} media durations. "
            "Export it again."
        )
    shared = {event.group for event in events}
    group = shared.pop() if len(shared) == 1 else None  # For the files that have no event.
    for name, length in zip(names, lengths, strict=True):
        yield Entry(where, name, duration_s=fields.duration(length, where), group=group)
    joins = [round(time, 6) for time in itertools.accumulate(lengths[:-1])]
    starts = [0.0, *joins]
    for event in events:
        assert event.bounds
        start, stop = event.bounds
        first = bisect.bisect_right(joins, start)
        last = max(first, bisect.bisect_left(joins, stop))
        cuts = [start, *joins[first:last], stop]
        for at, (begins, ends) in enumerate(itertools.pairwise(cuts), first):
            bounds = round(begins - starts[at], 6), round(ends - starts[at], 6)
            yield dataclasses.replace(event, file=names[at], bounds=bounds)


def _by_names(events: Sequence[Entry], row: Row) -> list[Entry]:
    """Older exports omit the files' lengths, so only the first file's times can be placed."""
    earliest = min(events, key=lambda event: event.bounds or ())
    first = exports.file_name(row.get("first", "")) or earliest.file
    if later := dict.fromkeys(event.file for event in events if event.file != first):
        _log.warning(
            "%s: the times of %r run on across files whose lengths the export omits, so the "
            "behaviors of %s are read as tags with no times. For segments, export it with "
            "a current BORIS, which adds 'Media duration (s)'.",
            *(row["where"], row["observation"], some(later)),
        )
        return [e if e.file == first else dataclasses.replace(e, bounds=None) for e in events]
    total = None if fields.is_blank(row["total"]) else number(row["total"], row["where"])
    return [*events, Entry(row["where"], first, duration_s=fields.duration(total, row["where"]))]
