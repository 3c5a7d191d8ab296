"""Telling columns of ticks, whose headings are tags, from columns that we know by heading."""

import logging
from collections.abc import Collection, Sequence

from owtal_jax.core.annotations import fields, table_rows, tables, time_headings
from owtal_jax.core.annotations.table_columns import Columns, keys
from owtal_jax.core.errors import InputError, some

_STARTS = keys(*(name for names in time_headings.START.values() for name in names))
_ENDS = keys(*(name for names in time_headings.END.values() for name in names))
# "Time in ms" is one of these, though it also spells the start "time in".
_POINTS = keys(*(name for names in time_headings.TIME.values() for name in names))
_BOUNDS = _STARTS | _ENDS
_VIDEO = keys(*tables.VIDEO)
_OURS = _BOUNDS | _VIDEO | keys(*table_rows.SUBSET, *table_rows.TIME, *tables.DURATION)
_OURS |= keys(
    *time_headings.FPS, *(name for own in table_rows.SUBSET_FLAGS.values() for name in own)
)
_NEVER_TAGS = keys("video", "videos", "vid", "filename", "subset", "partition", "duration", "fps")
_NEVER_TAGS |= keys("timestamp", "id", "index", "istrain", "istest", "isval")
_NOTES = keys("note", "notes", "comment", "comments")
_SURELY_LABELS = keys("label", "labels", "class", "classes", "class_name", "label_name")
_MEASURES = keys("score", "confidence", "count", "weight", "rank", "rejected")
_NO_SLIPS = _NOTES | _NEVER_TAGS | _OURS
_MARKS = frozenset("xX✓✔☑☐")

_log = logging.getLogger(__name__)


def holds_a_tag(columns: Columns, label: int, reserved: Collection[int | None]) -> bool:
    """Whether a column headed like one of labels, such as `activity`, is a tag's among others."""
    if not columns.holds_ticks(label):
        return False
    table, style = columns.table, _style(columns, label)
    is_sure = table.keys[label] in _SURELY_LABELS
    if table.keys[label].startswith("label"):  # No tag is called so; 0 and 1 are its classes.
        return False
    if style is None and "rejected" in table.keys:
        return False  # Nothing is labelled yet.
    # Where a blank says no, a column that is all blank may be a tag's too.
    says_no = not all(map(fields.tick, columns.values(label)))
    peers = [
        at
        for at in _ticks(columns, reserved)
        if at != label and not (is_sure and table.keys[at] in _MEASURES)
        if (
            style in (own, None)
            if (own := _style(columns, at))
            else style and not says_no and table.keys[at] not in _NO_SLIPS
        )
    ]
    if _may_be_first_second(columns, peers):
        peers = [at for at in peers if table.keys[at] not in _BOUNDS]
    if peers and is_sure:
        raise InputError(
            f"{table.where}: {columns.name(label)} holds no more than ticks, like "
            f"{some(map(columns.name, peers), 3)}, so it may name classes or be one of the tags. "
            "Rename it if it is a tag, or else give the classes names."
        )
    is_tag = bool(peers) or (style == "marks" and not is_sure)
    if is_tag and style == "digits":
        _log.warning(
            "%s: %s holds only 0 and 1, like %s, so it is a tag. If it names the classes, call it "
            "label.",
            *(table.where, columns.name(label), some(map(columns.name, peers), 3)),
        )
    if style and not (is_tag or is_sure):
        _log.warning(
            "%s: the classes are %s. If they are ticks for one tag, give its column another name.",
            *(table.where, some(map(repr, sorted(columns.values(label))))),
        )
    return is_tag


