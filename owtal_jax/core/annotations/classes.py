"""`data.rename`, and classes that differ only in how they are typed."""

import collections
import dataclasses
import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.records import Query, Record, Video
from owtal_jax.core.annotations.table.grid import read_grid
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

Renames = Mapping[str, str]  # A blank value makes a class background.

_HEADINGS = ("from", "to")

_log = logging.getLogger(__name__)


def read_renames(rename: files.PathLike | Renames | None) -> Renames:
    if isinstance(rename, Mapping):
        return rename
    if not rename:
        return {}
    if (path := files.open_path(rename)).is_dir() or not path.exists():
        raise InputError(
            f"data.rename: {rename} is no file. Give a table with the columns from,to."
        )
    grid, renames = read_grid(path, _HEADINGS), dict[str, str]()
    if any(grid.position([heading]) is None for heading in _HEADINGS):
        raise InputError(f"{grid.where} has the headings {some(grid.header)}. Give from and to.")
    for where, old, new in zip(
        grid.places, grid.column(["from"]), grid.column(["to"]), strict=True
    ):
        new = "" if fields.is_blank(new) else fields.label(fields.unescaped(new), where)
        if (first := renames.setdefault(fields.label(fields.unescaped(old), where), new)) != new:
            raise InputError(f"{where}: {old!r} becomes both {first!r} and {new!r}. Keep one.")
    for old, new in renames.items():
        if renames.get(new, new) != new and renames[new] != old:
            raise InputError(
                f"{rename}: {old!r} becomes {new!r}, which becomes {renames[new]!r}. "
                "Give each class its final name."
            )
    return renames


def renamed(records: list[Record], renames: Renames) -> list[Record]:
    """A query's class is its whole sentence, and one that becomes blank is left out."""
    if not renames:
        return records
    if unused := sorted(renames.keys() - _names(records)):
        _log.warning("data.rename: these labels have no %s.", some(unused, show=repr))
    changed: list[Any] = [
        _renamed(one, renames) if isinstance(one, Video) else _reworded(one, renames)
        for one in records
    ]
    return [record for record in changed if isinstance(record, Video) or record.text]


def spelling(name: str) -> str:
    """Without case, width, and the marks that part words, unless a number follows."""
    text = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[-\s_.,;:!?。、](?!\d)", "", text) or text


def check_spellings(records: Sequence[Video | Query], renames: Renames) -> None:
    """`Run` and `run` are two classes only if the user's table gives both."""
    spellings = collections.defaultdict(list)
    for name in sorted(_names([record for record in records if isinstance(record, Video)])):
        spellings[spelling(name)].append(name)
    twins = [own for own in spellings.values() if own[1:] and not {*own} <= {*renames.values()}]
    if twins:
        raise InputError(
            "Some classes differ only in letter case, width or punctuation: "
            f"{some(map(' and '.join, twins))}. Give "
            "--config.data.rename=FILE (in commands with no config, --rename), a table with the "
            f"columns from,to. Its row {twins[0][0]},{twins[0][1]} merges the two, and rows that "
            "give each its own name keep them apart."
        )


def _names(records: Sequence[Video | Query]) -> set[str]:
    names = {record.text for record in records if isinstance(record, Query)}
    for video in (record for record in records if isinstance(record, Video)):
        names.update(video.labels, (one.label for one in video.segments))
        names.update(one.label for one in video.points)
    return names


def _reworded(query: Query, renames: Renames) -> Query:
    return dataclasses.replace(query, text=renames.get(query.text, query.text))


def _renamed(record: Video, renames: Renames) -> Video:
    def action(label: str) -> str:
        return "" if fields.is_ambiguous(new := renames.get(label, label)) else new

    segments = (dataclasses.replace(one, label=action(one.label)) for one in record.segments)
    points = (dataclasses.replace(one, label=action(one.label)) for one in record.points)
    rejected = (dataclasses.replace(one, label=action(one.label)) for one in record.rejected)
    unclear = (s for s in record.segments if fields.is_ambiguous(renames.get(s.label, "")))
    return dataclasses.replace(
        record,
        labels=tuple(sorted(set(map(action, record.labels)) - {""})),
        segments=tuple(dict.fromkeys(one for one in segments if one.label)),
        points=tuple(dict.fromkeys(one for one in points if one.label)),
        rejected=tuple(one for one in rejected if one.label),
        ambiguous=(*record.ambiguous, *((one.start_s, one.end_s) for one in unclear)),
    )
