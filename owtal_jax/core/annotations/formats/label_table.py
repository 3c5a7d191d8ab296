"""A spreadsheet of labels: a column that names them or a column for each, with or without times."""

import dataclasses
import logging
import re

from etils import epath

from owtal_jax.core.annotations import entries, fields, groups, table_rows, tables
from owtal_jax.core.annotations.formats import boris
from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.errors import InputError, some

NAME = "a table of labels (CSV, TSV, xlsx or BORIS)"

LABEL = (
    *("label", "labels", "label(s)", "tag", "tags", "class", "classes", "class_name", "label_name"),
    *("action", "actions", "activity", "activities", "behavior", "behaviour", "behaviors"),
    *("behaviours", "event", "events", "category", "categories", "annotation"),
)
FULLY_CHECKED = "fully_checked"
REJECTED = "rejected"

_NOT_TAGS = frozenset(
    map(letters, (*tables.VIDEO, "", "index", "note", "notes", "comment", "comments", "unnamed 0"))
)
_LABEL_IN_A_CELL = re.compile(r"(?:\([^()]*\)|[^,;|\n])+")  # Brackets may hold a separator.
_TIME_IN_OTHER_UNIT = re.compile(
    r"(time|timestamp|t)(frames?|ms|msec|milliseconds|min|minutes)|frame(number|index|no|id)?"
)
_PYTHON_LIST = re.compile(r"""\[\s*(['"].*['"])?\s*\]""")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|NAME\?|VALUE!|DIV/0!|NUM!|NULL!)")

_log = logging.getLogger(__name__)


def matches(path: epath.Path) -> bool:
    return tables.matches(path, {"video": tables.VIDEO}, boris.COLUMNS)


def read(path: epath.Path, group_by: str | None = None, fps: float | None = None) -> list[Video]:
    source = tables.Source(path)
    if source.has(boris.COLUMNS):
        return boris.read(source, group_by)
    columns: tables.Columns = {"video": tables.VIDEO, "label": LABEL}
    table = source.table(columns if source.has(columns) else {"video": tables.VIDEO})
    if not table.rows:
        return []
    rows = table_rows.read_entries(table, group_by)
    named, others = _label_columns(table), _other_columns(table, group_by)
    time = table.position(table_rows.TIME)
    # Among columns of ticks, one such as "point" may be a tag's.
    if time is not None and (named or any(fields.tick(row[time]) is None for row in table.rows)):
        rows, others = table_rows.with_points(table, rows), others | {time}
    labels = _named(table, named) if named else _ticked(table, others)
    rows = [
        dataclasses.replace(row, labels=names, is_partial=_is_partial(cell, row.where))
        for row, names, cell in zip(rows, labels, table.column([FULLY_CHECKED]), strict=True)
    ]
    # Among columns of ticks, "rejected" is a tag.
    rejected = table.column([REJECTED] if named else [])
    kept = [row for row, cell in zip(rows, rejected, strict=True) if row.labels or not cell]
    if named:
        is_read = not any(row.labels and cell for row, cell in zip(rows, rejected, strict=True))
        _report_unread(table, others | {*named, table.position([REJECTED]) if is_read else None})
    if bare := [row for row in kept if (row.bounds or row.time_s is not None) and not row.labels]:
        _log.warning(
            "%d rows have times but no label, so mark no action. The first is %s.",
            *(len(bare), bare[0].where),
        )
    return entries.join(rows)


def _is_partial(cell: str, where: str) -> bool:
    if (is_checked := fields.is_blank(cell) or fields.tick(cell)) is None:
        raise InputError(
            f"{where}: {cell[:40]!r} under {FULLY_CHECKED} is neither yes nor no. Write no if the "
            "video may hold actions that are not marked."
        )
    return not is_checked


def _label_columns(table: tables.Table) -> list[int]:
    """The label column, and any such as `label 2`."""
    numbered = [
        at
        for at, heading in enumerate(map(letters, table.header))
        if heading[-1:].isdigit()
        and heading.rstrip("0123456789") in LABEL
        and any(fields.tick(row[at]) is None for row in table.rows)
    ]
    return numbered if (main := table.position(LABEL)) is None else [main, *numbered]


def _other_columns(table: tables.Table, group_by: str | None) -> set[int | None]:
    """Those that hold neither labels nor points."""
    kinds = [tables.VIDEO, table_rows.SUBSET, tables.DURATION, groups.headings(group_by)]
    kinds.append((FULLY_CHECKED,))
    bounds = {table.position(table_rows.START), table.position(table_rows.END)}
    return set(map(table.position, kinds)) | (set() if None in bounds else bounds)


def _report_unread(table: tables.Table, used: set[int | None]) -> None:
    unread = [heading for at, heading in enumerate(table.header) if heading and at not in used]
    if counts := [repr(name) for name in unread if _TIME_IN_OTHER_UNIT.fullmatch(letters(name))]:
        _log.warning(
            "%s: %s is not in seconds, so is not read. For points, give a column called time.",
            *(table.where, counts[0]),
        )
    elif unread:
        _log.info("%s: columns not used: %s.", table.where, some(map(repr, unread), 8))


def _named(table: tables.Table, columns: list[int]) -> list[list[str]]:
    return [
        [label for at in columns for label in _split(row[at], where)]
        for where, row in zip(table.places, table.rows, strict=True)
    ]


def _split(cell: str, where: str) -> list[str]:
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise InputError(f"{where}: the label is the formula error {cell}. Enter it as text.")
    listed = _PYTHON_LIST.fullmatch(cell)
    parts = _LABEL_IN_A_CELL.findall((listed[1] or "") if listed else cell)
    names = (fields.unescaped(part.strip(" '\"") if listed else part.strip()) for part in parts)
    return [fields.label(name, where) for name in names if not fields.is_blank(name)]


def _ticked(table: tables.Table, others: set[int | None]) -> list[list[str]]:
    """Each row's labels from the columns of ticks, whose headings are the tags."""
    candidates = [
        at
        for at, heading in enumerate(table.header)
        if at not in others and letters(heading) not in _NOT_TAGS
    ]
    tags = {
        at: fields.label(fields.unescaped(table.header[at]), table.where)
        for at in candidates
        if _holds_ticks(table, at)
    }
    if not any(row[at] for row in table.rows for at in tags):
        raise InputError(
            f"{table.where} has no column of labels among {some(map(repr, table.header), 8)}. "
            "Call one label, or give each tag a column of 1 and 0. Sentences are for grounding_jax."
        )
    if ignored := [repr(table.header[at]) for at in candidates if at not in tags]:
        _log.warning("%s: not read as tags, for holding no ticks: %s.", table.where, some(ignored))
    return [[tag for at, tag in tags.items() if fields.tick(row[at])] for row in table.rows]


def _holds_ticks(table: tables.Table, at: int) -> bool:
    """A column that is mostly ticks must be all ticks, so that a slip loses no tag."""
    filled = [pair for pair in zip(table.places, table.rows, strict=True) if pair[1][at]]
    stray = [(where, row[at]) for where, row in filled if fields.tick(row[at]) is None]
    if stray and 2 * len(stray) <= len(filled):
        where, cell = stray[0]
        raise InputError(
            f"{where}: {cell[:40]!r} under {table.header[at]!r} is neither yes nor no. "
            "Write 1 or 0, or remove the column if it is not a tag."
        )
    return not stray
