"""BORIS's tabular events: a row for each start, stop and point, and a file for each observation.

Up to version 7 the observation's facts stand above the table; later they are columns of it.
"""

import collections
import re
from collections.abc import Iterator, Sequence

from etils import epath

from owtal_jax.core.annotations import fields, ids
from owtal_jax.core.annotations.formats import boris, exports
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.table import workbooks
from owtal_jax.core.annotations.table.grid import Grid, read_grid
from owtal_jax.core.errors import InputError

NAME = "BORIS's tabular events"

_COLUMNS = {
    "behavior": boris.COLUMNS["behavior"],
    "time": ("Time",),
    "status": ("Status", "Behavior type"),
    "file": ("Media file path", "Media file name"),
}
_OTHERS = {"observation": boris.COLUMNS["observation"]}
_FACT = r'^"?{}"?[ ]*[\t,;|][ ]*(?:"([^"\n]*)"|(.*?))[\t,;| "]*$'


def matches(path: epath.Path) -> bool:
    return exports.any_in(path, _is_export)


def _is_export(path: epath.Path) -> bool:
    is_workbook = path.suffix.lower() == ".xlsx" and workbooks.is_workbook(path)
    may_be = is_workbook or "mediafile" in ids.letters(exports.head(path))
    try:
        return may_be and None not in map(_table(path).position, _COLUMNS.values())
    except InputError:  # ELAN's XML mentions media files too. A broken table is refused later.
        return False


def _table(path: epath.Path) -> Grid:
    return read_grid(path, [name for names in _COLUMNS.values() for name in names])


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    events, ignored = list[boris.Row](), list[str]()
    for file in exports.all_in(path, _is_export):
        table = _table(file)
        rows, unused = boris.rows_of(table, _COLUMNS | _OTHERS, options.group_by)
        facts = _facts(file) if table.position(_OTHERS["observation"]) is None else {}
        at = [at for at, name in enumerate(table.header) if name.lower().startswith("modifier")]
        modifiers = [tuple(cells[i] for i in at) for cells in table.rows]
        events += _paired([row | facts | {"export": str(file)} for row in rows], modifiers)
        ignored += unused
    boris.name_ignored(path, ignored)
    return boris.videos_of(events, path, options)


def _facts(file: epath.Path) -> boris.Row:
    """What the lines above the table say."""
    if workbooks.is_workbook(file):
        sheets = workbooks.read_sheets(file).values()
        text = "\n".join("\t".join(cells) for sheet in sheets for _, cells, _ in sheet)
    else:
        text = exports.head(file)

    def values(heading: str) -> list[str]:
        lines = (line.strip()[:1000] for line in text.split("\n"))
        found = (re.match(_FACT.format(heading), line, re.IGNORECASE) for line in lines)
        return [one[1] or one[2] or "" for one in found if one]

    return {
        "observation": next(iter(values("Observation id")), file.stem),
        "offset": next(iter(values(r"Time offset \(s\)")), ""),
        "media": "\n".join(values("Player #1")),
    }


def _paired(rows: Sequence[boris.Row], modifiers: Sequence[tuple[str, ...]]) -> Iterator[boris.Row]:
    """The rows of an aggregated export. A subject may be in one state twice, by its modifiers."""
    under_way = collections.defaultdict[tuple[str, ...], dict[tuple[str, ...], boris.Row]](dict)
    events = zip(rows, modifiers, strict=True)
    for row, own in sorted(events, key=lambda e: boris.number(e[0]["time"], e[0]["where"])):
        where, status = row["where"], row["status"].upper()
        label = fields.label(row["behavior"], where)
        starts = under_way[row["observation"], fields.composed(row["subject"]), label]
        if status == "POINT":
            yield row | {"start": row["time"], "stop": row["time"]}
        elif status == "START":
            if own in starts:
                raise _unpaired(starts[own], "STOP")
            starts[own] = row
        elif status == "STOP":
            if not starts:
                raise _unpaired(row, "START")
            start = starts.pop(own if own in starts else next(iter(starts)))
            yield start | {"start": start["time"], "stop": row["time"]}
        else:
            raise InputError(
                f"{where}: the status is {row['status'][:40]!r}. Give START, STOP or POINT."
            )
    for starts in under_way.values():
        for row in starts.values():
            raise _unpaired(row, "STOP")


def _unpaired(row: boris.Row, missing: str) -> InputError:
    return InputError(
        f"{row['where']}: {row['behavior']!r} has no {missing}. "
        "In BORIS, fix the unpaired events and export the whole observation."
    )