def take_tags(columns: Columns, reserved: Collection[int | None]) -> dict[int, str]:
    """The tag of each column of ticks. `reserved` are columns that hold none."""
    table, found = columns.table, _ticks(columns, reserved)
    if _may_be_first_second(columns, found):
        raise InputError(
            f"{table.where}: every start is 0 and every end is 1, so they may be times or ticks. "
            "Call the columns 'start (s)' and 'end (s)', or give the tags other names."
        )
    for at in columns.free():
        if at and columns.is_unnamed(at) and columns.values(at) and columns.holds_ticks(at):
            raise InputError(
                f"{table.where}: column {at + 1} holds ticks, but has no heading. Give it its tag."
            )
    styles = {_style(columns, at) for at in found if table.keys[at] not in _NOTES}
    found = [at for at in found if table.keys[at] not in _NOTES or _style(columns, at) in styles]
    # A blank column under one of our headings is most likely ours, and ticks nothing either way.
    found = [at for at in found if table.keys[at] not in _NO_SLIPS or columns.values(at)]
    columns.roles |= dict.fromkeys(found, "ticks for tags")
    if unclear := [columns.name(at) for at in found if table.keys[at] in ("split", "set")]:
        _log.warning(
            "%s: %s holds ticks, so it is a tag. If it names the subsets, call it subset.",
            *(table.where, some(unclear)),
        )
    if keys("train", "test") <= {table.keys[at] for at in found}:
        _log.warning(
            "%s: 'train' and 'test' hold ticks, so they are tags. If they mark the subsets, call "
            "them is_train and is_test.",
            table.where,
        )
    return {at: fields.label(fields.unescaped(table.header[at]), table.where) for at in found}


def refuse_slips(columns: Columns) -> None:
    """A column left over that is mostly ticks is a tag's with a slip, which would lose the tag."""
    table = columns.table
    for at in columns.free():
        if at and columns.holds_ticks(at) and columns.values(at):
            columns.doubts.setdefault(at, "if it is a tag, rename it")
        if columns.is_unnamed(at) or table.keys[at] in _NO_SLIPS:
            continue
        filled = [pair for pair in zip(table.places, columns.cells(at), strict=True) if pair[1]]
        stray = [(where, cell) for where, cell in filled if fields.tick(cell) is None]
        if stray and 2 * len(stray) <= len(filled) and at not in columns.notes:
            where, cell = stray[0]
            raise InputError(
                f"{where}: {cell[:40]!r} under {table.header[at]!r} is neither yes nor no. "
                "Write 1 or 0, or remove the column if it is not a tag."
            )
        if stray:
            columns.doubts.setdefault(at, "not a tag, as it holds no ticks")


def _ticks(columns: Columns, reserved: Collection[int | None]) -> list[int]:
    """The columns that would be tags' in a table with no column of labels."""
    table = columns.table
    ticks = {at for at in columns.free() if columns.holds_ticks(at)}
    others = {key for at, key in enumerate(table.keys) if at not in ticks} - _POINTS
    needed: set[str] = set()
    for one, other in ((_STARTS, _ENDS), (_ENDS, _STARTS)):
        if others.isdisjoint(one) and not others.isdisjoint(other):
            needed |= one  # As when every segment starts at 0.
    video = table.position(tables.VIDEO) if others.isdisjoint(_VIDEO) else None
    return [
        at
        for at in sorted(ticks)
        if at not in reserved and at != video and not columns.is_unnamed(at)
        if (key := table.keys[at]) not in _NEVER_TAGS and key not in needed
        # No tag is called "start (s)" or "file name".
        if key not in _OURS or key in time_headings.FURTHER or table.header[at].isalpha()
    ]


def _may_be_first_second(columns: Columns, found: Sequence[int]) -> bool:
    """Whether, among these columns of ticks, a start is always 0 and an end always 1."""

    def always(headings: frozenset[str], time: str) -> bool:
        own = (at for at in found if columns.table.keys[at] in headings)
        return any({cell[0] for cell in columns.values(at)} == {time} for at in own)

    return always(_STARTS, "0") and always(_ENDS, "1")


def _style(columns: Columns, at: int) -> str | None:
    """How a column writes its ticks; None if it is blank."""
    if not (values := columns.values(at)):
        return None
    return "marks" if values & _MARKS else "words" if any(map(str.isalpha, values)) else "digits"
