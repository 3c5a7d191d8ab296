"""A spreadsheet of labels, or a folder with one for each video."""

import itertools

from etils import epath

from owtal_jax.core.annotations import entries
from owtal_jax.core.annotations.formats import boris, class_folders
from owtal_jax.core.annotations.options import DEFAULTS, LabelOptions
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.table import reader, roles
from owtal_jax.core.annotations.table.grid import read_grid
from owtal_jax.core.errors import InputError

NAME = "a table of labels (CSV, TSV, xlsx or BORIS)"
FULLY_CHECKED = "fully_checked"


def matches(path: epath.Path) -> bool:
    """Class folders may hold features as CSV, or a list of their videos."""
    if not (reader.matches(path) and path.is_dir() and class_folders.matches(path)):
        return reader.matches(path)
    try:
        columns = roles.resolve(grid := read_grid(file := next(reader.tables_in(path))), {})
    except InputError:
        return False
    has_words = file.parent != path and any(cell.isalpha() for own in grid.values for cell in own)
    return bool(has_words or columns.of("label", "start")) and not columns.of("video")


def read(path: epath.Path, options: LabelOptions = DEFAULTS) -> list[Video]:
    grids = reader.grids_in(path, options, "label")
    first, video = next(grids)
    is_boris = None not in map(first.position, boris.COLUMNS.values())
    if is_boris and not (path.is_dir() or first.rival):
        return boris.read(first, options)
    tables = itertools.chain([(first, video)], grids)
    return entries.join(
        entry
        for grid, video in tables
        for entry in reader.entries_of(grid, options, "label", video, not path.is_dir())
    )
