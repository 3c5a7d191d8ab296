"""Where a table's cells speak against its headings. A doubt refuses it, and changes no reading."""

import dataclasses
import re
from collections.abc import Iterator

from owtal_jax.core.annotations import fields, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.table import cells
from owtal_jax.core.annotations.table.roles import LENGTHS, TIMES, Column
from owtal_jax.core.annotations.table.rows import STATUS, Rows
from owtal_jax.core.errors import some

Doubt = tuple[str, list[Column]]  # What is wrong, and how the printed mapping has the columns.
Read = list[tuple[list[str], Entry]]

_TIME_LIKE = re.compile(r"[\[(]*+\d(?:[\d:;.,–\s\])>-]|to|ms|sec|min|[smh])*+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_TIMED_NAME = re.compile(
    r"\d(:\d\d|[.,]\d++ ?([-– ]|to) ?\d| (to )?\d|s ?[-–] ?\d)|[(\[]\d++ ?[-–] ?\d"
)
_NO_TIMES = re.compile(
    ".*(id|score|count|class)|confidence|index|no|nr|number|ordinal|fold|rank|rating|weight|age"
    "|year|day|date|trial|session|participant|subject|camera|group|width|height|novelty"
)
_SUBSET = re.compile("train(ing)?|val(id|idation)?|dev|test(ing)?|eval|holdout", re.IGNORECASE)
_NUMBERING = ("", "id", "index", "unnamed: 0")
_LONG_VIDEO_S = 4 * 3600
_ROUNDING_S = 0.051


def of_columns(rows: Rows, kind: str, is_alone: bool) -> Iterator[Doubt]:
    grid, roles, values = rows.grid, rows.roles, rows.grid.values
    if grid.rival:
        yield f"{grid.rival} and {grid.where} both look like the header. Keep one, or map it", []
    ticks = {c for c in roles if None not in map(fields.tick, values[c.at]) and not c.is_mapped}
    is_named = any(c not in ticks or "label" in grid.keys[c.at] for c in roles.of("label"))
    if kind == "label" and not (is_named or any(c.is_mapped for c in roles.of("tags"))):
        bounds = set(roles.of("start", "end"))
        ticks -= {*roles.of("tags", "video", "fully_checked", "ignore")}
        ours = [c for c in roles if c in ticks and grid.header[c.at].lower() not in _NUMBERING]
        ours = [c for c in ours if "/" not in c.unit and (c not in bounds or bounds <= ticks)]
        if any(values[c.at] for c in ours):
            yield _doubt(grid.where, ours, "holds only ticks, so may be a tag", role="tags")
        if len(flags := [c for c in roles.of("tags") if _SUBSET.fullmatch(grid.keys[c.at])]) > 1:
            yield _doubt(grid.where, flags, "may be tags, or mark the subset")
    first: dict[tuple[str, str], Column] = {}
    for column in (c for c in roles if c.role not in ("", "tags", "ignore")):
        unit = {"ms": "ms", "frames": "frames", "last_frame": "frames"}.get(column.unit, "")
        if column.role == "label" and (column.is_mapped or grid.keys[column.at][-1:].isdigit()):
            continue
        if column.unit == "min" and not column.is_mapped:
            yield _doubt(grid.where, [column], "is not in seconds. Say :min for decimal minutes")
        if (other := first.setdefault((column.role, unit), column)) != column:
            yield _doubt(grid.where, [other, column], f"are two columns for the {column.role}")
    starts = roles.of("start")
    ends = roles.of("end") or roles.of("duration") * bool(starts)
    units = [{u for role, u in first if own and role == own[0].role} for own in (starts, ends)]
    if units[0] != units[1] and not (starts and ends and starts[0].is_mapped | ends[0].is_mapped):
        fault = "gives no segment, which is a start with an end or a duration in the same unit"
        shared = max(units[0] | units[1], default="") if starts and ends else ""
        text, unsure = _doubt(grid.where, starts + ends, fault)
        alike = [dataclasses.replace(c, unit=c.unit or shared) for c in starts + ends]
        yield text, alike if shared else unsure
    may_be_blank = roles.of("video", *TIMES) and not (is_alone and grid.rows)
    is_tagged = any(values[c.at] or may_be_blank for c in roles.of("tags"))
    if not (roles.of(kind, f"video_{kind}") or is_tagged):
        hint = ". Sentences are for grounding_jax" * (kind == "label")
        yield f"{grid.where}: no column is the {kind}{hint}", []
    words = (cell for c in roles.of("") for cell in values[c.at] if not _TIME_LIKE.fullmatch(cell))
    is_told = roles.of("video") or "video" in rows.options.columns
    if not is_told and any(is_alone or ids.extension(cell) for cell in words):
        yield f"{grid.where}: no column is the video. For the file's own name, say video=*", []


