"""Features in one CSV or TSV file a video: a line for each row, and a column for each channel."""

import contextlib
import csv
import functools
import io
import json
import pathlib
import re
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.core import suffixes
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features.formats import notices, numpy_files
from owtal_jax.core.features.formats.arrays import LazyArray, Reader
from owtal_jax.core.storage import files

# Headings of columns that say where or what a row is. A label among the channels would leak.
_NOT_A_CHANNEL = re.compile(
    r"(unnamed0|index|idx|id|row|t|sec|secs|seconds|(time|seconds)elapsed|elapsedtime"
    r"|(time|timestamp|frametime|elapsed|start|end|stop)(time|s|sec|secs|seconds|[mun]s)?"
    r"|(frame|video|face|clip|snippet)(s|id|idx|index|no|num|number|name)?|file|filename"
    r"|(label|class|action|activity|behaviou?r|subject)(s|id)?|scorer|bodyparts|coords)"
)
_SNIFFED_BYTES = 1 << 16
_MANY = 8  # Steps, which a channel seldom takes upwards by chance.

Line = tuple[int, list[str]]
Layout = tuple[int, int]  # The number of columns, and the place of the first channel.


def reader(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    """A folder's tables of labels or results are not features, even if they are all it holds."""
    tables = [file for file in found if file.suffix.lower() in suffixes.CSV]
    if path.is_dir():
        tables = [file for file in tables if not _is_about_videos(file)]
    return CsvFiles(tables, path) if tables else None


class CsvFiles(Reader):
    def __init__(self, tables: Sequence[pathlib.Path], given: pathlib.Path) -> None:
        self.files = numpy_files.by_id(tables, given)
        self._read = functools.lru_cache(1)(_read)
        self._first: tuple[pathlib.Path, list[str]] | None = None

    @contextlib.contextmanager
    def open(self, video_id: str) -> Iterator[list[LazyArray]]:
        names, rows, _ = self._read(path := self.files[video_id], self._layout)
        if names:
            first, wanted = self._first = self._first or (path, names)
            if names != wanted and sorted(names) == sorted(wanted):
                raise InputError(f"{path} has the columns of {first} in another order. Use one.")
        yield [LazyArray(rows.shape, rows.dtype, rows.copy)]

    @functools.cached_property
    def _layout(self) -> Layout:
        """That of the longest file. A few rows do not show whether a column holds times."""
        if len(self.files) == 1:
            return 0, 0
        try:
            return _read(max(self.files.values(), key=lambda file: file.stat().st_size), (0, 0))[2]
        except (InputError, OSError):  # Its fault is told when its own turn comes.
            return 0, 0

    def close(self) -> None:
        self._read.cache_clear()


def _is_about_videos(path: pathlib.Path) -> bool:
    """Whether it has a column of videos and few others, as `video,start,end,label` has."""
    with path.open("rb") as file:
        head = file.read(_SNIFFED_BYTES)
    first = head.decode(json.detect_encoding(head), "ignore").strip().partition("\n")[0]
    names = [_plain(name) for name in re.split("[,;\t]", first)]
    return len(names) < 16 and any(re.fullmatch("(video|file)(id|name)?", n) for n in names)


def _read(path: pathlib.Path, usual: Layout) -> tuple[list[str], Float[np.ndarray, "T D"], Layout]:
    """The channels' headings, if they have any, and their values."""
    lines = _lines(path)
    start = _first_row(lines)
    if not (body := lines[start:]):
        if start > 3:
            raise InputError(f"{path} has no line of numbers. Give features, a row on each line.")
        return [], np.zeros((0, 1)), usual
    width = len(body[0][1])
    for number, cells in body:
        if len(cells) != width:
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells, but line {body[0][0]} has {width}. "
                "Give every row the same channels."
            )
    columns = list(zip(*(cells for _, cells in body), strict=True))
    headings = _headings(path, lines[:start], columns)
    names = [" ".join(filter(None, own)) for own in zip(*headings, strict=True)]
    kept = [at for at in range(width) if _is_channel(at, [h[at] for h in headings], columns[at])]
    # pandas heads columns by their numbers, and a title fills one cell.
    if sum(bool(name.strip("0123456789 ")) for name in names) <= 1:
        if width == usual[0]:
            kept = [at for at in kept if at >= usual[1]]
        else:
            kept = _without_times(path, kept, columns)
    if not kept:
        raise InputError(f"{path} has no column of features. Give a column for each channel.")
    ignored = sorted(set(range(width)).difference(kept))
    if unused := some((names and names[at]) or f"column {at + 1}" for at in ignored):
        message = f"{path}: not taken for features, here and in files like it: {unused}."
        notices.once((path.parent, unused), message)
    rows = np.empty((len(body), len(kept)))
    for row, (number, cells) in zip(rows, body, strict=True):
        try:
            row[:] = [float(cells[at]) for at in kept]
        except ValueError:
            at = next(at for at in kept if not _is_number(cells[at]))
            raise InputError(
                f"{path}, line {number}, column {at + 1}: {cells[at][:40]!r} is not a number. "
                "Give every row a value for each channel."
            ) from None
    return [names[at] for at in kept] if names else [], rows, (width, kept[0])


