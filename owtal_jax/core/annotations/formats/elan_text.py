"""ELAN's tab-delimited text or CSV: a row for each annotation, or a column for each tier.

Only the second has a header. Both give the begin, the end and perhaps the duration, each in the
same one to four units.
"""

import csv
import dataclasses
import io
import itertools
import logging
import re
import urllib.parse
from collections.abc import Iterator, Sequence

from etils import epath

from owtal_jax.core.annotations import entries, fields, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import exports
from owtal_jax.core.annotations.options import LabelOptions, pick
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.table import headings, workbooks
from owtal_jax.core.annotations.table.cells import seconds
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

NAME = "ELAN's text export"

# In the order of ELAN's columns. Headings are translated, but these ends of them are not.
_UNITS = {
    "hh:mm:ss.ms": re.compile(r"\d{1,4}:[0-5]\d:[0-5]\d(?:[.,]\d{1,3})?"),
    "ss.msec": re.compile(r"\d{1,9}(?:[.,]\d{1,20})?(?:[eE][+-]?\d\d?)?"),
    "msec": re.compile(r"\d{1,12}"),
    "frames": re.compile(r"\d{1,4}:\d\d:\d\d[:;]\d\d"),
}
_HEADING = re.compile(r".+ - (?:(hh:mm:ss\.ms|ss\.msec|msec)|(?:PAL|NTSC)\b.*)", re.IGNORECASE)
_ORDER = {"end": 1, "dur": 2}  # For English headings that were moved.
_MEDIA = re.compile(r'"?#(.+?) -- offset: (-?\d+)')
_AUDIO = (".aac", ".aif", ".aiff", ".flac", ".m4a", ".mp3", ".ogg", ".wav")
_SAMPLE_ROWS = 50

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Row:
    """`video` is what the lines above the row name, if anything."""

    where: str
    cells: list[str]
    video: str | None
    offset_ms: str = "0"


@dataclasses.dataclass(frozen=True)
class _Times:
    """The columns of the begin and the end, both in `unit`, and the first after all the times."""

    unit: str
    begin: int
    end: int
    after: int


def matches(path: epath.Path) -> bool:
    return exports.any_in(path, _is_export)


def _is_export(path: epath.Path) -> bool:
    lines = exports.head(path).split("\n")
    try:
        rows = list(_rows("\n".join(lines[:_SAMPLE_ROWS]), path))
    except InputError:
        return False
    if any(row.video or _headed(row.cells) for row in rows):
        return True
    if not rows or not (times := _unheaded(rows)):
        return False
    # Other tables lack a header too, so something must be ELAN's own.
    cells, units = rows[0].cells, times.end - times.begin
    has_duration = times.after - times.begin == 3 * units
    return not ids.extension(cells[0]) and (
        units > 1
        or any(map(_is_document, cells))
        or (times.begin == 2 and (has_duration or not cells[1]))
        or (has_duration and times.unit == "hh:mm:ss.ms")
    )


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    exported = [list(_marks(file)) for file in exports.all_in(path, _is_export)]
    tiers = dict.fromkeys(tier for marks in exported for tier, _ in marks)
    wanted = pick("label", options.columns.get("label"), tiers, None, f"{path} has the tiers")
    _log.info("%s: labels come from the tiers %s.", path, some(sorted(wanted), 10))
    return [
        video
        for marks in exported
        for video in entries.join(
            row if tier in wanted else Entry(row.where, row.file) for tier, row in marks
        )
    ]


def _rows(text: str, file: epath.Path) -> Iterator[_Row]:
    lines = text.split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS]
    mark = max("\t;,", key=lambda mark: sum(line.count(mark) > 1 for line in lines))
    quote = None if mark == "\t" else '"'  # ELAN quotes only its CSV.
    reader = csv.reader(io.StringIO(text), delimiter=mark, quotechar=quote, skipinitialspace=True)
    video, offset, is_linked = None, "0", False
    try:
        for raw in reader:
            cells = [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in raw]
            if media := _MEDIA.match(mark.join(cells)):
                name = exports.file_name(urllib.parse.unquote(media[1]))
                if not is_linked and not name.lower().endswith(_AUDIO):
                    video, offset, is_linked = name, media[2], True
            elif len(filled := list(filter(None, cells))) == 1 and _is_document(filled[0]):
                video, offset, is_linked = _stem(filled[0].removeprefix("#")), "0", False
            elif filled and not filled[0].startswith("```"):  # A pasted table keeps its fence.
                is_linked = False
                yield _Row(f"{file}, line {reader.line_num}", cells, video, offset)
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: {error}. Export it again.") from error


def _is_document(cell: str) -> bool:
    return cell.lower().endswith(".eaf")


def _stem(cell: str) -> str:
    return exports.file_name(cell)[:-4] if _is_document(cell) else cell


