"""A spreadsheet of labels: a column that names them or a column for each, with or without times."""

import dataclasses
import logging
import re

from etils import epath

from owtal_jax.core.annotations import entries, fields, table_rows, tables
from owtal_jax.core.annotations.formats import boris
from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.errors import InputError, some

NAME = "a table of labels (CSV, TSV, xlsx or BORIS)"

_LABEL = (
    *("label", "labels", "label(s)", "tag", "tags", "class", "classes", "class_name", "label_name"),
    *("action", "actions", "activity", "activities", "behavior", "behaviour", "behaviors"),
    *("behaviours", "event", "events", "category", "categories", "annotation"),
)
_NOT_TAGS = frozenset(
    map(letters, (*tables.VIDEO, "", "index", "note", "notes", "comment", "comments", "unnamed 0"))
)
_LABEL_IN_A_CELL = re.compile(r"(?:\([^()]*\)|[^,;|\n])+")  # Brackets may hold a separator.
_PYTHON_LIST = re.compile(r"""\[\s*(['"].*['"])?\s*\]""")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|NAME\?|VALUE!|DIV/0!|NUM!|NULL!)")

_log = logging.getLogger(__name__)


def matches(path: epath.Path) -> bool:
    return tables.matches(path, {"video": tables.VIDEO}, boris.COLUMNS)


def read(path: epath.Path) -> list[Video]:
    source = tables.Source(path)
    if source.has(boris.COLUMNS):
        return boris.read(source)
    columns: tables.Columns = {"video": tables.VIDEO, "label": _LABEL}
    table = source.table(columns if source.has(columns) else {"video": tables.VIDEO})
    if not table.rows:
        return []
    rows = table_rows.read_entries(table)
    labels = _named(table) or _ticked(table)
    if bare := [row for row, names in zip(rows, labels, strict=True) if row.bounds and not names]:
        _log.warning(
            "%d rows have times but no label, so mark no action. The first is %s.",
            *(len(bare), bare[0].where),
        )
    return entries.join(
        dataclasses.replace(entry, labels=names) for entry, names in zip(rows, labels, strict=True)
    )


def _named(table: tables.Table) -> list[list[str]]:
    """Each row's labels from the label column, and from any such as `label 2`."""
    columns = [
        at
        for at, heading in enumerate(map(letters, table.header))
        if heading[-1:].isdigit()
        and heading.rstrip("0123456789") in _LABEL
        and any(fields.tick(row[at]) is None for row in table.rows)
    ]
    if (main := table.position(_LABEL)) is not None:
        columns.insert(0, main)
    if not columns:
        return []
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


def _ticked(table: tables.Table) -> list[list[str]]:
    """Each row's labels from the columns of ticks, whose headings are the tags."""
    others = {table.position(names) for names in (table_rows.SUBSET, tables.DURATION)}
    if None not in (bounds := {table.position(table_rows.START), table.position(table_rows.END)}):
        others |= bounds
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
