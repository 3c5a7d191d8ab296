"""A label table as cells, so that an edit changes its own row and leaves the others as they are."""

import csv
import dataclasses
import io
import math
import pathlib
from collections.abc import Iterable

import msgspec

from owtal_jax.app.marks import Mark
from owtal_jax.core.annotations import fields, ids, label_cells, table_rows, tables, times
from owtal_jax.core.annotations.formats import label_table
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation.text import csv_bytes
from owtal_jax.core.storage import files

_HEADINGS = {
    "video": tables.VIDEO,
    "start": table_rows.START,
    "end": table_rows.END,
    "time": table_rows.TIME,
    "label": label_table.LABEL,
    label_table.REJECTED: (label_table.REJECTED,),
    label_table.FULLY_CHECKED: (label_table.FULLY_CHECKED,),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    cells: tuple[str, ...]
    mark: Mark | None


class Sheet:
    """A table's layout and its rows as they were read. Columns that it lacks are appended."""

    def __init__(self, path: pathlib.Path) -> None:
        text = files.read_text(path, tables.MAX_BYTES) if path.exists() else ""
        self._delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        header, lines = self._split(text, path) if text.strip() else ([], [])
        # Whatever `train` would refuse is refused here, in its words.
        as_trained = label_table.read(files.open_path(path)) if lines else []
        found = tables.Table(str(path), header, [], [])
        self._at: dict[str, int] = {}
        for name, headings in _HEADINGS.items():
            if (position := found.position(headings)) is None:
                position, header = len(header), [*header, name]
            self._at[name] = position
        self._header, self._duration = header, found.position(tables.DURATION)
        self._own = [at for at in range(len(header)) if at not in self._at.values()]
        padded = [(*cells, *[""] * len(header))[: len(header)] for cells in lines]
        written = [
            [cells[self._at[n]].strip() for cells in padded] for n in ("start", "end", "time")
        ]
        self._has_decimal_commas = any("," in cell for column in written for cell in column)
        seconds = times.read_times([str(path)] * len(padded), *written)
        self.rows = [Row(row[0], self._mark(*row)) for row in zip(padded, *seconds, strict=True)]
        # From 0, a segment's duration may be its video's too, so the other rows must tell.
        if not any(row.mark and row.mark.start and self._measures(row) for row in self.rows):
            self._duration = None
        self._check_agrees(as_trained, path)

    def file_of(self, row: Row) -> str:
        return fields.composed(fields.unescaped(row.cells[self._at["video"]].strip()))

    def is_checked(self, rows: Iterable[Row]) -> bool:
        cells = [row.cells[self._at[label_table.FULLY_CHECKED]].strip() for row in rows]
        return bool(cells) and all(not cell or fields.tick(cell) for cell in cells)

    def extra(self, row: Row) -> dict[int, str]:
        return {at: row.cells[at] for at in self._own if row.cells[at]}

    def single(self, rows: Iterable[Row]) -> list[Row]:
        """The rows, with one for each label where a cell lists several."""
        singles = []
        for row in rows:
            names = label_cells.read_column(["A label"], [row.cells[self._at["label"]].strip()])[0]
            if row.mark is None or names in ([], [row.mark.label]):
                singles.append(row)
                continue
            for name in names:
                cells = self._changed(row, label=fields.escaped(name)).cells
                singles.append(Row(cells, msgspec.structs.replace(row.mark, label=name)))
        return singles

    def blank(self, file: str) -> Row:
        return self._changed(Row(("",) * len(self._header), None), video=fields.escaped(file))

    def checked(self, row: Row, is_checked: bool) -> Row:
        return self._changed(row, **{label_table.FULLY_CHECKED: "yes" if is_checked else "no"})

    def marked(self, row: Row, mark: Mark | None) -> Row:
        """The row with this mark, or with none. Its other cells stay, and blank ones are filled."""
        cells = list(row.cells)
        start, end, extra = (mark.start, mark.end, mark.extra) if mark else (None, None, {})
        for at in self._own:
            cells[at] = cells[at] or extra.get(at, "")
        if self._duration is not None and self._measures(row):
            cells[self._duration] = self._time(
                None if start is None or end is None else end - start
            )
        label = fields.escaped(mark.label) if mark else ""
        values = {
            "start": self._time(None if end is None else start),
            "end": self._time(end),
            "time": self._time(start if end is None else None),
            "label": "" if mark and mark.rejected else label,
            label_table.REJECTED: label if mark and mark.rejected else "",
        }
        changed = self._changed(Row(tuple(cells), None), **values).cells
        seconds = (None, None, start) if end is None else (start, end, None)
        return Row(changed, self._mark(changed, *seconds))

    def encoded(self, rows: Iterable[Row]) -> bytes:
        writer = csv.writer(buffer := io.StringIO(), delimiter=self._delimiter)
        writer.writerow(self._header)
        writer.writerows(row.cells for row in rows)
        return csv_bytes(buffer.getvalue())

    def _split(self, text: str, path: pathlib.Path) -> tuple[list[str], list[list[str]]]:
        for self._delimiter in ",;\t|":
            try:
                lines = csv.reader(io.StringIO(text), delimiter=self._delimiter)
                header, *rest = [cells for cells in lines if any(map(str.strip, cells))] or [[]]
            except csv.Error:
                continue
            table = tables.Table(str(path), header, [], [])
            if None not in (table.position(tables.VIDEO), table.position(label_table.LABEL)):
                return header, rest
        raise InputError(
            f"{path} does not begin with a header that has columns called video and label, so it "
            "cannot be edited here. Give it one, or give --labels a new file."
        )

    def _check_agrees(self, videos: Iterable[Video], path: pathlib.Path) -> None:
        """`train` reads more layouts than can be edited, such as times in frames."""
        shown = {
            (ids.without_extension(self.file_of(row)), mark.start, mark.end, mark.label)
            for row in self.single(self.rows)
            if (mark := row.mark) and not mark.rejected
        }
        named = {(video, label) for video, *_, label in shown}
        for video in videos:
            segments = {(video.id, s.start_s, s.end_s, s.label) for s in video.segments}
            points = {(video.id, point.time_s, None, point.label) for point in video.points}
            tags = {(video.id, label) for label in video.labels}
            if not (segments <= shown and points <= shown and tags <= named):
                raise InputError(
                    f"{path} cannot be edited here, as the marks of {video.id} are not all in one "
                    "column of labels with times in seconds. Save it so, or give a new file."
                )

    def _mark(
        self, cells: tuple[str, ...], start: float | None, end: float | None, time: float | None
    ) -> Mark | None:
        extra = self.extra(Row(cells, None))
        start = time if start is None else start
        for column in ("label", label_table.REJECTED):
            if not fields.is_blank(label := fields.unescaped(cells[self._at[column]].strip())):
                return Mark(start, end, fields.label(label, "A label"), column != "label", extra)
        return None

    def _changed(self, row: Row, **values: str) -> Row:
        cells = list(row.cells)
        for name, value in values.items():
            cells[self._at[name]] = value
        return Row(tuple(cells), row.mark)

    def _time(self, seconds: float | None) -> str:
        """With two decimals, as three could pass for thousands."""
        text = "" if seconds is None else f"{seconds:.2f}"
        return text.replace(".", ",") if self._has_decimal_commas else text

    def _measures(self, row: Row) -> bool:
        """Whether the row's duration is its segment's, and so must follow it."""
        cell, mark = "" if self._duration is None else row.cells[self._duration].strip(), row.mark
        if not cell or mark is None or mark.start is None or mark.end is None:
            return False
        ((length,),) = times.read_times([""], [cell])
        return math.isclose(length or 0, mark.end - mark.start, abs_tol=0.051)
