"""A spreadsheet of labels: a column that names them or a column for each, with or without times."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence

from etils import epath

from owtal_jax.core.annotations import (
    entries,
    fields,
    groups,
    label_cells,
    table_rows,
    tables,
    tag_columns,
)
from owtal_jax.core.annotations.formats import boris
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.table_columns import Columns, keys
from owtal_jax.core.errors import InputError, some

NAME = "a table of labels (CSV, TSV, xlsx or BORIS)"

LABEL = (
    *("label", "labels", "label(s)", "tag", "tags", "class", "classes", "class_name", "label_name"),
    *("action", "actions", "activity", "activities", "behavior", "behaviour", "behaviors"),
    *("behaviours", "event", "events", "category", "categories", "annotation", "verb"),
)
FULLY_CHECKED = "fully_checked"
REJECTED = "rejected"

_FIRST_LABEL = tuple(f"{heading} 1" for heading in LABEL)
_BOUNDS = (table_rows.START, table_rows.END)
# How our own detections and summaries begin. Each of their cells is one class, whatever it holds.
_OWN_HEADERS = (
    ["video", "start", "end", "label", "score", "novelty"],
    ["video", "label", "count", "total_s", "mean_s", "first_s"],
)

_log = logging.getLogger(__name__)


def matches(path: epath.Path) -> bool:
    return tables.matches(path, {"video": tables.VIDEO}, boris.COLUMNS)


def read(path: epath.Path, group_by: str | None = None, fps: float | None = None) -> list[Video]:
    """`fps` is the rate of times that are in frames, where the table states none."""
    source = tables.Source(path)
    if source.has(boris.COLUMNS):
        return boris.read(source, group_by)
    wanted: tables.Columns = {"video": tables.VIDEO, "label": (*LABEL, *_FIRST_LABEL)}
    table = source.table(wanted if source.has(wanted) else {"video": tables.VIDEO})
    if not table.rows:
        return []
    if _is_a_title_over_ticks(table):
        table = source.table({"video": tables.VIDEO})
    columns = Columns(table := _with_a_row_for_each_segment(table))
    checked = columns.take("fully checked or not", columns.find([FULLY_CHECKED]))
    reserved = {table.position(groups.headings(group_by))}
    named = _take_label_columns(columns, reserved)
    labels = _named(columns, named) if named else _ticked(columns, reserved)
    for at in named:
        _refuse_overflow(columns, at, labels)
    rejected = _take_rejected(columns, labels)
    rows = table_rows.read_entries(columns, group_by, fps, with_points=True)
    if not named:
        tag_columns.refuse_slips(columns)
    rows = [
        dataclasses.replace(row, labels=names, is_partial=_is_partial(cell, row.where))
        for row, names, cell in zip(rows, labels, checked, strict=True)
    ]
    columns.report(max(rows, key=lambda row: (bool(row.labels), bool(row.bounds))))
    kept = [row for row, cell in zip(rows, rejected, strict=True) if row.labels or not cell]
    if bare := [row for row in kept if (row.bounds or row.time_s is not None) and not row.labels]:
        _log.warning(
            "%d rows have times but no label, so mark no action. The first is %s.",
            *(len(bare), bare[0].where),
        )
    return entries.join(rows)


def is_own(header: list[str]) -> bool:
    """Whether we wrote a table with this header, so that its labels are read as they stand."""
    return header[:6] in _OWN_HEADERS


def _is_a_title_over_ticks(table: tables.Table) -> bool:
    """As "Video, tags" is, where the next row heads the videos and only ticks lie below it."""
    if keys(*table.rows[0]).isdisjoint(keys(*tables.VIDEO)):
        return False
    first, *rest = table.column(LABEL)
    return fields.tick(first) is None and any(rest) and None not in map(fields.tick, rest)


def _with_a_row_for_each_segment(table: tables.Table) -> tables.Table:
    """Charades' layout, where a cell lists `class start end`, with columns for the times."""
    if is_own(table.header) or (at := table.position(LABEL)) is None:
        return table
    given = zip(table.rows, *map(table.column, _BOUNDS), strict=True)
    cells = ["" if start or end else row[at] for row, start, end in given]
    parsed = {cell: label_cells.triples(cell) for cell in set(cells) if not fields.is_blank(cell)}
    # A few cells among many may be names that end in two whole numbers.
    timed = [cell for cell, found in parsed.items() if found]
    if 2 * len(timed) <= len(parsed) and all(
        (start + end).isdecimal() for cell in timed for _, start, end in parsed[cell]
    ):
        return table
    header, bounds = list(table.header), []
    for names, side in zip(_BOUNDS, ("start", "end"), strict=True):
        if (position := table.position(names)) is None:
            position, header = len(header), [*header, side]
        bounds.append(position)
    places, rows = [], []
    for where, row, cell in zip(table.places, table.rows, cells, strict=True):
        if parsed.get(cell) == []:
            raise InputError(
                f"{where}: {cell[:60]!r} is not a list of 'class start end', as other cells of its "
                "column are. Correct it, or give the table columns called start and end."
            )
        segments: Sequence[tuple[str, ...]] = parsed.get(cell) or [()]
        for triple in segments:
            places.append(where)
            rows.append(row + [""] * (len(header) - len(row)))
            for position, part in zip((at, *bounds), triple, strict=False):
                rows[-1][position] = part
            if len(rows) * len(header) > tables.MAX_CELLS:
                raise InputError(f"{where}: the segments fill over {tables.MAX_CELLS:,} cells.")
    if any(len(found) > 1 for found in parsed.values()):
        _log.info("%s: the labels list 'class start end', which gives start and end.", table.where)
    elif timed:
        _log.warning(
            "%s: labels such as %r are read as 'class start end'. If the numbers belong to the "
            "name, join them to it, as in speed_0.5_1.0.",
            *(table.where, min(timed)[:60]),
        )
    return tables.Table(table.where, header, places, rows)