def _lines(path: pathlib.Path) -> list[Line]:
    """The numbered lines that are not blank, as cells with decimal points."""
    text = files.read_text(path).removeprefix("# ")  # As NumPy's savetxt marks its header.
    last = text.rstrip().rpartition("\n")[2]
    delimiter = next((mark for mark in "\t;, " if mark in last.strip()), ",")
    table = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    lines = [(table.line_num, cells) for cells in table if len(cells) > 1 or "".join(cells).strip()]
    # Between rows, a line of empty cells is a row without values, and must not shift the times.
    filled = [at for at, (_, cells) in enumerate(lines) if "".join(cells).strip()]
    lines = lines[filled[0] : filled[-1] + 1] if filled else []
    width = max(
        (at + 1 for _, row in lines for at, cell in enumerate(row) if cell.strip()), default=0
    )
    lines = [(number, cells[:width]) for number, cells in lines]
    if delimiter in "\t;" and "," in text:
        return [(number, [cell.replace(",", ".") for cell in cells]) for number, cells in lines]
    return lines


def _first_row(lines: list[Line]) -> int:
    """Where the headings end. pandas heads columns 0, 1, 2 and so on, perhaps beside named ones."""
    for at, (_, cells) in enumerate(lines):
        numbers = [cell.strip() for cell in cells if _is_number(cell)]
        is_counting = at == 0 and len(numbers) > 1 and numbers == [*map(str, range(len(numbers)))]
        # A short row of whole numbers may count by chance.
        if is_counting and (len(cells) > 3 or any("." in "".join(row) for _, row in lines[1:])):
            continue
        if numbers or any(cell.strip() in ("NA", "N/A", "#N/A") for cell in cells):
            return at
    return len(lines)


def _headings(
    path: pathlib.Path, lines: list[Line], columns: Sequence[Sequence[str]]
) -> list[list[str]]:
    """Those of the first lines that head every column. Any above them are titles."""
    rows, width = [[cell.strip() for cell in cells] for _, cells in lines], len(columns)
    if rows and len(rows[-1]) == width - 1 and _is_index(columns[0]):
        rows[-1].insert(0, "")  # R gives its row names no heading.
    if rows and len(rows[-1]) != width and sum(map(bool, rows[-1])) > 1:
        raise InputError(
            f"{path} has {len(rows[-1])} headings over {width} columns. Give each one."
        )
    return [row for row in rows if len(row) == width]


def _is_channel(position: int, headings: list[str], cells: Sequence[str]) -> bool:
    if any(_NOT_A_CHANNEL.fullmatch(_plain(heading)) for heading in headings):
        return False
    if position == 0 and not any(headings) and (headings or (len(cells) > 2 and _is_index(cells))):
        return False
    return any(map(_is_number, cells)) or not all(map(str.strip, cells))


def _without_times(
    path: pathlib.Path, kept: list[int], columns: Sequence[Sequence[str]]
) -> list[int]:
    """With no headings to tell, the first columns are times or counts if they rise evenly."""
    for skipped, at in enumerate(kept):
        if len(columns[at]) < 3 or not all(map(_is_number, columns[at])):
            return kept[skipped:]
        with np.errstate(invalid="ignore"):  # Infinite values are refused later.
            steps = np.diff(np.array(columns[at], float))
        if not (steps > 0).all():
            return kept[skipped:]
        # Times that are rounded, as 0.03, 0.07, 0.10 are, step a little unevenly.
        if not np.allclose(steps, steps.mean(), rtol=0.25 if len(steps) >= _MANY else 0.01, atol=0):
            if len(steps) >= _MANY:
                notices.once(
                    (path.parent, at),
                    f"{path}: column {at + 1} rises in every row, but unevenly, so it is taken for "
                    "a channel. If it holds times, remove it or give it the heading time.",
                )
            return kept[skipped:]
    return kept


def _is_index(cells: Sequence[str]) -> bool:
    """Whether a column numbers the rows, or names them."""
    counts = ([*map(str, range(first, first + len(cells)))] for first in (0, 1))
    return [cell.strip() for cell in cells] in counts or not any(map(_is_number, cells))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
