"""The visible sheets of an xlsx workbook as lines of text cells."""

import bisect
import datetime
import io
import re
import warnings
import zipfile
from typing import Any

from etils import epath

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

MAX_BYTES = 64 << 20  # Both packed and unpacked.
MAX_CELLS = 5_000_000
MAX_ROWS = 1 << 20  # Excel's own limit.

Line = tuple[str, list[str], str]  # A row's place, its cells, and its text in a text file.

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MERGED = re.compile(r"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def is_workbook(path: epath.Path) -> bool:
    files.check_stored(path)
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(4) in (_ZIP, _OLD_OFFICE)


def read_sheets(path: epath.Path) -> dict[str, list[Line]]:
    """The rows that are not blank, of each sheet by its name."""
    import openpyxl  # It refuses XML entities, as defusedxml is installed.

    if (raw := files.read_bytes(path, MAX_BYTES)).startswith(_OLD_OFFICE):
        raise InputError(f"{path} is an .xls file, or has a password. Save it as .xlsx or CSV.")
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist()) > MAX_BYTES:
            raise InputError(f"{path} unpacks too far; the limit is 64 MiB. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it drops.
            typed, computed = (
                openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=results)
                for results in (False, True)
            )
            shown = [sheet.title for sheet in typed.worksheets if sheet.sheet_state == "visible"]
            return {name: _lines(typed[name], computed[name], path, len(shown)) for name in shown}
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part provokes.
        cause = type(error.__cause__ or error).__name__
        raise InputError(f"{path} is not a readable xlsx file ({cause}). Save it again.") from error


def _lines(typed: Any, computed: Any, path: epath.Path, sheets: int) -> list[Line]:
    from openpyxl.utils import range_boundaries

    too_large = InputError(f"{path} spans over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Trim it.")
    rows, room = {}, MAX_CELLS // sheets
    for sheet in (typed, computed):
        sheet.reset_dimensions()  # Some programs state them wrongly.
    for number, (formulas, results) in enumerate(zip(typed.rows, computed.rows, strict=True), 1):
        if number * sheets > MAX_ROWS or (room := room - len(formulas)) < 0:
            raise too_large
        if formulas and any(cells := list(map(_text, formulas, results))):
            rows[number] = cells
    numbers, filled = list(rows), {number: sum(map(bool, row)) for number, row in rows.items()}
    with typed._get_source() as source:  # A sheet that openpyxl streams has no merged ranges.
        merged = _MERGED.findall(source.read().replace(b"\0", b"").decode(errors="replace"))
    for left, top, right, bottom in map(range_boundaries, merged):
        value = "".join(rows.get(top, [])[left - 1 : left])
        if not value or (right > left and filled[top] == 1):  # A title is no row of values.
            continue
        for number in numbers[bisect.bisect_left(numbers, top) : bisect.bisect(numbers, bottom)]:
            if (room := room - max(1, right - min(left - 1, len(rows[number])))) < 0:
                raise too_large
            rows[number] += [""] * (right - len(rows[number]))
            rows[number][left - 1 : right] = [value] * (right - left + 1)
    return [(f"{path}, sheet {typed.title!r}, row {n}", cells, "") for n, cells in rows.items()]


def _text(typed: Any, computed: Any) -> str:
    """A formula gives its stored result or, if no program has computed one, its own text."""
    value = typed.value if computed.value is None and computed.data_type == "n" else computed.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        # Excel takes a typed 1:30 for 90 minutes.
        tail = f":{seconds:06.3f}" if "s" in typed.number_format.lower() else " (hours and minutes)"
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}{tail}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()