def _headed(cells: Sequence[str]) -> _Times | None:
    units = {
        at: (found[1] or "frames").lower()
        for at, cell in enumerate(cells)
        if (found := _HEADING.fullmatch(cell))
    }
    alike = [at for at, unit in units.items() if unit == units[min(units)]]
    alike.sort(key=lambda at: _ORDER.get(cells[at][:3].lower(), 0))
    return _Times(units[alike[0]], alike[0], alike[1], max(units) + 1) if alike[1:] else None


def _unheaded(rows: Sequence[_Row]) -> _Times | None:
    """A participant or an annotation may be a number too, so a duration that agrees decides."""
    columns = list(itertools.islice(zip(*(row.cells for row in rows), strict=False), 15))
    units = list(map(_unit, columns))
    found = []
    for begin, count in itertools.product((2, 1, 0), (4, 3, 2, 1)):
        first, second, third = (units[begin + n * count :][:count] for n in range(3))
        if len(first) < count or first != second or first != [u for u in _UNITS if u in first]:
            continue
        has_duration = third == first
        if has_duration and first[0] != "frames":
            own = zip(*columns[begin::count][:3], strict=True)
            times = ([_seconds(cell, first[0]) for cell in row] for row in own)
            has_duration = all(abs(end - start - length) < 0.002 for start, end, length in times)
        found.append(_Times(first[0], begin, begin + count, begin + (2 + has_duration) * count))
    return max(found, key=lambda times: (times.after - times.begin, -times.begin), default=None)


def _unit(column: Sequence[str]) -> str:
    order = ("hh:mm:ss.ms", "msec", "ss.msec", "frames")
    return next((unit for unit in order if all(map(_UNITS[unit].fullmatch, column))), "")


def _seconds(cell: str, unit: str) -> float:
    return round(seconds(cell, "", "ms" if unit == "msec" else "s"), 6)


def _marks(file: epath.Path) -> Iterator[tuple[str, Entry]]:
    """Each annotation with its tier."""
    rows = list(_rows(files.read_text(file, workbooks.MAX_BYTES), file))
    header = next((row.cells for row in rows if _headed(row.cells)), [])
    if header:
        rows = list(itertools.dropwhile(lambda row: row.cells != header, rows))
        rows = [row for row in rows if row.cells != header]
    times = _headed(header) if header else _unheaded(rows)
    if times is None or times.unit == "frames":
        raise InputError(
            f"{file}: not every row has a begin and an end time in the same columns. Export it "
            "from ELAN with both, as hh:mm:ss.ms, ss.msec or msec."
        )
    for row in rows:
        named, marks = _by_column(row, header) if header else _by_row(row, times)
        video, bounds = row.video or named or file.stem, _bounds(row, times)
        for tier, text in marks or [("", "")]:
            # As in an .eaf file, a mark needs no text in a tier for each behaviour.
            labels = [fields.label(text or tier, row.where)] if text or tier else []
            yield tier, Entry(row.where, video, labels, bounds)


def _by_row(row: _Row, times: _Times) -> tuple[str, list[tuple[str, str]]]:
    """The file that the row names, and its tier and text."""
    text, *rest = row.cells[times.after :] or [""]
    named = next(map(_stem, filter(_is_document, rest)), "")
    return named, [(row.cells[0] if times.begin else "", text)]


def _by_column(row: _Row, header: Sequence[str]) -> tuple[str, list[tuple[str, str]]]:
    if any(row.cells[len(header) :]):
        raise InputError(f"{row.where} has more cells than the header. Export it again.")
    named, marks = "", []
    for heading, cell in zip(header, row.cells, strict=False):
        if _is_document(cell) or (headings.meaning(heading)[0] == "video" and ids.extension(cell)):
            named = named or _stem(cell)
        elif cell and not _HEADING.fullmatch(heading) and heading.lower() != "tier":
            marks.append((heading, cell))
    return named, marks


def _bounds(row: _Row, times: _Times) -> tuple[float, float]:
    if row.offset_ms.strip("-0"):
        raise InputError(
            f"{row.where}: {row.video} has an offset of {row.offset_ms} ms, and the export does "
            "not say whether its times include that. Give the .eaf file."
        )
    cells = ["".join(row.cells[at : at + 1]) for at in (times.begin, times.end)]
    for cell in cells:
        if not _UNITS[times.unit].fullmatch(cell):
            raise InputError(f"{row.where}: {cell[:40]!r} is not a time in {times.unit}.")
    start, end = (_seconds(cell, times.unit) for cell in cells)
    if end < start:
        raise InputError(
            f"{row.where} ends at {end:g} s, before it begins. Export it from ELAN with both the "
            "begin and the end time."
        )
    return start, end