def of_cells(rows: Rows) -> Iterator[Doubt]:
    where, roles, values = rows.grid.where, rows.roles, rows.grid.values
    numbers = [(c, cell) for c in roles.of(*TIMES, *LENGTHS) for cell in values[c.at]]
    marks = {m for _, cell in numbers for m in ".," if m in cell and not _THOUSANDS.fullmatch(cell)}
    for column, cell in numbers:
        decimal = marks or ({"."} if (column.unit or rows.bare_unit) in ("s", "min") else set())
        if (match := _THOUSANDS.fullmatch(cell)) and match[1] not in decimal:
            fault = f"{cell!r} may hold a decimal or a thousands mark. Write it as in 1234.5"
            yield f"{values[column.at][cell]}: {fault}", []
    bare = [column for column in roles.of(*TIMES) if not (column.unit or rows.options.unit)]
    whole = {bool(re.fullmatch(r"\d+([.,]0*)?", cell)) for c in bare for cell in values[c.at]}
    has_rate = any(values[c.at] for c in roles.of("fps")) and not rows.has_frames
    if (whole == {True} and has_rate) if rows.bare_unit == "s" else len(whole) > 1:
        yield _doubt(where, bare, "may be :frames or :s, as there is a frame rate", unit="s")
    for column in (c for c in roles.of("label") if not c.unit):
        listed = [cell for cell in values[column.at] if re.fullmatch(r"[\[{][^\]}]*.", cell)]
        if 0 < len(listed) < len(own := values[column.at]) and not any(map(cells.is_list, own)):
            fault = f"holds {listed[0][:40]!r}, which may be a :list or the :text of one class"
            yield _doubt(own[listed[0]], [column], fault, unit="list")
    for column in (c for c in roles.of("subset") if c.unit and not c.is_mapped):
        said = {fields.tick(row[column.at]) if row[column.at] else None for row in rows.grid.rows}
        if None in said and said != {None, True}:
            yield f"{where}: {column.name} has blanks, which the mapping below counts as no", []


def has_redundant_duration(rows: Rows, read: Read) -> bool:
    """Whether it only repeats end minus start. From 0, it may be a listed video's length too."""
    starts = _starts_of_repeats(rows, given := [pair for pair in read if pair[1].duration_s])
    is_the_actions = any(starts) or not rows.roles.of("video")
    return 0 < len(starts) == len(given) and is_the_actions


def _starts_of_repeats(rows: Rows, read: Read) -> list[float]:
    """Of the rows whose duration is their end minus their start, in seconds or as written."""
    starts, is_bare = [], not any(column.unit for column in rows.roles.of("duration"))
    for row, entry in read if rows.roles.of("end") else ():
        if not entry.bounds or rows.cell(row, "video_duration"):
            continue
        start, end = entry.bounds
        a, b, n = (rows.cell(row, role) for role in ("start", "end", "duration"))
        as_written = is_bare and (a + b + n).isdecimal() and float(b) - float(a) == float(n)
        if as_written or abs(end - start - (entry.duration_s or 0)) < _ROUNDING_S:
            starts.append(start if start > _ROUNDING_S else 0)
    return starts


