"""The sheets of an xlsx workbook as lines of text cells, as if each had been saved as CSV."""

import bisect
import datetime
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from etils import epath

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

MAX_BYTES = 64 << 20  # Both packed and unpacked.
MAX_CELLS = 5_000_000  # Counting the blank ones before a row's last.
MAX_ROWS = 1 << 20  # Excel's own limit.

Line = tuple[str, list[str]]  # A row's place, for messages, and its cells.

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_workbook(path: epath.Path) -> bool:
    files.check_stored(path)
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(4) in (_ZIP, _OLD_OFFICE)


def read_sheets(path: epath.Path) -> dict[str, list[Line]]:
    """The rows that are not blank, of each visible sheet by its name."""
    raw = files.read_bytes(path, MAX_BYTES)
    if raw.startswith(_OLD_OFFICE):
        raise InputError(f"{path} is an .xls file, or has a password. Save it as .xlsx or CSV.")
    try:
        _check_unpacked_size(raw, path)
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it drops.
            return _sheets(raw, path)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part provokes.
        cause = error.__cause__ or error
        raise InputError(
            f"{path} is not a readable xlsx workbook ({type(cause).__name__}). "
            "Save it again as .xlsx or CSV."
        ) from error


def _check_unpacked_size(raw: bytes, path: epath.Path) -> None:
    # zipfile stops at a member's declared size, so the directory cannot understate it.
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES:
        raise InputError(
            f"{path} unpacks to {size >> 20} MiB; the limit is {MAX_BYTES >> 20} MiB. "
            "Save the sheet of labels as CSV."
        )


def _sheets(raw: bytes, path: epath.Path) -> dict[str, list[Line]]:
    book = _open(raw, computed=False)
    rows = list(_rows(book, path))
    results = rows
    if any(cell.data_type == "f" for _, _, cells in rows for cell in cells):
        results = list(_rows(_open(raw, computed=True), path))
    sheets: dict[str, dict[int, list[str]]] = {}
    for (sheet, number, typed), (_, _, computed) in zip(rows, results, strict=True):
        if any(cells := list(itertools.starmap(_text, zip(typed, computed, strict=True)))):
            sheets.setdefault(sheet, {})[number] = cells
    room = MAX_CELLS
    for sheet, own in sheets.items():
        for count in _unmerge(own, _merged_ranges(book[sheet])):
            if (room := room - count) < 0:
                raise InputError(f"{path} merges over {MAX_CELLS:,} cells. Unmerge them.")
    return {
        sheet: [(f"{path}, sheet {sheet!r}, row {number}", cells) for number, cells in own.items()]
        for sheet, own in sheets.items()
    }


def _merged_ranges(sheet: Any) -> list[tuple[int, int, int, int]]:
    """Left, top, right and bottom, from 1. A sheet that openpyxl streams does not give them."""
    from openpyxl.utils import range_boundaries
    from openpyxl.xml.functions import iterparse

    ranges = []
    with sheet._get_source() as source:
        if b"mergeCell" not in (xml := source.read()).replace(b"\0", b""):  # Also in UTF-16.
            return []
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}mergeCell"):
            ranges.append(range_boundaries(element.get("ref")))
        element.clear()
    return ranges


def _unmerge(rows: dict[int, list[str]], ranges: list[tuple[int, int, int, int]]) -> Iterator[int]:
    """Gives each merged cell's value to all that it spans, and first yields how many that is."""
    numbers = list(rows)
    filled = {number: sum(map(bool, cells)) for number, cells in rows.items()} if ranges else {}
    for left, top, right, bottom in ranges:
        value = "".join(rows.get(top, [])[left - 1 : left])
        if not value or (right > left and filled[top] == 1):  # A title is no row of values.
            continue
        for number in numbers[bisect.bisect_left(numbers, top) : bisect.bisect(numbers, bottom)]:
            cells = rows[number]
            yield max(1, right - min(left - 1, len(cells)))
            cells += [""] * (right - len(cells))
            cells[left - 1 : right] = [value] * (right - left + 1)


def _open(raw: bytes, computed: bool) -> Any:
    import openpyxl  # It refuses XML entities, as defusedxml is installed.

    return openpyxl.load_workbook(
        io.BytesIO(raw), read_only=True, data_only=computed, keep_links=False
    )


def _rows(book: Any, path: epath.Path) -> Iterator[tuple[str, int, Any]]:
    rows = count = 0
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # Some programs state them wrongly.
        for number, cells in enumerate(sheet.iter_rows(), 1):
            rows, count = rows + 1, count + len(cells)
            if rows > MAX_ROWS or count > MAX_CELLS:
                raise InputError(
                    f"{path} spans over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. "
                    "Delete the unused ones."
                )
            if cells:
                yield sheet.title, number, cells


def _text(typed: Any, computed: Any) -> str:
    """A formula gives its stored result or, if no program has computed one, its own text."""
    value = typed.value if computed.value is None and computed.data_type == "n" else computed.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        hours_and_minutes = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        if "s" not in typed.number_format.lower():  # Excel takes a typed 1:30 for 90 minutes.
            return f"{hours_and_minutes} (hours and minutes)"
        return f"{hours_and_minutes}:{seconds:06.3f}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()
