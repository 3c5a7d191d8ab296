"""BORIS's aggregated events, whose times run on across the media files of an observation."""

import bisect
import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from owtal_jax.core.annotations import entries, fields, groups, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import exports
from owtal_jax.core.annotations.options import LabelOptions, pick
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
    "subject": ("Subject",),
    "source": ("Source",),
    "lengths": ("Media duration (s)",),
    "total": ("Total length",),
    "offset": ("Time offset (s)",),
}
_PLAYER = re.compile(r"^player\s#\d+:\s*", re.IGNORECASE)
_SLACK_S = 1.0  # By which players may differ on the length of a file.
_DATE_S = 1e7  # Longer than any recording, and a date in April 1970.

_log = logging.getLogger(__name__)

Row = dict[str, str]  # Cells by the keys of the columns above, and the row's place as "where".
Media = list[tuple[str, float | None]]  # An observation's files in order, with their lengths.


def read(table: Grid, options: LabelOptions) -> list[Video]:
    if missing := [names[0] for names in _NEEDED.values() if table.position(names) is None]:
        raise InputError(
            f"{table.where} has no column {missing[0]!r}. "
            "In BORIS, export the events as aggregated events or tabular events."
        )
    rows, unused = rows_of(table, COLUMNS | _NEEDED, options.group_by)
    name_ignored(table.where, unused)
    return videos_of(rows, table.where, options)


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


def videos_of(all_rows: Sequence[Row], where: object, options: LabelOptions) -> list[Video]:
    """From rows that each have a start and a stop."""
    observations = collections.defaultdict(list)
    for row in all_rows:
        observations[row.get("export"), row["observation"]].append(row)
    subjects = dict.fromkeys(row["subject"] for row in all_rows)
    is_mixed = any(len({row["subject"] for row in rows}) > 1 for rows in observations.values())
    usual = list(subjects)[:1] if is_mixed else None
    wanted = pick("subject", options.subject, subjects, usual, f"{where} has the subjects")
    names = exports.video_names(p for row in all_rows for p in (row["file"], *_played(row)))
    videos = []
    for rows in observations.values():
        events = [_event(row, names[row["file"]]) for row in rows]
        listed = _listed_files(rows[0], names) or _named_files(events, rows[0], names, options)
        named = {event.group for event in events}
        group = named.pop() if len(named) == 1 else None  # For the files that have no event.
        media = [Entry(rows[0]["where"], name, duration_s=s, group=group) for name, s in listed]
        chosen = [e for e, row in zip(events, rows, strict=True) if row["subject"] in wanted]
        videos += entries.join([*media, *map(_instant_as_point, _placed(chosen, listed))])
    return videos


def number(cell: str, where: str) -> float:
    return fields.seconds(cell.replace(",", "."), where)  # BORIS writes no thousands marks.


def _event(row: Row, file: str) -> Entry:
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
    return Entry(where, file, [label], (start, stop), group=group)


def _instant_as_point(event: Entry) -> Entry:
    if event.bounds and event.bounds[0] == event.bounds[1]:
        return dataclasses.replace(event, bounds=None, time_s=event.bounds[0])
    return event


def _played(row: Row) -> list[str]:
    """The first player's files, from the lines above the table or else from its column."""
    source = _PLAYER.sub("", row["source"].split("|")[0])
    return row["media"].split("\n") if row.get("media") else source.split(";")


def _listed_files(row: Row, name_of: Mapping[str, str]) -> Media:
    """The first player's files, where the export gives their lengths."""
    if any(fields.is_blank(row[key]) for key in ("source", "lengths")):
        return []
    where = row["where"]
    names = [name_of[path] for path in _played(row)]
    lengths = [number(cell, where) for cell in row["lengths"].split("|")[0].split(";")]
    if len(names) != len(lengths):
        raise InputError(
            f"{where} has {len(names)} media files but {len(lengths)} media durations. "
            "Export it again."
        )
    return [(name, fields.duration(s, where)) for name, s in zip(names, lengths, strict=True)]


def _named_files(
    events: Sequence[Entry], row: Row, name_of: Mapping[str, str], options: LabelOptions
) -> Media:
    """Older exports omit the lengths, so the videos or the user's durations must give them."""
    where, above = row["where"], [name_of[p] for p in _played(row) if p and row.get("media")]
    in_order = sorted(events, key=lambda event: event.bounds or ())
    names = [*dict.fromkeys([*above, *(e.file for e in in_order)])]
    total = None if fields.is_blank(row["total"]) else number(row["total"], where)
    if len(names) == 1:
        return [(names[0], fields.duration(total, where))]
    if {event.file for event in events} == {names[0]}:
        return [(names[0], None)]
    lengths = [options.length_s(ids.without_extension(name)) for name in names]
    problem = f"{where}: the times of {row['observation']!r} run on across {some(names)}"
    if None in lengths:
        raise InputError(
            f"{problem}, whose lengths the export omits. Give the videos themselves, or their "
            "lengths in data.durations, or export it with a current BORIS."
        )
    known = sum(filter(None, lengths))
    if total and not above and abs(known - total) > _SLACK_S * len(names):
        raise InputError(
            f"{problem}, which last {known:g} s together, but the observation lasts {total:g} s. "
            "Export it with a current BORIS, which lists every file with its length."
        )
    return list(zip(names, lengths, strict=True))


def _placed(events: Sequence[Entry], media: Media) -> Iterator[Entry]:
    """Shares the events among the files, cutting any that runs across two."""
    joins = [round(time, 6) for time in itertools.accumulate(s or 0 for _, s in media[:-1])]
    starts = [0.0, *joins]
    for event in events:
        assert event.bounds
        start, stop = event.bounds
        first = bisect.bisect_right(joins, start)
        last = max(first, bisect.bisect_left(joins, stop))
        cuts = [start, *joins[first:last], stop]
        for at, (begins, ends) in enumerate(itertools.pairwise(cuts), first):
            bounds = round(begins - starts[at], 6), round(ends - starts[at], 6)
            yield dataclasses.replace(event, file=media[at][0], bounds=bounds)
