"""BORIS's aggregated events, whose times run on across the media files of an observation."""

import bisect
import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator, Sequence

from owtal_jax.core.annotations import entries, fields, groups, tables
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.records import Video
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
_PLAYER = re.compile(r"^player #\d+:\s*", re.IGNORECASE)

_log = logging.getLogger(__name__)

_Row = dict[str, str]


def read(source: tables.Source, group_by: str | None) -> list[Video]:
    table = source.table(COLUMNS)
    if missing := [names[0] for names in _NEEDED.values() if table.position(names) is None]:
        raise InputError(
            f"{table.where} has no column {missing[0]!r}. "
            "In BORIS, export the events as aggregated events."
        )
    wanted = COLUMNS | _NEEDED | _OPTIONAL | {"group": groups.headings(group_by)}
    columns = {key: table.column(names) for key, names in wanted.items()}
    observations = collections.defaultdict(list)
    for at, where in enumerate(table.places):
        row = {key: cells[at] for key, cells in columns.items()}
        observations[row["observation"]].append(row | {"where": where})
    videos = []
    for rows in observations.values():
        events = list(map(_event, rows))
        has_lengths = not any(fields.is_blank(rows[0][key]) for key in ("source", "lengths"))
        placed = _by_lengths(events, rows[0]) if has_lengths else _by_names(events, rows[0])
        videos += entries.join(map(_instant_as_point, placed))
    return videos


def _number(cell: str, where: str) -> float:
    return fields.seconds(cell.replace(",", "."), where)  # BORIS writes no thousands marks.


def _event(row: _Row) -> Entry:
    """In the time of the observation's media, played one after another."""
    where = row["where"]
    if fields.is_blank(row["file"]):
        raise InputError(f"{where} has no media file. Export only observations of videos.")
    offset = 0.0 if fields.is_blank(row["offset"]) else _number(row["offset"], where)
    start, stop = (round(_number(row[key], where) - offset, 6) for key in ("start", "stop"))
    label, group = fields.label(row["behavior"], where), groups.in_cell(row["group"], where)
    return Entry(where, _name(row["file"]), [label], (start, stop), group=group)


def _instant_as_point(event: Entry) -> Entry:
    if event.bounds and event.bounds[0] == event.bounds[1]:
        return dataclasses.replace(event, bounds=None, time_s=event.bounds[0])
    return event


def _name(path: str) -> str:
    return re.split(r"[/\\]", path.strip())[-1]


def _by_lengths(events: Sequence[Entry], row: _Row) -> Iterator[Entry]:
    """Shares the events among the first player's files, cutting any that runs across two."""
    where = row["where"]
    names = [_name(path) for path in _PLAYER.sub("", row["source"].split("|")[0]).split(";")]
    lengths = [_number(cell, where) for cell in row["lengths"].split("|")[0].split(";")]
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


def _by_names(events: Sequence[Entry], row: _Row) -> list[Entry]:
    """Older exports omit the files' lengths, so only the first file's times can be placed."""
    first = min(events, key=lambda event: event.bounds or ()).file
    if later := dict.fromkeys(event.file for event in events if event.file != first):
        _log.warning(
            "%s: the times of %r run on across files whose lengths the export omits, so the "
            "behaviors of %s are read as tags with no times. For segments, export it with "
            "a current BORIS, which adds 'Media duration (s)'.",
            *(row["where"], row["observation"], some(later)),
        )
        return [e if e.file == first else dataclasses.replace(e, bounds=None) for e in events]
    total = None if fields.is_blank(row["total"]) else _number(row["total"], row["where"])
    return [*events, Entry(row["where"], first, duration_s=fields.duration(total, row["where"]))]
