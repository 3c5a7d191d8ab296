"""Moment-DETR's JSON Lines, as in QVHighlights: one object a query, with one or more moments."""

import re
from typing import Any

from etils import epath

from owtal_jax.core.annotations import fields, units
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

NAME = "Moment-DETR JSONL"

_FIRST_LINE = re.compile(r'\s*\{.*"(qid|query|vid|relevant_windows)"\s*:.*')
_KEYS = frozenset({"qid", "query", "vid", "relevant_windows"})


def matches(path: epath.Path) -> bool:
    if not (line := _FIRST_LINE.match(fields.text_of(path))):
        return False
    try:
        return not _KEYS.isdisjoint(files.parse_json(line[0], str(path)))
    except InputError:  # `read` names the fault.
        return True


def read(path: epath.Path, options: LabelOptions) -> list[Query]:
    lines = list(fields.json_lines(path))
    queries = [_query(*line) for line in lines]
    rates = {q.video: units.stated_rate(line[2]) for q, line in zip(queries, lines, strict=True)}
    return units.converted(queries, path, options, rates)


def _query(where: str, qid: int | str, entry: dict[str, Any]) -> Query:
    if missing := [key for key in ("vid", "query", "relevant_windows") if key not in entry]:
        raise InputError(
            f'{where} has no "{missing[0]}". The layout is '
            '{"qid": 0, "vid": ID, "query": TEXT, "relevant_windows": [[START, END]]}.'
        )
    if not isinstance(windows := entry["relevant_windows"], list) or not windows:
        raise InputError(f'{where}: "relevant_windows" must list at least one [start, end].')
    return Query(
        id=qid,
        video=fields.name(entry["vid"], f"{where}, vid"),
        text=fields.sentence(entry["query"], f"{where}, query"),
        moments=tuple(fields.interval(pair, f"{where}, relevant_windows") for pair in windows),
        duration_s=units.stated_duration(entry, where),
        subset=fields.subset(entry.get("subset"), where),
    )
