"""What one cell of labels holds: names, a program's printed list, or `class start end` triples."""

import ast
import re
import warnings
from collections.abc import Sequence

from owtal_jax.core.annotations import fields
from owtal_jax.core.errors import InputError

Triple = tuple[str, str, str]  # A class, its start and its end, as written.

_NAME = re.compile(r"(?:\([^()]*\)|[^,;|\n])+")  # Parentheses may hold a separator.
_IN_QUOTES = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\u201c[^\u201c\u201d]*+\u201d"""
_ITEM = re.compile(rf"({_IN_QUOTES}|None|nan|null)[\s,;|]*+", re.DOTALL)
_QUOTED_NAME = re.compile(r'\s*+"((?:[^"]|"")++)"\s*+(?:[,;|\n]|$)')
_LIST = re.compile(r"\[([^\[\]]*)\]|\{([^{}]*)\}|(?:c|set)?\(((?:[^()]|\([^()]*+\))*+)\)")
_STRUCTURE = re.compile(r"""[\[{(]\s*[\[{('"].*[\]})]|(array|list|tensor)\(\[.*""", re.DOTALL)
_NUMBERS = re.compile(r"[\d\s]+")
_STRAY_MARK = re.compile(r'"[^"]*|([^"]*[^"\d])?"|[\[{][^\]}]*|[^\[{]*[\]}]|\([\'"][^)]*')
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|NAME\?|VALUE!|DIV/0!|NUM!|NULL!)")
_TIME = r"(-?\d[\d:]{0,12}(?:[.,]\d{1,20})?)"
_TRIPLE = re.compile(rf"([^,]*?[^\s,:]):? \(?{_TIME}( | ?[-\u2013] ?){_TIME}\)?")


def read_column(places: Sequence[str], cells: Sequence[str]) -> list[list[str]]:
    """Each cell's labels. `[run]` is a list among lists, and a name among names."""
    first = dict(zip(reversed(cells), reversed(places), strict=True))
    filled = [cell for cell in first if not fields.is_blank(cell)]
    has_lists = any(map(_is_surely_a_list, filled)) or all(cell[0] in "[{" for cell in filled)
    labels = {cell: _labels(cell, first[cell], has_lists) for cell in dict.fromkeys(cells)}
    return [labels[cell] for cell in cells]


def quoted(label: str) -> str:
    """The label as a cell that gives it back: in double quotes, if it would not be otherwise."""
    name = " ".join(fields.composed(label).split())
    try:
        survives = _labels(fields.escaped(label.strip()), "", has_lists=True) == [name]
    except InputError:
        survives = False
    if not name or (survives and not triples(label)):
        return label
    return '"{}"'.format(label.replace('"', '""'))


def triples(cell: str) -> list[Triple]:
    """The segments of a cell such as `c001 0.1 3.2;c002 0.5 4.0`; none if it holds more."""
    for separators in (r"[;|\n]", r"[,;|\n]"):
        parts = [" ".join(part.split()) for part in re.split(separators, cell) if part.strip()]
        found = [match for match in map(_TRIPLE.fullmatch, parts) if match]
        if len(found) == len(parts) and all(map(_marks_times, found)):
            return [(match[1], match[2], match[4]) for match in found]
    return []


def _marks_times(match: re.Match[str]) -> bool:
    """Whole numbers may be part of a name, as in `ages 3-5`."""
    start, end = match[2], match[4]
    return not (start + end).isdecimal() or (match[3] == " " and int(start) < int(end))


def _is_surely_a_list(cell: str) -> bool:
    listed = _LIST.fullmatch(cell)
    return bool(listed and re.search(r"""^\s*(['"]|$)|[,;|]""", listed[listed.lastindex or 0]))


def _labels(cell: str, where: str, has_lists: bool) -> list[str]:
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise InputError(f"{where}: the label is the formula error {cell}. Enter it as text.")
    is_wrapped = cell[:1] + cell[-1:] in ("[]", "{}", "()") or cell.startswith('c("')
    inside = cell.removeprefix("c")[1:-1] if is_wrapped else cell
    is_printed = is_wrapped or (cell.startswith(("'", "\u201c")) and fields.unescaped(cell) == cell)
    if is_printed and (items := _items(inside.strip())):
        names = [name for name in map(str.strip, items) if not fields.is_blank(name)]
    elif _STRUCTURE.fullmatch(cell):
        raise InputError(
            f"{where}: {cell[:40]!r} is not a plain list of labels. Write them as in run; jump, "
            "and give each segment a row with its start and end."
        )
    elif (listed := _LIST.fullmatch(cell)) and (
        _is_surely_a_list(cell) or (has_lists and cell[0] in "[{")
    ):
        inside = listed[listed.lastindex or 0]
        names = inside.split() if _NUMBERS.fullmatch(inside) else _names(inside, where)
    else:
        names = _names(cell, where)
    return [fields.label(name, where) for name in names]


def _items(text: str) -> list[str]:
    """The strings of a list as Python, NumPy, R or JSON print it; none if it is anything else."""
    items, at = [], 0
    while at < len(text):
        if not (item := _ITEM.match(text, at)):
            return []
        at = item.end()
        items.append(_unquoted(item[1]))
    return items


def _unquoted(item: str) -> str:
    if item.isalpha():
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):  # Of unknown escapes, which it keeps.
            text = ast.literal_eval(item.replace("\\/", "/")) if "\\" in item else item[1:-1]
        return str(text.encode("utf-16", "surrogatepass").decode("utf-16"))  # JSON's pairs.
    except (SyntaxError, ValueError):
        return item[1:-1]


def _names(text: str, where: str) -> list[str]:
    """Those between the separators. One in double quotes is taken as it is."""
    names, at = [], 0
    while at < len(text):
        if match := _QUOTED_NAME.match(text, at):
            names.append(match[1].replace('""', '"'))
        elif match := _NAME.match(text, at):
            name = fields.unescaped(match[0].strip())
            if _STRAY_MARK.fullmatch(name):
                raise InputError(
                    f"{where}: the label {name[:40]!r} has a stray quote or bracket. Remove it, "
                    "or quote the whole cell if it holds the delimiter."
                )
            names += [] if fields.is_blank(name) else [name]
        at = match.end() if match else at + 1
    return names
