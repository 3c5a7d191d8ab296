"""Where a table's cells speak against its headings. A doubt refuses it, and changes no reading."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence

from owtal_jax.core.annotations import fields, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.table import cells
from owtal_jax.core.annotations.table.grid import Grid
from owtal_jax.core.annotations.table.roles import LENGTHS, TIMES, Column, Roles
from owtal_jax.core.annotations.table.rows import STATUS, Rows
from owtal_jax.core.errors import some

Doubt = tuple[str, list[Column]]  # What is wrong, and how the printed mapping has the columns.
Values = list[dict[str, str]]  # Each column's distinct cells but for blanks, with their places.

TIME_LIKE = re.compile(r"[\[(]*+\d(?:[\d:;.,–\s\])>-]|to|ms|sec|min|[smh])*+")

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_TIMED_NAME = re.compile(r"\d(:\d\d|[.,]\d++ ?([-– ]|to) ?\d| (to )?\d)|[(\[]\d++ ?[-–] ?\d")
_NO_TIMES = re.compile(
    ".*(id|score|count|class)|confidence|index|no|nr|number|ordinal|fold|rank|rating|weight|age"
    "|year|day|date|trial|session|participant|subject|camera|group|width|height|novelty"
)
_SUBSET = re.compile("train(ing)?|val(id|idation)?|dev|test(ing)?|eval|holdout", re.IGNORECASE)
_LONG_VIDEO_S = 4 * 3600


def values_of(grid: Grid) -> Values:
    rows = list(zip(grid.places, grid.rows, strict=True))
    found = ({row[at]: where for where, row in rows[::-1]} for at in range(len(grid.header)))
    return [
        {cell: own[cell] for cell in reversed(own) if not fields.is_blank(cell)} for own in found
    ]


def of_headings(grid: Grid, roles: Roles) -> Iterator[Doubt]:
    first: dict[tuple[str, str], Column] = {}
    for column in (c for c in roles if c.role not in ("", "tags", "ignore")):
        unit = {"s": "", "last_frame": "frames"}.get(column.unit, column.unit)
        is_more = column.role == "label" and (
            column.is_mapped or grid.keys[column.at][-1:].isdigit()
        )
        if not is_more and (other := first.setdefault((column.role, unit), column)) != column:
            yield _doubt(grid.where, [other, column], f"are two columns for the {column.role}")
        if unit == "min" and not column.is_mapped:
            yield _doubt(grid.where, [column], "is not in seconds. Say :min for decimal minutes")
    starts = roles.of("start")
    ends = roles.of("end") or roles.of("duration") * bool(starts)
    units = [
        {unit for role, unit in first if own and role == own[0].role} for own in (starts, ends)
    ]
    if units[0] != units[1] and not (
        starts and ends and (starts[0].is_mapped or ends[0].is_mapped)
    ):
        fault = "gives no segment, which is a start with an end or a duration in the same unit"
        yield _doubt(grid.where, starts + ends, fault)


def of_cells(grid: Grid, roles: Roles, rows: Rows, values: Values) -> Iterator[Doubt]:
    ticks = [c for c in roles if None not in map(fields.tick, values[c.at]) and not c.is_mapped]
    filled = [
        c for c in ticks if values[c.at] and (c.at or grid.header[0]) and grid.keys[c.at] != "id"
    ]
    if flags := [c for c in filled if c.role == "subset" and grid.keys[c.at].startswith("is")]:
        yield _doubt(grid.where, flags, "holds ticks. As the subset, they would be its names")
    if all(c in ticks and "label" not in grid.keys[c.at] for c in roles.of("label", "query")):
        kept = {"tags", "video", "fully_checked", "ignore"}
        kept |= {"start", "end"} if set(roles.of("start", "end")) - set(ticks) else set()
        ours = [
            c
            for c in filled
            if c.role not in kept and not any(t.is_mapped for t in roles.of("tags"))
        ]
        if ours:
            yield _doubt(grid.where, ours, "holds only ticks, so may be a tag", role="tags")
    numbers = [(c, cell) for c in roles.of(*TIMES, *LENGTHS) for cell in values[c.at]]
    marks = {m for _, cell in numbers for m in ".," if m in cell and not _THOUSANDS.fullmatch(cell)}
    for column, cell in numbers:
        decimal = marks or ({"."} if (column.unit or rows.bare_unit) in ("s", "min") else set())
        if (match := _THOUSANDS.fullmatch(cell)) and match[1] not in decimal:
            fault = f"{cell!r} may hold a decimal or a thousands mark. Write it as in 1234.5"
            yield f"{values[column.at][cell]}: {fault}", []
    bare = [column for column in roles.of(*TIMES) if not column.unit]
    whole = {bool(re.fullmatch(r"\d+([.,]0*)?", cell)) for c in bare for cell in values[c.at]}
    is_told = rows.has_frames or rows.options.unit or rows.options.fps
    if whole == {True} and not is_told and any(values[c.at] for c in roles.of("fps")):
        yield _doubt(grid.where, bare, "may be frames or seconds, beside a frame rate", unit="s")
    if len(whole) > 1 and rows.bare_unit != "s" and not rows.options.unit:
        yield _doubt(grid.where, bare, "holds more than whole counts, despite data.fps", unit="s")
    for column in (c for c in roles.of("label") if not c.unit):
        listed = [cell for cell in values[column.at] if re.fullmatch(r"[\[{][^\]}]*.", cell)]
        if 0 < len(listed) < len(own := values[column.at]) and not any(map(cells.is_list, own)):
            fault = f"holds {listed[0][:40]!r}, which may be a :list or the :text of one class"
            yield _doubt(own[listed[0]], [column], fault, unit="list")


def of_entries(
    grid: Grid, roles: Roles, rows: Rows, values: Values, read: Sequence[tuple[list[str], Entry]]
) -> Iterator[Doubt]:
    for column in (
        c for c in roles.of(*TIMES) if not c.is_mapped and grid.keys[c.at] not in TIMES[:2]
    ):
        clocks = [entry for row, entry in read if ":" in row[column.at]]
        late = (
            max(e.bounds or [e.time_s or 0]) > (e.duration_s or _LONG_VIDEO_S) + 1 for e in clocks
        )
        if 2 * sum(late) > len(clocks):
            yield _doubt(grid.where, [column], "may hold times of day")
    if (columns := roles.of("duration")) and (given := [p for p in read if p[1].duration_s]):
        yield from _of_durations(grid, columns, rows, given)
    if roles.of("fully_checked") and roles.of("rejected"):  # The review page wrote it.
        return
    has_listed = not roles.of(*TIMES) and any(entry.bounds for _, entry in read)
    tagged = [(row, e) for row, e in read if e.labels and not e.bounds and e.time_s is None]
    for column in (c for c in roles.of("label") if not c.unit):
        for row, entry in (p for p in tagged if has_listed or _TIMED_NAME.search(p[0][column.at])):
            fault = f"seems to hold times. Say if {row[column.at][:60]!r} is :segments or a :list"
            yield _doubt(entry.where, [column], fault, unit="segments")
    group = grid.position([rows.options.group_by or "group"])
    unused = [
        c for c in roles.of("") if values[c.at] and c.at != group and (c.at or grid.header[0])
    ]
    if found := {c: r for c in unused if (r := _might_be(grid, roles, c.at, values[c.at], read))}:
        what = next(iter(found.values()))
        yield _doubt(grid.where, list(found), f"may hold {what}, but has no role")


def _of_durations(
    grid: Grid, columns: list[Column], rows: Rows, given: list[tuple[list[str], Entry]]
) -> Iterator[Doubt]:
    """Beside an end or a time, `duration` is the video's."""
    spans = [(*e.bounds, e.duration_s or 0) for _, e in given if e.bounds]
    are_spans = all(abs(end - start - length) < 0.051 for start, end, length in spans)
    late = sum((e.time_s or 0) > (e.duration_s or 0) + 1 for _, e in given)
    lengths = {(entry.video, entry.duration_s) for _, entry in given}
    if (
        len(lengths) > len(dict(lengths))
        or 2 * late >= len(given)
        or (are_spans and any(s[0] for s in spans))
    ):
        fault = "seems to be each action's, but beside an end or a time it is the video's"
        yield _doubt(grid.where, columns, fault, role="ignore" if spans else "", unit="")
    counts = (rows.cell(row, "duration") for row, _ in given)
    if (
        (rows.has_frames or rows.bare_unit == "frames")
        and not columns[0].unit
        and all(map(str.isdecimal, counts))
    ):
        yield _doubt(grid.where, columns, "may be :frames, like the times, or :s", unit="s")


