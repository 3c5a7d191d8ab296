"""What one cell holds. Each function sees that cell alone; `where` names its row in messages."""

import ast
import fractions
import re
import warnings

from owtal_jax.core.annotations import fields
from owtal_jax.core.errors import InputError

NUMBER = re.compile(r"[+-]?(?:\d++[.,]?\d*+|[.,]\d++)(?:e[+-]?\d++)?", re.IGNORECASE)
TIMECODE = re.compile(r"(\d{1,2}):([0-5]\d):([0-5]\d)([:;])(\d\d)")
SECONDS_IN = {"": 1, "s": 1, "ms": 0.001, "min": 60}

_WITH_UNIT = re.compile(rf"({NUMBER.pattern})\s*+(?:(ms)(?:ec)?|s|secs?|seconds?)?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d+|:\d{3})?)(?: ?s)?")
_RATE = re.compile(r"(\d{1,6}(?:[.,]\d{1,20}|/[1-9]\d{0,5})?)\s*+(?:fps)?", re.IGNORECASE)
_TIME = r"(-?\d[\d:]{0,12}+(?:[.,]\d{1,20}+)?)"
_SEGMENT = re.compile(rf"([^,]*?[^\s,:]):?(?: | ?[(\[]){_TIME}(?: | ?(?:[-–]|to) ?){_TIME}[)\]]?")
_NAME = re.compile(r"(?:\([^()]*\)|[^,;|\n])+")  # Parentheses may hold a separator.
_IN_QUOTES = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|“[^“”]*+”"""
_ITEM = re.compile(rf"(?:({_IN_QUOTES})|None|nan|null)[\s,;|]*+", re.DOTALL)
_QUOTED_NAME = re.compile(r'\s*+"((?:[^"]|"")++)"\s*+(?:[,;|\n]|$)')
_LIST = re.compile(r"\[([^\[\]]*)\]|\{([^{}]*)\}|(?:c|set)?\(((?:[^()]|\([^()]*+\))*+)\)")
_STRUCTURE = re.compile(r"""[\[{(]\s*[\[{('"].*[\]})]|(array|list|tensor)\(\[.*""", re.DOTALL)
_STRAY_MARK = re.compile(r'"[^"]*|([^"]*[^"\d])?"|[\[{][^\]}]*|[^\[{]*[\]}]|\([\'"][^)]*')
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|NAME\?|VALUE!|DIV/0!|NUM!|NULL!)")


def seconds(cell: str, where: str, unit: str = "s") -> float:
    """A number of `unit`s, unless the cell shows its own. A comma is a decimal mark."""
    if clock := _CLOCK.fullmatch(cell):
        minutes = 60 * int(clock[1] or 0) + int(clock[2])
        return round(60 * minutes + float(re.sub("[,:]", ".", clock[3])), 6)
    if not (match := _WITH_UNIT.fullmatch(cell)):
        remedy = "Write it as 1234.5 or 0:12.5, in plain digits with no thousands marks."
        raise InputError(f"{where}: {cell[:40]!r} is not a time. {remedy}")
    scale = SECONDS_IN[unit if match[1] == cell else "ms" if match[2] else "s"]
    time = fields.seconds(match[1].replace(",", "."), where)
    return time if scale == 1 else round(time * scale, 6)


def timecode_frame(code: re.Match[str], rate: int, where: str) -> int:
    """The frame of an SMPTE timecode. A semicolon marks drop-frame counting."""
    if int(code[5]) >= rate:
        raise InputError(f"{where}: {code[0]!r} is no timecode at {rate} frames a second.")
    minutes = 60 * int(code[1]) + int(code[2])
    dropped = (minutes - minutes // 10) * (rate // 15) * (code[4] == ";" and rate % 30 == 0)
    return (60 * minutes + int(code[3])) * rate + int(code[5]) - dropped


def rate(cell: str, where: str) -> float:
    if (match := _RATE.fullmatch(cell)) and (fps := fractions.Fraction(match[1].replace(",", "."))):
        return float(fps)
    raise InputError(f"{where}: {cell[:40]!r} is not a frame rate. Give one such as 29.97.")


def segments(cell: str, where: str) -> list[tuple[str, str, str]]:
    """The class, start and end of each part, as in `c1 0.1 3.2;c2 0.5 4.0`."""
    for separators in (r"[;|\n]", r"[,;|\n]"):
        parts = [" ".join(part.split()) for part in re.split(separators, cell) if part.strip()]
        if len(found := [*filter(None, map(_SEGMENT.fullmatch, parts))]) == len(parts):
            return [(match[1], match[2], match[3]) for match in found]
    raise InputError(f"{where}: {cell[:60]!r} is not a list of 'class start end'. Correct it.")


def name(cell: str, where: str) -> str:
    if cell.count('"') == 1 and '"' in (cell[0], cell[-1]) and not cell[-2:-1].isdigit():
        raise InputError(f"{where}: {cell[:40]!r} has a stray quote. Remove it.")
    return fields.composed(fields.unescaped(cell))


def is_list(cell: str) -> bool:
    listed = _LIST.fullmatch(cell)
    return bool(listed and re.search(r"""^\s*(['"]|$)|[,;|]""", listed[listed.lastindex or 0]))


def labels(cell: str, where: str) -> list[str]:
    """Names between separators, or a list as Python, NumPy, R or JSON print it."""
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise InputError(f"{where}: the label is the formula error {cell}. Enter it as text.")
    is_wrapped = cell[:1] + cell[-1:] in ("[]", "{}", "()") or cell.startswith('c("')
    inside = cell.removeprefix("c")[1:-1].strip() if is_wrapped else cell
    is_printed = is_wrapped or (cell.startswith(("'", "“")) and fields.unescaped(cell) == cell)
    if is_printed and re.fullmatch(f"(?:{_ITEM.pattern})++", inside, re.DOTALL):
        items = (_unquoted(item).strip() for item in _ITEM.findall(inside))
        return [fields.label(name, where) for name in items if not fields.is_blank(name)]
    if _STRUCTURE.fullmatch(cell):
        raise InputError(f"{where}: {cell[:40]!r} is not a plain list of labels, as run; jump is.")
    if (listed := _LIST.fullmatch(cell)) and (is_list(cell) or cell[0] in "[{"):
        cell = listed[listed.lastindex or 0]
        cell = ";".join(cell.split()) if re.fullmatch(r"[\d\s]+", cell) else cell
    names, at = [], 0
    while at < len(cell):
        if match := _QUOTED_NAME.match(cell, at):
            names.append(match[1].replace('""', '"'))
        elif match := _NAME.match(cell, at):
            if _STRAY_MARK.fullmatch(name := fields.unescaped(match[0].strip())):
                raise InputError(f"{where}: {name[:40]!r} has a stray quote or bracket. Remove it.")
            names += [] if fields.is_blank(name) else [name]
        at = match.end() if match else at + 1
    return [fields.label(name, where) for name in names]


def quoted(label: str) -> str:
    """The label as a cell that gives it back: in double quotes, if it would not be otherwise."""
    name = " ".join(fields.composed(label).split())
    try:
        survives = labels(fields.escaped(label.strip()), "") == [name]
    except InputError:
        survives = False
    return label if survives or not name else '"{}"'.format(label.replace('"', '""'))


def _unquoted(item: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of unknown escapes, which it keeps.
            text = ast.literal_eval(item.replace("\\/", "/")) if "\\" in item else item[1:-1]
        return str(text.encode("utf-16", "surrogatepass").decode("utf-16"))  # JSON's pairs.
    except (SyntaxError, ValueError):
        return item[1:-1]
