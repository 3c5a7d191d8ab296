"""Gives each column a role and a unit, from its heading and `data.columns` alone."""

import dataclasses
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from owtal_jax.core.annotations import fields, groups
from owtal_jax.core.annotations.table.grid import Grid
from owtal_jax.core.annotations.table.headings import ROLES, meaning
from owtal_jax.core.errors import InputError, some, suggest

TIMES, LENGTHS = ("start", "end", "time"), ("duration", "video_duration")

_UNITS = dict.fromkeys(TIMES + LENGTHS, "s|ms|min|frames") | {"end": "s|ms|min|frames|last_frame"}
_UNITS |= {"label": "text|list|segments", "status": "[^/]+/[^/]+", "subset": "[^/]+/[^/]+"}
_IDLE = {"label": {"query"}, "query": {"label", "time", "status"}}
_IDLE["duration"] = {*ROLES} - {"video", *LENGTHS}
_NOT_TAGS = re.compile(r"notes?|comments?|remarks?|index|unnamed\d+")
# How our own detections and summaries begin. Each of their cells is one class, whatever it holds.
_OWN = ("video,start,end,label,score,novelty", "video,label,count,total_s,mean_s,first_s")


@dataclasses.dataclass(frozen=True)
class Column:
    at: int
    name: str  # For messages.
    role: str  # Empty if it is not used.
    unit: str = ""
    is_mapped: bool = False


class Roles(list[Column]):
    def of(self, *roles: str) -> list[Column]:
        return [column for column in self if column.role in roles]

    def at(self, role: str) -> int | None:
        return next((column.at for column in self.of(role)), None)


def is_own(header: list[str]) -> bool:
    return ",".join(header[:6]) in _OWN


def named(mapping: Mapping[str, str]) -> list[str]:
    return [heading for _, heading, _ in _entries(mapping) if not heading.startswith("#")]


def resolve(
    grid: Grid, mapping: Mapping[str, str], group_by: str | None = None, kind: str = "label"
) -> Roles:
    """`kind` is the role that the table is read for: label, query or duration."""
    names = (repr(name[:40]) if name else f"column {at + 1}" for at, name in enumerate(grid.header))
    found = [Column(at, name, *meaning(grid.header[at])) for at, name in enumerate(names)]
    mapped = {column.at: column for column in _mapped(grid, mapping, found)}
    given = {column.role for column in mapped.values()} | {r for r in mapping if mapping[r] == "*"}
    has = {mapped.get(c.at, c).role for c in found if grid.keys[c.at] not in ("id", "name")} | given
    idle = given | _IDLE[kind]
    idle |= {"label"} if "tags" in given else set()
    idle |= {"status"} if "time" not in has or "end" in has else set()
    idle |= {"duration"} if "status" in given | (has - idle) else set()
    are_tags, first = kind == "label" and not has & {"label", "tags"}, dict[str, int]()
    group = grid.position(groups.headings(group_by))
    for (at, column), key in zip(enumerate(found), grid.keys, strict=True):
        role, twin = column.role, first.setdefault(key or grid.header[at], at)
        if twin != at and all(row[at] in ("", row[twin]) for row in grid.rows):
            role = "ignore"  # A heading that is merged over two columns names both.
        elif role in idle or (key in ("id", "name") and "video" in has):
            role = ""
        elif are_tags and not role and grid.header[at] and not _NOT_TAGS.fullmatch(key):
            role = "" if at == group else "tags"
        unit = "text" if role == "label" and is_own(grid.header) else column.unit
        found[at] = mapped.get(at) or Column(at, column.name, role, unit)
    return Roles(found)


def refusal(fault: object, grid: Grid, columns: Iterable[Column]) -> InputError:
    """With the headings that were found, and a mapping to paste. Later columns replace earlier."""
    pairs, tags = [], []
    for at, column in list({column.at: column for column in columns}.items())[:500]:
        values, name = {row[at] for row in grid.rows}, re.sub(r"[\s,=+:#]+", "_", grid.header[at])
        name = name if grid.keys[at] and grid.keys.count(grid.keys[at]) == 1 else f"#{at + 1}"
        if column.role == "tags" and None not in map(fields.tick, values):
            tags.append(name)
        elif column.role not in ("", "tags"):
            pairs.append(f"{column.role}={name}" + f":{column.unit}" * bool(column.unit))
        elif any(values):
            pairs.append(f"ROLE={name}")
    mapping = shlex.quote(",".join(pairs + [f"tags={'+'.join(tags)}"] * bool(tags)))
    if not any(meaning(name)[0] for name in grid.header):
        fault = f"{fault} No heading is known. If that line is no header row, add one."
    return InputError(
        f"{fault}\nHeadings found: {some(grid.header, 60, lambda name: repr(name[:60]))}. "
        "To say what they hold, complete this (it is --columns where there is no config):\n"
        f"  --config.data.columns={mapping}\n"
        f"A ROLE is one of {', '.join(ROLES)}. A time may end in :s, :ms or :frames."
    )


def _entries(mapping: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    for role in (role for role in mapping if mapping[role] != "*"):
        for entry in map(str.strip, mapping[role].split("+")):
            match = re.fullmatch(f"(.+):({_UNITS.get(role, '(?!)')})", entry)
            yield (role, match[1], match[2]) if match else (role, entry, "")


def _mapped(grid: Grid, mapping: Mapping[str, str], found: list[Column]) -> Iterator[Column]:
    """A table whose headings are all roles needs no mapping, so it may lack what one names."""
    is_plain, taken = is_own(grid.header) or {*grid.header} <= {*ROLES, "score"}, dict[int, str]()
    exact = {name: at for at, own in enumerate(grid.header) for name in (own, f"#{at + 1}")}
    for role, name, unit in _entries(mapping):
        at, (heading, _, ending) = exact.get(name, grid.position([name])), name.rpartition(":")
        if at is None and heading and grid.position([heading]) is not None:
            fault = f"in data.columns, {role}={name} ends in :{ending}, which is no unit of {role}."
            raise refusal(f"{grid.where}: {fault}", grid, found)
        if at is None and (role == "ignore" or is_plain):
            continue
        if role not in ROLES or at is None or taken.setdefault(at, role) != role:
            fault = "is no role" if role not in ROLES else "names a column that has another role"
            fault = f"names no column. {suggest(name, grid.header)}" if at is None else f"{fault}."
            raise refusal(f"{grid.where}: in data.columns, {role}={name} {fault}", grid, found)
        unit = unit or found[at].unit * bool(re.fullmatch(_UNITS.get(role, ""), found[at].unit))
        yield Column(at, found[at].name, role, unit, is_mapped=True)