def of_entries(rows: Rows, read: Read) -> Iterator[Doubt]:
    grid, roles, values = rows.grid, rows.roles, rows.grid.values
    if (columns := roles.of("duration")) and (given := [p for p in read if p[1].duration_s]):
        starts = _starts_of_repeats(rows, given)
        late = [(e.time_s or 0) > (e.duration_s or 0) + 1 and not e.is_clock for _, e in given]
        varies = _varies((entry.video, entry.duration_s) for _, entry in given)
        if any(starts) or 2 * sum(late) >= len(late) or varies:
            fault = "seems to be each action's, but is not end minus start on every row"
            yield _doubt(grid.where, columns, fault, role="ignore" if roles.of("end") else "")
        if len(starts) == len(given):
            fault = "may be each video's length, as below, or its action's, which is to ignore"
            yield _doubt(grid.where, columns, fault, role="video_duration")
        is_count = not columns[0].unit and all(map(str.isdecimal, values[columns[0].at]))
        if is_count and (rows.has_frames or rows.bare_unit == "frames"):
            yield _doubt(grid.where, columns, "may be :frames, like the times, or :s", unit="s")
    for column in (c for c in roles.of(*TIMES) if grid.keys[c.at] not in TIMES[:2]):
        own = [(row, e) for row, e in read if (e.time_s if column.role == "time" else e.bounds)]
        clocks = (e for row, e in own if ":" in row[column.at] and not column.is_mapped)
        past = (max(e.bounds or [e.time_s or 0]) - (e.duration_s or _LONG_VIDEO_S) for e in clocks)
        if 2 * sum(excess > 1 for excess in past) > len(own):
            yield _doubt(grid.where, [column], "may hold times of day")
    if roles.of("status") and (at := grid.position(["subject"])) is not None:
        for subject in set((rows.options.subject or "*").split("+")) - {"*", *values[at]}:
            yield f"{grid.where} has no subject {subject!r}, but {some(values[at])}", []
        if not rows.options.subject and _varies((e.video, r[at]) for r, e in read if e.labels):
            yield f"{grid.where}: a video has several subjects. Add subject=NAME, or subject=*", []
    if roles.of("fully_checked") and roles.of("rejected"):  # The review page wrote it.
        return
    has_listed = not roles.of(*TIMES) and any(entry.bounds for _, entry in read)
    if columns := [column for column in roles.of("label") if not column.unit]:
        for entry in (e for _, e in read if e.labels and not e.bounds and e.time_s is None):
            if has_listed or _TIMED_NAME.search(";".join(entry.labels)):
                fault = (
                    f"seems to hold times. Say if {entry.labels[0][:60]!r} is :segments or a :list"
                )
                yield _doubt(entry.where, columns, fault, unit="segments")
    group = grid.position([rows.options.group_by or "group"])
    skipped = (group, 0 if grid.header[0].lower() in _NUMBERING else None)
    unused = [column for column in roles.of("") if values[column.at] and column.at not in skipped]
    keys = [c for c in roles.of("video") if grid.keys[c.at] in ("id", "name") and not c.is_mapped]
    named = [c for c in roles if c in keys + unused and any(map(ids.extension, values[c.at]))]
    if keys and named and keys[0] not in named:
        yield _doubt(grid.where, [keys[0], named[0]], "are two columns that may be the video")
    if lost := {column: what for column in unused if (what := _might_hold(rows, column.at, read))}:
        yield _doubt(grid.where, [*lost], f"may hold {next(iter(lost.values()))}, but has no role")


def _might_hold(rows: Rows, at: int, read: Read) -> str | None:
    """What would be lost with a column that is not used."""
    key, values = rows.grid.keys[at], rows.grid.values[at]
    is_numeric = 2 * sum(map(bool, map(_TIME_LIKE.fullmatch, values))) >= len(values)
    is_a_note = _NO_TIMES.fullmatch(key) or any(e.bounds and row[at] in values for row, e in read)
    is_a_note = is_a_note and not re.fullmatch(r"(start|end|stop|onset|offset)(time)?\d+", key)
    statuses = {STATUS.get(ids.letters(cell)) for cell in values} if rows.roles.of("time") else ()
    may_split = not (rows.roles.of("subset") or key in ("session", "trial", "block", "condition"))
    signs = {
        "times": is_numeric and None in map(fields.tick, values) and not is_a_note,
        "the status": "start" in statuses and "stop" in statuses,
        "the subset": may_split and all(map(_SUBSET.fullmatch, values)),
        "labels under no heading": re.fullmatch(r"(Unnamed: \d+)?", rows.grid.header[at]),
    }
    return next((what for what, is_seen in signs.items() if is_seen), None)


def _varies(pairs: Iterator[tuple[str, object]]) -> bool:
    return len(distinct := set(pairs)) > len(dict(distinct))


def _doubt(where: str, columns: list[Column], fault: str, role: str = "", unit: str = "") -> Doubt:
    proposed = [dataclasses.replace(c, role=c.role if unit else role, unit=unit) for c in columns]
    return f"{where}: {some(column.name for column in proposed)} {fault}", proposed
