"""Moment-DETR's JSON Lines, as in QVHighlights: one object a query, with one or more moments."""

import re
from typing import Any

from etils import epath

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError

NAME = "Moment-DETR JSONL"

_FIRST_LINE = re.compile(r'\s*\{.*"(qid|query|vid|relevant_windows)"\s*:')


def matches(path: epath.Path) -> bool:
    return bool(_FIRST_LINE.match(fields.text_of(path)))


def read(path: epath.Path) -> list[Query]:
    return [_query(*line) for line in fields.json_lines(path)]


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
        duration_s=fields.duration(entry.get("duration"), f"{where}, duration"),
        subset=fields.subset(entry.get("subset"), where),
    )
