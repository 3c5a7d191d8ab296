"""Charades-STA's text: one `VIDEO START END##SENTENCE` line a query."""

import re

from etils import epath

from owtal_jax.core.annotations import fields, units
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError

NAME = "Charades-STA text"

_MARK_IN_A_LINE = re.compile(r"[^#\s][ \t]*##")


def matches(path: epath.Path) -> bool:
    return bool(_MARK_IN_A_LINE.search(fields.text_of(path)))


def read(path: epath.Path, options: LabelOptions) -> list[Query]:
    return units.converted([_query(line, at) for at, line in fields.lines(path)], path, options)


def _query(line: str, where: str) -> Query:
    head, mark, text = line.partition("##")
    if not mark or len(words := head.split()) != 3:
        raise InputError(f"{where}: {line[:60]!r} is not of the form 'VIDEO START END##SENTENCE'.")
    moment = fields.interval(words[1:], where)
    return Query(fields.NO_ID, words[0], fields.sentence(text, where), (moment,))
