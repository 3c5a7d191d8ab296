"""Finding the header and rows of a table, be it delimited text or a workbook."""

import csv
import dataclasses
import functools
import io
import itertools
import logging
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from etils import epath

from owtal_jax.core.annotations import fields, times, workbooks
from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.annotations.workbooks import MAX_BYTES, MAX_CELLS, Line
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

MAX_TITLE_ROWS = 50

_SUFFIXES = (".csv", ".tsv", ".xlsx")
_END = "\0"  # In no text, and swallowed only by a quote that is never closed.
_RULE = re.compile(r"[\s|:]*+--[\s|:-]*+")

# For each wanted column, the headings that it may have, best first. Case, spaces and punctuation
# do not matter.
Columns = Mapping[str, Sequence[str]]

VIDEO = (
    *("video_id", "video", "video_name", "video_file", "video_path", "videos", "vid"),
    *("file", "filename", "file_path", "path", "clip", "clip_id", "clip_name", "id", "name"),
)


def in_seconds(*headings: str) -> tuple[str, ...]:
    units = ["", "s", "sec", "secs", "seconds", "second", "in seconds", "in s"]
    units += ["hh:mm:ss", "hh:mm:ss.mmm", "mm:ss"]
    return tuple(f"{heading} {unit}".strip() for heading in headings for unit in units)


