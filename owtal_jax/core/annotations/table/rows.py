"""Reads each row by its columns' roles. Only a video's rate and a start's stop span rows."""

import collections
import dataclasses
import re
from collections.abc import Iterator

from owtal_jax.core.annotations import fields, groups, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.table import cells
from owtal_jax.core.annotations.table.grid import Grid
from owtal_jax.core.annotations.table.roles import TIMES, Column, Roles
from owtal_jax.core.errors import InputError, some

STATUS = dict.fromkeys(("start", "begin", "onset", "on", "statestart"), "start")
STATUS |= dict.fromkeys(("stop", "end", "offset", "off", "statestop"), "stop")
STATUS |= dict.fromkeys(("", "point", "statepoint", "pointevent"), "point")

_ORDER = {"ms": 1, "frames": 2, "last_frame": 2}  # A row is read by its seconds, if it has any.
_CHARADES = re.compile(r"[^;]*?\S \d++(\.\d++ \d++(\.\d++)?| \d++\.\d++) ?(?:;|$)")
_DATE_S = 1e7  # Longer than any recording, and a date in April 1970.


class Rows:
    """A grid's rows as entries. `video` is that of a table with no column for it."""

    def __init__(self, grid: Grid, roles: Roles, options: LabelOptions, video: str) -> None:
        self.grid, self.roles, self.options, self._video = grid, roles, options, video
        self._columns = collections.defaultdict(list)
        for column in sorted(roles, key=lambda column: _ORDER.get(column.unit, 0)):
            self._columns[column.role].append(column)
        self.has_frames = any("frame" in column.unit for column in roles.of(*TIMES))
        is_seconds = options.bare_unit == "seconds" or (self.has_frames and not options.unit)
        self.bare_unit = "s" if is_seconds else options.bare_unit
        self._rates: dict[str, dict[str, str]] = collections.defaultdict(dict)

    def __iter__(self) -> Iterator[tuple[list[str], Entry]]:
        """Each entry, with the row that completes it."""
        for where, row in zip(self.grid.places, self.grid.rows, strict=True):
            if cell := self.cell(row, "fps"):
                self._rates[ids.without_extension(self._file(row, where))][cell] = where
        wanted = (self.options.subject or "*").split("+")
        begun: dict[object, list[Entry]] = collections.defaultdict(list)
        named = map(self.grid.column, (groups.headings(self.options.group_by), ["subject"]))
        for where, row, group, subject in zip(
            self.grid.places, self.grid.rows, *named, strict=True
        ):
            entry = self._entry(row, where, groups.in_cell(group, where))
            if self._columns["status"] and subject and {"*", subject}.isdisjoint(wanted):
                entry = Entry(where, entry.file, group=entry.group)
            own = begun[entry.video, subject, *entry.labels]
            if (status := self._status(row, entry)) == "point":
                yield from ((row, one) for one in (entry, *self._listed_segments(row, entry)))
            elif status == "start":
                own.append(entry)
            elif own:
                bounds = own.pop(0).time_s or 0.0, entry.time_s or 0.0
                yield row, dataclasses.replace(entry, bounds=bounds, time_s=None)
            else:
                raise InputError(f"{where} stops {some(entry.labels)}, which has not started.")
        for entry in (entry for own in begun.values() for entry in own):
            raise InputError(f"{entry.where} starts {some(entry.labels)}, which never stops.")

    def cell(self, row: list[str], role: str) -> str:
        return row[column.at] if (column := self._filled(row, role)) else ""

    def _filled(self, row: list[str], role: str) -> Column | None:
        return next((c for c in self._columns[role] if not fields.is_blank(row[c.at])), None)

    def _entry(self, row: list[str], where: str, group: str | None) -> Entry:
        video = ids.without_extension(file := self._file(row, where))
        start, end, length = (self._time(row, r, video, where) for r in (*TIMES[:2], "duration"))
        if self._columns["start"] and not self._columns["end"]:
            end, length = length, None
        if (start is None) != (end is None):
            raise InputError(f"{where} has only one of its start and end. Give both, or neither.")
        length = fields.duration(self._time(row, "video_duration", video, where) or length, where)
        time = self._time(row, "time", video, where) if start is None else None
        subset = fields.subset(cells.name(self.cell(row, "subset"), where), where)
        for flag in (column for column in self._columns["subset"] if column.unit):
            subset = flag.unit.split("/")[self._tick(row, flag, where)]
        checked = self._filled(row, "fully_checked")
        bounds = None if start is None or end is None else (start, end)
        labels, rejected = list(self._labels(row, where)), self.cell(row, "rejected")
        return Entry(
            *(where, file, labels, bounds, subset, length, time, group),
            is_partial=bool(checked and not self._tick(row, checked, where)),
            is_clock=":" in self.cell(row, "time"),
            rejected=""
            if labels or not rejected
            else fields.label(fields.unescaped(rejected), where),
        )

    def _file(self, row: list[str], where: str) -> str:
        if not (cell := next((row[c.at] for c in self._columns["video"]), self._video)):
            raise InputError(f"{where} names no video. Give it, or remove a row of units or notes.")
        return cells.name(cell, where)

    def _labels(self, row: list[str], where: str) -> Iterator[str]:
        for column in (c for c in self._columns["query"] + self._columns["label"] if row[c.at]):
            if column.role == "query" or column.unit == "text":
                yield fields.label(fields.unescaped(row[column.at]), where)
            elif not self._lists_segments(row, column):
                yield from cells.labels(row[column.at], where)
        for column in (c for c in self._columns["tags"] if self._tick(row, c, where)):
            yield fields.label(fields.unescaped(self.grid.header[column.at]), where)

    def _lists_segments(self, row: list[str], column: Column) -> bool:
        """Unasked, only Charades' form does so, in a table with no column of times."""
        if column.unit or any(self._columns[role] for role in TIMES):
            return column.unit == "segments" and not fields.is_blank(row[column.at])
        return bool(_CHARADES.match(row[column.at]))

    def _listed_segments(self, row: list[str], entry: Entry) -> Iterator[Entry]:
        for cell in (row[c.at] for c in self._columns["label"] if self._lists_segments(row, c)):
            for label, *times in cells.segments(cell, where := entry.where):
                start, end = (self._seconds(t, self.bare_unit, entry.video, where) for t in times)
                yield dataclasses.replace(
                    entry, labels=cells.labels(label, where), bounds=(start, end)
                )

    def _tick(self, row: list[str], column: Column, where: str) -> bool:
        if (tick := fields.tick(row[column.at])) is None:
            lead = "no column is the label, and " * (column.role == "tags" and not column.is_mapped)
            cell = f"{row[column.at][:40]!r} under {column.name}"
            raise InputError(f"{where}: {lead}{cell} is neither yes nor no.")
        return tick

    def _status(self, row: list[str], entry: Entry) -> str:
        if not ((column := self._filled(row, "status")) and entry.labels):
            return "point"
        words = dict(zip(map(ids.letters, column.unit.split("/")), ("start", "stop"), strict=False))
        if (
            not (status := (words | STATUS).get(ids.letters(row[column.at])))
            or entry.time_s is None
        ):
            raise InputError(
                f"{entry.where} needs a time, and start, stop or point under {column.name}, not "
                f"{row[column.at][:40]!r}. Give other words as in status=HEADING:in/out."
            )
        return status

    def _time(self, row: list[str], role: str, video: str, where: str) -> float | None:
        """The duration in a table with starts and no ends gives the end."""
        if not (column := self._filled(row, role)):
            return None
        start = (
            self._filled(row, "start") if role == "duration" and not self._columns["end"] else None
        )
        cell, unit = (
            row[column.at],
            column.unit or (self.bare_unit if role in TIMES or start else "s"),
        )
        if unit == "frames" and not (start or role in TIMES or self.has_frames or self.options.fps):
            return None  # A video's count of frames, beside times in seconds.
        if (
            start
            and unit == (start.unit or self.bare_unit) == "frames"
            and (row[start.at] + cell).isdecimal()
        ):
            cell, start = str(float(row[start.at]) + float(cell)), None  # Frames differ in length.
        if (time := self._seconds(cell, unit, video, where)) > _DATE_S:
            raise InputError(f"{where}: {cell[:40]!r} under {column.name} is past any video's end.")
        return round(time + (self._time(row, "start", video, where) or 0), 6) if start else time

    def _seconds(self, cell: str, unit: str, video: str, where: str) -> float:
        code = cells.TIMECODE.fullmatch(cell)
        if not code and not ("frame" in unit and cells.NUMBER.fullmatch(cell)):
            return cells.seconds(cell, where, "s" if "frame" in unit else unit)
        fps, *others = {cells.rate(*stated) for stated in self._rates[video].items()} or [None]
        if others:
            raise InputError(f"{where}: video {video!r} has several frame rates. Give it one.")
        if code:  # It counts whole frames to the second, also at 29.97.
            first, later = (self.options.seconds(video, n, where, fps) for n in (0, 1000))
            frame: float = cells.timecode_frame(code, round(1000 / (later - first)), where)
        elif (frame := cells.seconds(cell, where)) % 1:
            raise InputError(f"{where}: times are in frames, but {cell[:40]} is not a whole one.")
        return self.options.seconds(video, frame + (unit == "last_frame"), where, fps)
