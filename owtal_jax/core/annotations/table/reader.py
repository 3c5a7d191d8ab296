"""Takes a table, or a folder with one for each video, through every step, and says how."""

import dataclasses
import logging
from collections.abc import Iterator

from etils import epath

from owtal_jax.core.annotations import entries, fields, groups
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.table import checks, roles, workbooks
from owtal_jax.core.annotations.table.grid import Grid, read_grid
from owtal_jax.core.annotations.table.rows import Rows
from owtal_jax.core.errors import InputError, some

SUFFIXES = (".csv", ".tsv", ".xlsx")

_log = logging.getLogger(__name__)


def tables_in(path: epath.Path, depth: int = 8) -> Iterator[epath.Path]:
    """The file itself, or the tables below the folder. Excel's lock files start with ~$."""
    if not path.is_dir():
        yield path
    for child in fields.children(path) if depth and path.is_dir() else ():
        if child.is_dir() or (child.suffix.lower() in SUFFIXES and child.name[:2] != "~$"):
            yield from tables_in(child, depth - 1)


def matches(path: epath.Path) -> bool:
    """Whether the file is a table by its extension, its kind, or a delimiter in its first lines."""
    if path.is_dir() or path.suffix.lower() in SUFFIXES or workbooks.is_workbook(path):
        return any(tables_in(path))
    head = fields.text_of(path)[:10_000].lstrip()
    return not head.startswith(("{", "[", "<")) and any(mark in head for mark in ",;\t|")


def grids_in(path: epath.Path, options: LabelOptions, kind: str) -> Iterator[tuple[Grid, str]]:
    """Each table, with the video that it is named after. `kind` is label or query."""
    for file in tables_in(path):
        name = file.name if file == path else str(file).removeprefix(str(path)).lstrip("/\\")
        yield read_grid(file, roles.named(options.columns), kind), name.removesuffix(file.suffix)


def entries_of(
    grid: Grid,
    options: LabelOptions,
    kind: str = "label",
    video: str = "",
    is_alone: bool = True,
    quiet: bool = False,
) -> list[Entry]:
    """`video` is that of a table with no column for it."""
    columns = roles.resolve(grid, options.columns, options.group_by, kind)
    rows, proposed = Rows(grid, columns, options, video), []

    def refuse(doubts: Iterator[checks.Doubt]) -> None:
        for fault, changed in doubts:
            proposed.extend(changed)
            raise InputError(f"{fault}.")

    try:
        refuse(checks.of_columns(rows, kind, is_alone))
        refuse(checks.of_cells(rows))
        if checks.has_redundant_duration(rows, read := list(rows)):
            read = [(row, dataclasses.replace(entry, duration_s=None)) for row, entry in read]
            columns[:] = [
                dataclasses.replace(c, role="ignore") if c.role == "duration" else c
                for c in columns
            ]
        if kind != "duration" and not roles.is_own(grid.header):
            refuse(checks.of_entries(rows, read))
        entries.join(found := [entry for _, entry in read])  # For its refusals.
        for entry in (e for e in found if kind == "query" and e.labels and not e.bounds):
            raise InputError(f"{entry.where} has a sentence, but no start and end.")
    except InputError as error:
        raise roles.refusal(error, grid, [*columns, *proposed]) from error
    if found and kind != "duration" and not quiet:
        _report(rows, read, logging.INFO if is_alone else logging.DEBUG)
    return found if found or columns.of("video") else [Entry(grid.where, video)]


def _report(rows: Rows, read: checks.Read, level: int) -> None:
    said, group = [], rows.grid.position(groups.headings(rows.options.group_by))
    for column in rows.roles:
        unit = column.unit or rows.bare_unit * (column.role in roles.TIMES)
        role = "group" if column.at == group else f"{column.role}:{unit}".rstrip(":")
        said.append(f"{column.name} as {role}" if role else f"{column.name} not used")
    _log.log(level, "%s: columns: %s.", rows.grid.where, some(said, 60))
    one = max((entry for _, entry in read), key=lambda e: (bool(e.labels), bool(e.bounds)))
    times = " to ".join(f"{t:.10g} s" for t in one.bounds or [one.time_s] if t is not None)
    facts = filter(None, (f"video {one.video!r}", some(one.labels, show=repr), times, one.subset))
    _log.log(level, "For example, %s is read as: %s.", one.where, ", ".join(facts))
    timed = (entry for row, entry in read if not (entry.labels or rows.cell(row, "rejected")))
    if bare := [entry.where for entry in timed if entry.bounds or entry.time_s]:
        _log.warning("%d rows have times but no label, so mark no action: %s.", len(bare), bare[0])