def _take_label_columns(columns: Columns, reserved: set[int | None]) -> list[int]:
    """The label column, and any such as `label 2`. None in a table of ticks."""
    table = columns.table
    found = [
        at
        for at, heading in enumerate(table.keys)
        if heading[-1:].isdigit() and heading.rstrip("0123456789") in LABEL
        if not columns.holds_ticks(at)
    ]
    tags: set[int] = set()
    while (main := table.position(LABEL, without=tags)) is not None:
        if found or is_own(table.header) or not tag_columns.holds_a_tag(columns, main, reserved):
            found.insert(0, main)
            break
        tags.add(main)
    for at in found:
        columns.take("labels", at)
    if found and (classes := columns.find([f"{table.keys[found[0]]} class"])) is not None:
        columns.notes[classes] = "call it label to have its classes instead"  # EPIC-KITCHENS.
    return found


def _named(columns: Columns, named: list[int]) -> list[list[str]]:
    table = columns.table
    if not is_own(table.header):
        each = (label_cells.read_column(table.places, columns.cells(at)) for at in named)
        return [[label for own in row for label in own] for row in zip(*each, strict=True)]
    cells = zip(map(fields.unescaped, columns.cells(named[0])), table.places, strict=True)
    labels = [[fields.label(cell, where)] if cell else [] for cell, where in cells]
    names = dict.fromkeys(label for own in labels for label in own)
    if odd := [repr(name) for name in names if label_cells.quoted(name) != name]:
        _log.warning(
            "%s heads a model's output, so each of these is the name of one class: %s.",
            *(table.where, some(odd)),
        )
    return labels


def _refuse_overflow(columns: Columns, at: int, labels: list[list[str]]) -> None:
    """Cells that run on from the labels under no heading are notes, unless one names a class."""
    after = columns.doubt_overflow(at, "if it holds more labels, call it 'label 2'")
    classes = {label for own in labels for label in own}
    for where, row, own in zip(columns.table.places, columns.table.rows, labels, strict=True):
        for position in itertools.takewhile(row.__getitem__, after):
            if row[position] in classes and row[position] not in own:
                raise InputError(
                    f"{where}: {row[position][:40]!r} is in column {position + 1}, which has no "
                    "heading. Call it 'label 2' if it holds more labels, or else 'notes'."
                )


def _ticked(columns: Columns, reserved: set[int | None]) -> list[list[str]]:
    """Each row's labels from the columns of ticks, whose headings are the tags."""
    table, tags = columns.table, tag_columns.take_tags(columns, reserved)
    if not any(row[at] for row in table.rows for at in tags):
        tag_columns.refuse_slips(columns)
        raise InputError(
            f"{table.where} has no column of labels among {some(map(repr, table.header), 8)}. "
            "Call one label, or give each tag a column of 1 and 0. Sentences are for grounding_jax."
        )
    yes = {cell for at in tags for cell in columns.values(at) if fields.tick(cell)}
    return [[tag for at, tag in tags.items() if row[at] in yes] for row in table.rows]


def _take_rejected(columns: Columns, labels: list[list[str]]) -> list[str]:
    """The column counts only where its rows have no label. Among ticks, it is already a tag."""
    cells = columns.cells(at := columns.find([REJECTED]))
    if not any(own and cell for own, cell in zip(labels, cells, strict=True)):
        columns.take("rejected proposals", at)
    return cells


def _is_partial(cell: str, where: str) -> bool:
    if (is_checked := fields.is_blank(cell) or fields.tick(cell)) is None:
        raise InputError(
            f"{where}: {cell[:40]!r} under {FULLY_CHECKED} is neither yes nor no. Write no if the "
            "video may hold actions that are not marked."
        )
    return not is_checked
