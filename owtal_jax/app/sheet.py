"""A label table under edits. The table reader reads it, and only changed rows are written anew."""

import collections
import contextlib
import csv
import dataclasses
import io
import math
import pathlib
from collections.abc import Iterable, Sequence

import msgspec

from owtal_jax.app.marks import DIGITS, Mark
from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.table import cells, headings, reader, roles
from owtal_jax.core.annotations.table.grid import MAX_BYTES, Grid, read_grid
from owtal_jax.core.annotations.table.roles import TIMES, Column
from owtal_jax.core.annotations.table.rows import Rows
from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation.text import csv_bytes
from owtal_jax.core.storage import files

_NEEDED = ("video", *TIMES, "label", "rejected", "fully_checked")


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    """A row's cells, and the marks that they hold.

    Attributes:
        written: Its text in the file, until it is changed. Lines that are no row, such as a title
            or a total, have only this.
    """

    cells: tuple[str, ...] = ()
    marks: Sequence[Mark] = ()
    written: str = ""

    @property
    def mark(self) -> Mark | None:
        return self.marks[0] if self.marks else None


class Sheet:
    """A table's layout and its rows as they were read. Columns that it lacks are appended."""

    def __init__(self, path: pathlib.Path, options: LabelOptions, quiet: bool) -> None:
        stored = files.read_bytes(path, MAX_BYTES) if path.exists() else b""
        text = files.read_text(path, MAX_BYTES) if stored else ""
        self._newline = "\n" if text.strip() and b"\r" not in stored else "\r\n"
        if text.strip():
            grid = read_grid(files.open_path(path), roles.named(options.columns), "label")
        else:
            delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
            grid = Grid(str(path), list(_NEEDED), [], [], delimiter)
        # Whatever `train` would refuse is refused, in its words.
        reader.entries_of(grid, options, quiet=quiet)
        self._delimiter, self._roles = grid.delimiter, roles.resolve(grid, options.columns)
        rows = Rows(grid, self._roles, options, "")
        self._bare_unit, self._header, read = rows.bare_unit, list(grid.header), list(rows)
        self._columns = {role: self._column(role) for role in _NEEDED}
        self._check_editable(path, grid, len(read))
        ours = {c.at for c in (*self._columns.values(), *self._roles.of(*TIMES))}
        uses: collections.Counter[str] = collections.Counter()
        self._theirs = {}  # The user's own columns, each under a heading that no other has.
        for at, name in ((at, name) for at, name in enumerate(self._header) if at not in ours):
            self._theirs[at] = name + "'" * uses[name]
            uses[name] += 1
        times = [row[column.at] for column in self._roles.of(*TIMES) for row in grid.rows]
        # Spreadsheets part cells by semicolons where the comma is the decimal mark.
        marks = {mark for cell in times for mark in ".," if mark in cell}
        self._has_decimal_commas = "," in marks or (not marks and self._delimiter == ";")
        self._has_clocks = any(":" in cell for cell in times)
        added = self._header[len(grid.header) :]
        self.rows = [self._row((*row, *[""] * len(added)), entry) for row, entry in read]
        # Such a column may be ignored by the reader, and yet should not go stale.
        lengths = (Column(at, name, *headings.meaning(name)) for at, name in enumerate(grid.header))
        self._duration = next(
            (
                c
                for c in lengths
                if c.role == "duration" and c.at in self._theirs and self._is_writable(c)
            ),
            None,
        )
        # From 0, a segment's duration may be its video's too, so the other rows must tell.
        if not any(row.mark and row.mark.start and self._measures(row) for row in self.rows):
            self._duration = None
        widened = dataclasses.replace(
            grid, header=self._header, rows=[[*r.cells] for r in self.rows]
        )
        for was, now in zip(self._roles, roles.resolve(widened, options.columns), strict=False):
            if was.role != now.role:
                fault = f"{path}: {was.name} would be read otherwise beside the page's columns."
                raise roles.refusal(fault, grid, self._roles)
        if text.strip():
            self.rows = self._among_other_lines(grid, text, added)
        else:
            self.rows = [Row(written=self._line(self._header))]

    def file_of(self, row: Row) -> str:
        cell = row.cells[self._columns["video"].at] if row.cells else ""
        return fields.composed(fields.unescaped(cell))

    def is_checked(self, rows: Iterable[Row]) -> bool:
        ticks = [row.cells[self._columns["fully_checked"].at] for row in rows]
        return bool(ticks) and all(fields.is_blank(cell) or fields.tick(cell) for cell in ticks)

    def is_ticked(self, row: Row) -> bool:
        """Whether the row says either way if its video is checked."""
        return not fields.is_blank(row.cells[self._columns["fully_checked"].at])

    def extra(self, row: Row) -> dict[str, str]:
        return {name: row.cells[at] for at, name in self._theirs.items() if row.cells[at]}

    def as_stored(self, mark: Mark) -> Mark:
        """With the times that its row would give back."""
        start, end = (
            None if time is None else self._stored(time, self._columns[role])
            for time, role in (
                (mark.start, "time" if mark.end is None else "start"),
                (mark.end, "end"),
            )
        )
        return msgspec.structs.replace(mark, start=start, end=end)

    def single(self, rows: Iterable[Row]) -> list[Row]:
        """The rows, with one for each label where a cell lists several."""
        singles: list[Row] = []
        for row in rows:
            split = (
                Row(self._changed(row, label=self._label(m.label)).cells, [m]) for m in row.marks
            )
            singles += split if len(row.marks) > 1 else [row]
        return singles

    def blank(self, file: str) -> Row:
        return self.moved(Row(("",) * len(self._header)), file)

    def moved(self, row: Row, file: str) -> Row:
        return self._changed(row, video=fields.escaped(file))

    def checked(self, row: Row, is_checked: bool) -> Row:
        return self._changed(row, fully_checked="yes" if is_checked else "no")

    def marked(self, row: Row, mark: Mark | None) -> Row:
        """The row with this mark, or with none. Its other cells stay, and blank ones are filled."""
        mark = mark and self.as_stored(mark)
        start, end, extra = (mark.start, mark.end, mark.extra) if mark else (None, None, {})
        length = None if start is None or end is None else end - start
        own = list(row.cells)
        for at, name in self._theirs.items():
            own[at] = own[at] or extra.get(name, "")
        for column in self._roles.of(*TIMES):  # The same times in another unit would be stale.
            own[column.at] = ""
        if self._duration and self._measures(row):
            own[self._duration.at] = self._time(length, self._duration)
        seconds = {
            "start": None if end is None else start,
            "end": length if self._columns["end"].role == "duration" else end,
            "time": start if end is None else None,
        }
        changed = self._changed(
            Row(tuple(own)),
            label=self._label(mark.label) if mark and not mark.rejected else "",
            rejected=fields.escaped(mark.label) if mark and mark.rejected else "",
            **{role: self._time(time, self._columns[role]) for role, time in seconds.items()},
        )
        marks = [msgspec.structs.replace(mark, extra=self.extra(changed))] if mark else []
        return Row(changed.cells, marks)

    def encoded(self, rows: Iterable[Row]) -> bytes:
        text = "".join(row.written or self._line(row.cells) for row in rows)
        return csv_bytes(text.replace("\n", self._newline))

    def _column(self, role: str) -> Column:
        """The one that edits go to, which is appended if need be."""
        found = self._roles.of(role)
        if role == "end" and not found and self._roles.of("start"):
            found = self._roles.of("duration")
        if not found:
            self._header.append(role)
            return Column(len(self._header) - 1, role, role)
        return next(filter(self._is_writable, found), found[0])

    def _check_editable(self, path: pathlib.Path, grid: Grid, entries: int) -> None:
        """`train` reads more layouts than can be edited."""
        if not (grid.delimiter and self._roles.of("video")):
            lack = "text with a column of videos"
        elif len(self._roles.of("label")) != 1 or self._roles.of("tags"):
            lack = "one column of labels"
        elif self._roles.of("status") or entries != len(grid.rows):
            lack = "one row for each segment"
        elif not all(self._is_writable(self._columns[role]) for role in TIMES):
            lack = "times in seconds or milliseconds"
        else:
            return
        raise InputError(
            f"{path} cannot be edited here, as that needs {lack}. Save it so, or give --labels a "
            "new file."
        )

    def _is_writable(self, column: Column) -> bool:
        return (column.unit or self._bare_unit) in ("s", "ms")

    def _row(self, own: tuple[str, ...], entry: Entry) -> Row:
        start, end = entry.bounds or (entry.time_s, None)
        extra = self.extra(Row(own))
        marks = [Mark(start, end, label, False, extra) for label in entry.labels]
        marks += [Mark(start, end, entry.rejected, True, extra)] * bool(entry.rejected)
        return Row(own, marks)

    def _among_other_lines(self, grid: Grid, text: str, added: Sequence[str]) -> list[Row]:
        """The whole file: the header and the rows, widened, and what lies between them."""
        lines = io.StringIO(text.removesuffix("\n") + "\n").readlines()
        rows, done = [], 0
        for place, row in zip([grid.where, *grid.places], [Row(), *self.rows], strict=True):
            number = int(place.rpartition(" ")[2])
            if between := "".join(lines[done : number - 1]):
                rows.append(Row(written=between))
            split = csv.reader(
                (lines[at] for at in range(number - 1, len(lines))),
                delimiter=self._delimiter,
                skipinitialspace=True,
            )
            missing = len(self._header) - len(next(split))
            written = "".join(lines[number - 1 : (done := number - 1 + split.line_num)])
            ending = added if not row.cells else [""] * (missing if added else 0)
            written = self._delimiter.join([written[:-1], *ending]) + "\n"
            rows.append(dataclasses.replace(row, written=written))
        return rows + [Row(written="".join(lines[done:]))] * (done < len(lines))

    def _line(self, own: Sequence[str]) -> str:
        csv.writer(buffer := io.StringIO(), delimiter=self._delimiter).writerow(own)
        return buffer.getvalue().removesuffix("\r\n") + "\n"

    def _changed(self, row: Row, **values: str) -> Row:
        own = list(row.cells)
        for role, value in values.items():
            own[self._columns[role].at] = value
        return row if tuple(own) == row.cells else Row(tuple(own), row.marks)

    def _label(self, name: str) -> str:
        return fields.escaped(name if self._columns["label"].unit == "text" else cells.quoted(name))

    def _stored(self, seconds: float, column: Column) -> float:
        """Whole milliseconds are rounded up, as a frame's time rounded down is another frame's."""
        is_ms = (column.unit or self._bare_unit) == "ms"
        return math.ceil(round(1000 * seconds, 3)) / 1000 if is_ms else round(float(seconds), 6)

    def _time(self, seconds: float | None, column: Column) -> str:
        if seconds is None:
            return ""
        if (column.unit or self._bare_unit) == "ms":
            return f"{1000 * seconds:.0f}"
        digits = next((n for n in (2, DIGITS) if round(seconds, n) == round(seconds, 6)), 6)
        minutes, rest = divmod(round(seconds, 6), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:0{digits + 3}.{digits}f}"
        text = clock if self._has_clocks else f"{seconds:.{digits}f}"
        return text.replace(".", ",") if self._has_decimal_commas else text

    def _measures(self, row: Row) -> bool:
        """Whether the row's duration is its segment's, and so must follow it."""
        column, mark = self._duration, row.mark
        if column is None or mark is None or mark.start is None or mark.end is None:
            return False
        if fields.is_blank(cell := row.cells[column.at]):
            return False
        with contextlib.suppress(InputError):  # A timecode is not followed.
            length = cells.seconds(cell, "A duration", column.unit or "s")
            return math.isclose(length, mark.end - mark.start, abs_tol=0.051)
        return False