LENGTHS = ("video duration", "video length", "duration", "length")
DURATION = in_seconds(*LENGTHS)
_USUAL = (*VIDEO, *LENGTHS, "start", "end", "time", "subset", "split")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text under a header, each as wide as it.

    Attributes:
        where: The header's file and line. `places` has the same for each row.
    """

    where: str
    header: list[str]
    places: list[str]
    rows: list[list[str]]

    @functools.cached_property
    def keys(self) -> list[str]:
        """The headings without case, spaces and punctuation."""
        return list(map(letters, self.header))

    def position(self, names: Sequence[str], without: Container[int] = ()) -> int | None:
        """The column with the first of these headings."""
        headings = [None if at in without else key for at, key in enumerate(self.keys)]
        present = set(headings)
        heading = next((name for name in _keys(tuple(names)) if name in present), None)
        if heading is None:
            return None
        first, *others = (at for at, key in enumerate(headings) if key == heading)
        # A heading merged over two columns names both, but the second says nothing new.
        if any(row[at] not in ("", row[first]) for at in others for row in self.rows):
            raise InputError(f"{self.where}: two columns are called {heading!r}. Rename one.")
        return first

    def column(self, names: Sequence[str]) -> list[str]:
        """All blank if there is no such column."""
        position = self.position(names)
        return ["" if position is None else row[position] for row in self.rows]


class Source:
    """A file that may hold a table."""

    def __init__(self, path: epath.Path, delimiters: str = ",;\t|", min_columns: int = 2) -> None:
        self.path, self._delimiters, self._min_columns = path, delimiters, min_columns
        self._sheets = workbooks.read_sheets(path) if workbooks.is_workbook(path) else None
        self._text = files.read_text(path, MAX_BYTES) if self._sheets is None else ""

    def has(self, columns: Columns) -> bool:
        return any(self._headed(columns))

    def table(self, columns: Columns) -> Table:
        """The table whose header names these columns."""
        found = dict(itertools.islice(self._headed(columns), 1 if self._sheets is None else None))
        if not found:
            wanted = " and ".join(f"{key} ({some(names, 4)})" for key, names in columns.items())
            raise InputError(f"{self.path} has no header row with columns for {wanted}. Add one.")
        if len(found) > 1:
            raise InputError(
                f"{self.path}: the sheets {some(map(repr, found))} each hold a table. "
                "Join them, or hide all but one."
            )
        ((mark, lines),) = found.items()
        where, header = next(lines)
        most = MAX_CELLS // len(header)
        body = [line for line in itertools.islice(lines, most) if line[1] != header]
        if next(lines, None):
            raise InputError(f"{self.path} has over {MAX_CELLS:,} cells. Remove unused columns.")
        if self._sheets is None:
            _refuse_swallowed_rows(body, mark, len(header), f"{header[0]}{mark} " in self._text)
        if body and _is_total(body[-1][1]):
            _log.info("%s is a row of totals, and is skipped.", body.pop()[0])
        rows = [_fitted(*line, len(header)) for line in body]
        return Table(where, header, [place for place, _ in body], rows)

    def _headed(self, columns: Columns) -> Iterator[tuple[str, Iterator[Line]]]:
        """The lines from the header on, for each sheet or delimiter that gives one."""
        readings: Mapping[str, Iterable[Line]] = self._sheets or {
            mark: _split(self._text, mark, str(self.path)) for mark in self._delimiters
        }
        wanted = [set(map(letters, names)) for names in columns.values()]
        for name, reading in readings.items():
            lines = iter(reading)
            top, fault = _top(lines)
            widths = [_header_width(cells, wanted) for _, cells in top]
            # Below a row that is surely the header, a label such as "name" is no heading.
            sure = next((at for at, width in enumerate(widths) if width > len(wanted) > 1), None)
            if sure is not None:
                rows = zip(widths, top, strict=True)
                widths = [
                    width * (cells is top[sure][1] or _both_head_videos(top[sure][1], cells))
                    for width, (_, cells) in rows
                ]
            # The widest, as a title may have a heading's word.
            if max(widths, default=0) >= self._min_columns:
                if fault:
                    raise fault
                at = widths.index(max(widths))
                while self._sheets and at + 1 < len(top) and _heads(top[at][1], top[at + 1][1]):
                    at += 1
                at = _below_titles(top, at, wanted)
                yield name, itertools.chain(top[at:], lines)


def matches(path: epath.Path, *headers: Columns) -> bool:
    """Whether the file is a table by its extension, its kind, or one of these headers."""
    if path.is_dir():
        return False
    if path.suffix.lower() in _SUFFIXES or workbooks.is_workbook(path):
        return True
    return path.stat().length <= MAX_BYTES and any(map(Source(path).has, headers))


@functools.lru_cache(maxsize=256)
def _keys(names: tuple[str, ...]) -> list[str]:
    return list(map(letters, names))


def _split(text: str, delimiter: str, where: str) -> Iterator[Line]:
    """The rows that are not blank, each with its first line's place."""
    written: list[str] = []  # The lines of the current row.

    def lines() -> Iterator[str]:
        for line in io.StringIO(f"{text}\n{_END}"):
            written.append(line)
            yield line

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    while True:
        written.clear()
        place = f"{where}, line {reader.line_num + 1}"
        try:
            cells = next(reader)
        except csv.Error as error:
            raise InputError(f"{place}: {error}. Check the quotes.") from error
        if cells == [_END]:
            return
        if cells and cells[-1].endswith(_END):
            raise InputError(f"{place} opens a quote that is never closed. Close or remove it.")
        if '"' in written[0] and not _is_well_quoted(written, cells, delimiter):
            raise _stray_quote(place)
        # Joining files leaves their byte-order marks at the starts of lines.
        stripped = [cell.strip().strip("\ufeff\u200b") for cell in cells]
        # A pasted Markdown table keeps its fence, and the rule below its header.
        is_rule = delimiter == "|" and _RULE.fullmatch(written[0])
        if any(stripped) and not (is_rule or stripped[0].startswith("```")):
            yield place, stripped


