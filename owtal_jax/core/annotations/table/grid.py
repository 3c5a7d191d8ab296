"""Reads a table, be it delimited text or a workbook, into a header and rows of text."""

import collections
import contextlib
import csv
import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from etils import epath

from owtal_jax.core.annotations.fields import is_blank
from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.annotations.table import workbooks
from owtal_jax.core.annotations.table.headings import meaning
from owtal_jax.core.annotations.table.workbooks import MAX_BYTES, MAX_CELLS, Line
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

MAX_TITLE_ROWS = 50

_MARKDOWN = re.compile(r"```|(?=.*\|)[\s|:]*+--[\s|:-]*+$")
_TOTALS = re.compile(r"\t*+(grand )?(totals?|sum):?[\t\d.,:%-]*", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Grid:
    """Rows of stripped cells under a header, each as wide as it."""

    where: str  # The header's file and line.
    header: list[str]
    places: list[str]  # The same for each row.
    rows: list[list[str]]
    delimiter: str = ""  # A workbook has none.
    rival: str = ""  # The place of another line that could as well be the header.

    @functools.cached_property
    def keys(self) -> list[str]:
        return list(map(letters, self.header))

    @functools.cached_property
    def values(self) -> list[dict[str, str]]:
        """Each column's distinct cells but for blanks, with the first place of each."""
        found: list[dict[str, str]] = [{} for _ in self.header]
        for where, row in zip(self.places, self.rows, strict=True):
            for own, cell in zip(found, row, strict=True):
                own.setdefault(cell, where)
        return [{cell: own[cell] for cell in own if not is_blank(cell)} for own in found]

    def position(self, names: Sequence[str]) -> int | None:
        """The column with the first of these headings, whatever their case and punctuation."""
        return next((self.keys.index(key) for key in map(letters, names) if key in self.keys), None)

    def column(self, names: Sequence[str]) -> list[str]:
        at = self.position(names)
        return ["" if at is None else row[at] for row in self.rows]


def read_grid(
    path: epath.Path, named: Collection[str] = (), wanted: str = "", delimiters: str = ",;\t|"
) -> Grid:
    """The header has most of the `named` headings, and then of ours; its sheet, a `wanted` role."""
    sheets = workbooks.read_sheets(path) if workbooks.is_workbook(path) else {}
    text = "" if workbooks.is_workbook(path) else files.read_text(path, MAX_BYTES) + "\n"
    keys, fits, header_at = set(map(letters, named)) - {""}, {}, {}
    for name in sheets or delimiters:
        top: list[list[str]] = []
        with contextlib.suppress(InputError):  # It may only mean that the delimiter is wrong.
            lines = sheets.get(name) or split(text, name[:1], path)
            top.extend(cells for _, cells, _ in itertools.islice(lines, MAX_TITLE_ROWS + 1))
        widths = collections.Counter(map(len, top))
        if ranks := [_rank(cells, keys, widths[len(cells)]) for cells in top]:
            at = header_at[name] = ranks.index(best := max(ranks))
            roles = {meaning(cell)[0] for cell in top[at]} & {"video", wanted or "video"}
            fits[name] = (best[0], len(roles), best[1] > 0) if sheets else best
    name, *rivals = [name for name in fits if fits[name] == max(fits.values())] or [delimiters[0]]
    if sheets and rivals and any(fits[name] if wanted else fits[name][:1]):
        raise InputError(f"{path}: the sheets {some([name, *rivals])} each hold a table. Keep one.")
    lines = sheets.get(name) or split(text, name, path)
    return _grid(path, lines, header_at.get(name, 0), "" if sheets else name, keys)


def _rank(cells: list[str], named: set[str], rows_as_wide: int = 0) -> tuple[int, ...]:
    """Where no heading is known, the header is the first row of words in the usual width."""
    distinct = set(cells[:500]) - {""}
    roles = {meaning(cell)[0] for cell in distinct} - {""}
    known = len(roles) if len(roles) > 1 or ("video" in roles and len(distinct) > 1) else 0
    mapped = len(named.intersection(map(letters, distinct)))
    usual = 0 if known or mapped or len(cells) < 2 else rows_as_wide
    return mapped, known, usual, sum(not cell[0].isdigit() for cell in distinct)


def _grid(path: epath.Path, lines: Iterable[Line], at: int, mark: str, named: set[str]) -> Grid:
    if not (top := list(itertools.islice(lines := iter(lines), MAX_TITLE_ROWS + 2))):
        raise InputError(f"{path} is empty. Give a header row, and a row for each label.")
    pairs = zip(top[at][1], top[min(at + 1, len(top) - 1)][1], strict=False)
    if any(letters(a) == letters(b) and meaning(a)[0] == "video" for a, b in pairs):
        at = min(at + 1, len(top) - 1)  # A header of two rows heads the videos in both.
    (where, header, written), best = top[at], _rank(top[at][1], named)
    rivals = (
        place
        for row, (place, cells, _) in enumerate(top)
        if (rank := _rank(cells, named))[1] > 1
        and cells != header
        and (rank == best or row < at - 1)
    )
    grid = Grid(where, header, [], [], mark, "" if best[0] else next(rivals, ""))
    # In prose, a space follows the comma.
    bare_mark = re.compile(re.escape(mark) + ("" if f"{header[0]}{mark} " in written else "(?! )"))
    for place, cells, _ in itertools.chain(top[at + 1 :], lines):
        if (len(grid.rows) + 1) * (width := len(header)) > MAX_CELLS:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells. Remove unused columns.")
        swallowed = [len(bare_mark.findall(cell)) for cell in cells if mark and "\n" in cell]
        if any(swallowed) and (max(swallowed) >= width - 1 or len(cells) < width):
            raise InputError(f"{place} opens a quote that takes in other rows. Remove it.")
        if any(cells[width:]):
            raise InputError(
                f"{place} has {len(cells)} cells, but the header has {width}: {some(header, 20)}. "
                "Give every column a heading, and quote any value that holds the delimiter."
            )
        if cells != header and not _TOTALS.fullmatch("\t".join(cells)):
            grid.places.append(place)
            grid.rows.append((cells + [""] * width)[:width])
    return grid


def split(text: str, mark: str, path: epath.Path) -> Iterator[Line]:
    """The rows that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)
    copy, done = io.StringIO(text), 0
    try:
        for cells in reader:
            written = "".join(itertools.islice(copy, reader.line_num - done))
            if '"' in written and any("\n" in c or mark in c for c in cells):
                tight = written if mark == " " else re.sub(r'" +', '"', written)
                list(csv.reader(io.StringIO(tight), reader.dialect, strict=True))
                if any(cell.startswith(("\n", mark)) and "\n" in cell[:-1] for cell in cells):
                    raise csv.Error("a quote stands alone")  # As a ditto mark does.
            # Joining files leaves their byte-order marks at the starts of lines.
            cells = [cell.strip().strip("\ufeff\u200b") for cell in cells]
            if any(cells) and not _MARKDOWN.match(written):
                yield f"{path}, line {done + 1}", cells, written
            done = reader.line_num
    except csv.Error as error:
        fault = "opens a quote that does not close its cell" if '"' in text else "has a long cell"
        raise InputError(f"{path}, line {done + 1} {fault} ({error}). Correct it.") from error
