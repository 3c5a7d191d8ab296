"""The columns that tables of labels and of queries share: video, times, subset and so on."""

from owtal_jax.core.annotations import fields, groups, ids, table_times, tables, time_headings
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.records import canonical_subset
from owtal_jax.core.annotations.table_columns import Columns
from owtal_jax.core.errors import InputError

START = time_headings.START[time_headings.SECONDS]
END = time_headings.END[time_headings.SECONDS]
TIME = time_headings.TIME[time_headings.SECONDS]
SUBSET = ("subset", "split", "set", "partition")
SUBSET_FLAGS = {"train": ("is train", "is training"), "test": ("is test", "is testing")}
SUBSET_FLAGS["val"] = ("is val", "is validation")

_SUBSET_NAMES = frozenset({"train", "val", "valid", "dev", "test", "eval", "holdout"})
_OTHER_SUBSET = (
    *("data split", "dataset split", "split name", "subset name", "train test"),
    *("train test split", "dataset", "phase", "stage", "fold", "usage", "mode"),
)


def read_entries(
    columns: Columns, group_by: str | None, fps: float | None, with_points: bool = False
) -> list[Entry]:
    """An entry for each row, with no labels yet. The columns of labels are already taken."""
    table = columns.table
    cells = columns.take("video", columns.find(tables.VIDEO))
    files = [_file(*row) for row in zip(cells, table.places, strict=True)]
    timing = table_times.TimeColumns(columns, list(map(ids.without_extension, files)), fps)
    bounds = timing.bounds()
    points: table_times.Times = timing.points(bounds) if with_points else [None] * len(bounds)
    lengths = timing.durations(bounds, points)
    subsets = columns.take("subset", columns.find(SUBSET))
    named = columns.take("group", table.position(groups.headings(group_by)))
    subsets = subsets if any(subsets) else _subsets_by_content(columns, files) or subsets
    if not any(bounds) and all(point is None for point in points):
        timing.doubt_the_rest()
    else:
        timing.warn_of_an_idle_rate()
    return [
        Entry(
            where,
            file,
            bounds=span,
            subset=None if fields.is_blank(subset) else fields.subset(_whole(subset, where), where),
            duration_s=fields.duration(length, where),
            time_s=point,
            is_clock=timing.has_clocks,
            group=groups.in_cell(group, where),
        )
        for where, file, span, point, subset, length, group in zip(
            table.places, files, bounds, points, subsets, lengths, named, strict=True
        )
    ]


def _file(cell: str, where: str) -> str:
    if not cell:
        raise InputError(f"{where} names no video. Give it on every row.")
    return fields.composed(fields.unescaped(_whole(cell, where)))


def _whole(cell: str, where: str) -> str:
    if cell.count('"') == 1 and '"' in (cell[0], cell[-1]) and not cell[-2:-1].isdigit():
        raise InputError(f"{where}: {cell[:40]!r} has a stray quote. Remove it.")
    return cell


def _subsets_by_content(columns: Columns, files: list[str]) -> list[str]:
    """From the one column that holds only words such as train and test, or else from flags."""
    likely, found = columns.find(_OTHER_SUBSET), []
    for at in columns.free():
        names = set(map(canonical_subset, columns.values(at)))
        is_likely = names and names <= _SUBSET_NAMES and (len(names) > 1 or at == likely)
        if is_likely and not table_times.varies(files, map(canonical_subset, columns.cells(at))):
            found.append(at)
        elif names & {"train", "test"} and len(names) <= len(_SUBSET_NAMES):
            columns.doubts[at] = "if it names the subsets, call it subset"
    if len(found) == 1:
        return columns.take("subset", found[0])
    columns.doubts |= dict.fromkeys(found, "call the one that names the subsets subset")
    return _subsets_by_flags(columns)


def _subsets_by_flags(columns: Columns) -> list[str]:
    """From columns such as `is_test`. Rows with no flag are the rest: train, or else test."""
    flags = {
        subset: columns.take("subset", at)
        for subset, names in SUBSET_FLAGS.items()
        if (at := columns.find(names)) is not None and columns.holds_ticks(at)
    }
    rest = next((subset for subset in ("train", "test") if subset not in flags), "")
    subsets = []
    for where, *cells in zip(columns.table.places, *flags.values(), strict=True):
        ticked = [subset for subset, cell in zip(flags, cells, strict=True) if fields.tick(cell)]
        if len(ticked) > 1:
            raise InputError(f"{where} is both in {ticked[0]} and in {ticked[1]}. Tick one.")
        subsets.append(ticked[0] if ticked else rest if any(cells) else "")
    # Where flags say no by a blank, a blank is the rest too.
    says_no = rest in subsets
    return [subset or ("" if says_no else rest) for subset in subsets] if any(subsets) else []