def _might_be(
    grid: Grid,
    roles: Roles,
    at: int,
    values: dict[str, str],
    read: Sequence[tuple[list[str], Entry]],
) -> str | None:
    """What would be lost with a column that is not used."""
    key, classes = grid.keys[at], {label for _, entry in read for label in entry.labels}
    is_numeric = 2 * sum(map(bool, map(TIME_LIKE.fullmatch, values))) >= len(values)
    is_a_note = _NO_TIMES.fullmatch(key) or any(e.bounds and row[at] in values for row, e in read)
    signs = {
        "times": is_numeric and None in map(fields.tick, values) and not is_a_note,
        "the status": roles.of("time")
        and {"start", "stop"} <= {STATUS.get(ids.letters(v)) for v in values},
        "the subset": key in ("dataset", "phase", "stage", "fold", "usage", "mode")
        and all(map(_SUBSET.fullmatch, values))
        and not roles.of("subset"),
        "the video": not roles.of("video") and any(map(ids.extension, values)),
        "more labels": re.fullmatch(r"(unnamed\d+)?", key)
        and any(row[at] in classes and row[at] not in e.labels for row, e in read),
    }
    return next((what for what, is_seen in signs.items() if is_seen), None)


def _doubt(
    where: str, columns: Iterable[Column], fault: str, role: str = "", unit: str = ""
) -> Doubt:
    proposed = [dataclasses.replace(c, role=c.role if unit else role, unit=unit) for c in columns]
    return f"{where}: {some(column.name for column in proposed)} {fault}", proposed