def _is_well_quoted(lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Whether quotes that hold other cells or lines were meant to, and so end with their cell."""
    held = [cell for cell in cells if delimiter in cell.replace(f"{delimiter} ", "")]
    if len(lines) == 1 and not held:
        return True
    # A quote alone in its cell is a ditto mark, or closes nothing.
    if cells[0] in held and cells[0].endswith("\n"):
        return False
    if any("\n" in cell and (cell[0] in ("\n", delimiter) or cell[-1] == "\t") for cell in held):
        return False
    tight = (re.sub(r'" +', '"', line) if delimiter != " " else line for line in lines)
    try:
        list(csv.reader(tight, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _refuse_swallowed_rows(body: list[Line], delimiter: str, width: int, is_spaced: bool) -> None:
    """Two stray quotes make one valid cell of the rows between them, with their delimiters."""
    # In prose, a space follows the comma.
    mark = re.compile(re.escape(delimiter) + ("" if is_spaced else "(?! )"))
    for where, cells in body:
        for at, cell in enumerate(cells):
            if "\n" not in cell:
                continue
            count = len(mark.findall(cell))
            goes_on = not at or mark.search(cell.partition("\n")[2])
            if count and goes_on and (count >= width - 1 or len(cells) < width):
                raise _stray_quote(where)


def _stray_quote(where: str) -> InputError:
    return InputError(
        f"{where} opens a quote that takes other cells or rows into one. Close or remove it, or "
        "write the cell on one line."
    )


def _heads(upper: list[str], lower: list[str]) -> bool:
    """Whether two rows are one header, with the heading of the videos merged over both."""
    pairs = zip(upper, lower, strict=False)
    return any(one == other and letters(one) in _keys(VIDEO) for one, other in pairs)


def _both_head_videos(upper: list[str], lower: list[str]) -> bool:
    """Whether the upper row may be a title, as the lower has no video's name below its heading."""
    pairs = zip(upper, lower, strict=False)
    return any(all(letters(cell) in _keys(VIDEO) for cell in pair) for pair in pairs)


def _below_titles(top: list[Line], at: int, wanted: Sequence[set[str]]) -> int:
    """The header's place, as the row at `at` may be a title that holds the words of headings."""
    known = {*_keys(_USUAL)}.union(*wanted)
    for below, (where, cells) in enumerate(top[at + 1 :], at + 1):
        upper, lower = (list(map(letters, row)) for row in (top[at][1], cells))
        video = next((key for key in _keys(VIDEO) if key in upper), None)
        if video is None or cells == top[at][1] or _header_width(cells, wanted) < 2:
            continue
        if any(cell and (times.is_time(cell) or fields.tick(cell) is not None) for cell in cells):
            continue
        # No video is called "start", and a row that opens with "video" beats one with "name".
        is_heading = not known.isdisjoint(lower[upper.index(video) :][:1])
        better = _keys(VIDEO)[: _keys(VIDEO).index(video)]
        if not (is_heading or lower[0] in better):
            continue
        is_as_good = known.issuperset(upper) and {video, *better}.isdisjoint(lower)
        if below > at + 1 or is_as_good:
            raise InputError(
                f"{top[at][0]} and {where.rpartition(', ')[2]} both look like the header. Remove "
                "the one that is not."
            )
        at = below
    return at


def _top(lines: Iterator[Line]) -> tuple[list[Line], InputError | None]:
    """The rows that may be the header. A fault among them may only mean a wrong delimiter."""
    top: list[Line] = []
    try:
        top.extend(itertools.islice(lines, MAX_TITLE_ROWS + 1))
    except InputError as fault:
        return top, fault
    return top, None


def _header_width(cells: list[str], wanted: Sequence[set[str]]) -> int:
    headings = [letters(cell) for cell, _ in itertools.groupby(cells) if cell]  # Merged count once.
    return 0 if any(names.isdisjoint(headings) for names in wanted) else len(headings)


def _is_total(cells: list[str]) -> bool:
    title, *sums = filter(None, cells)
    is_numeric = not any(cell[0].isalpha() for cell in sums)
    return is_numeric and letters(title) in ("total", "totals", "grandtotal", "sum")


def _fitted(where: str, cells: list[str], width: int) -> list[str]:
    if any(cells[width:]):
        raise InputError(
            f"{where} has {len(cells)} cells, but the header has {width}. "
            "Give every column a heading, and quote any value that holds the delimiter."
        )
    return cells[:width] + [""] * (width - len(cells))
