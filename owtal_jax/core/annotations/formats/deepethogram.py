"""DeepEthogram's `<video>_labels.csv`: a row for each frame, and a column for each behaviour."""

import itertools
import logging
import re
from collections.abc import Iterator

from etils import epath

from owtal_jax.core.annotations import entries, fields, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import exports
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.table import roles
from owtal_jax.core.annotations.table.grid import Grid, read_grid
from owtal_jax.core.errors import InputError

NAME = "DeepEthogram labels"

_ENDING = "_labels"
_BACKGROUND = "background"
_NUMBERS = ("", "unnamed: 0", "index", "frame", "frames")  # pandas leaves their heading blank.
_HEADER = re.compile(
    r'^ *"?background"? *[,;\t|]|[,;\t|] *"?background"? *(?:[,;\t|]|$)',
    re.IGNORECASE | re.MULTILINE,
)
_ROW = re.compile(r'^ *"?-?\d', re.MULTILINE)
_HEAD_CHARACTERS = 2000
_MAX_DEPTH = 2  # From the project, through DATA, to a video's folder.

_log = logging.getLogger(__name__)


def matches(path: epath.Path) -> bool:
    return any(_files(path))


def _is_export(file: epath.Path) -> bool:
    header = _HEADER.search(text := exports.head(file), 0, _HEAD_CHARACTERS)
    if not (header and _ROW.search(text, header.end())) or text.lstrip()[0] in "{[<":
        return False
    return not roles.resolve(read_grid(file, [_BACKGROUND]), {}).of("video")


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    sources: dict[str, epath.Path] = {}
    for file in _files(path, is_known=True):
        if (first := sources.setdefault(video := _video(file), file)) != file:
            raise InputError(f"{first} and {file} both label {video!r}. Keep one.")
    return entries.join(
        row for video, file in sources.items() for row in _entries(video, file, options)
    )


def _video(file: epath.Path) -> str:
    """An imported file keeps its own name, in the folder that a project names after the video."""
    if file.stem.endswith(_ENDING) or file.parent.parent.name != "DATA":
        return ids.without_extension(file.stem.removesuffix(_ENDING))
    return file.parent.name


def _entries(video: str, file: epath.Path, options: LabelOptions) -> Iterator[Entry]:
    table = read_grid(file, [_BACKGROUND])
    filled = [at for at, key in enumerate(table.header) if key or any(r[at] for r in table.rows)]
    numbers = next((at for at in filled if table.header[at].lower() in _NUMBERS), None)
    if numbers is not None:
        _check_numbers(table, numbers)
    is_partial = False
    for at in filled:
        if at == numbers or table.keys[at] == _BACKGROUND:
            continue
        heading, first, cells = table.header[at], 0, [row[at] for row in table.rows]
        if any(cells) and all(_number(cell) is None for cell in cells):
            _log.warning("%s: %r holds no numbers, so it is not used.", table.where, heading)
            continue
        for value, run in itertools.groupby(map(_number, cells)):
            where, last = table.places[first], first + sum(1 for _ in run)
            if value not in (1, 0, -1):
                raise InputError(
                    f"{where}: {cells[first][:40]!r} under {heading!r} is not 1, 0 or -1, which "
                    "stands for a frame that is not yet labelled."
                )
            if value == 1:
                bounds = options.seconds(video, first, where), options.seconds(video, last, where)
                yield Entry(where, video, [fields.label(heading, table.where)], bounds)
            is_partial, first = is_partial or value == -1, last
    duration_s = options.end_s(video, len(table.rows), str(file))
    yield Entry(table.where, video, duration_s=duration_s, is_partial=is_partial)


def _check_numbers(table: Grid, at: int) -> None:
    """A row's position is its time, so no frame may be missing."""
    start = int(bool(table.rows) and _number(table.rows[0][at]) == 1)
    for frame, (where, row) in enumerate(zip(table.places, table.rows, strict=True), start):
        if _number(row[at]) != frame:
            raise InputError(
                f"{where} is frame {row[at][:40]!r}, not {frame}. Give every frame a row, in order."
            )


def _number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _files(path: epath.Path, depth: int = 0, is_known: bool = False) -> Iterator[epath.Path]:
    """Where the folder `is_known` to be a project, a misshapen `_labels.csv` is not passed over."""
    if not path.is_dir():
        is_named = path.name.endswith(f"{_ENDING}.csv")
        may_be = path.suffix.lower() == ".csv" and not path.stem.endswith("_predictions")
        if (is_known and is_named) or ((may_be or not depth) and _is_export(path)):
            yield path
    elif depth <= _MAX_DEPTH:
        for child in fields.children(path):
            yield from _files(child, depth + 1, is_known)
