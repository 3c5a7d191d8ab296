"""Checked values that every format needs. `where` names the file and entry in messages."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Iterator
from typing import Any

from etils import epath

from owtal_jax.core.annotations.records import Interval
from owtal_jax.core.annotations.table import workbooks
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

NO_ID = ""  # Of a query whose file gives it none.

_BLANKS = frozenset({"", "-", "–", "—", "na", "n/a", "nan", "null", "none"})
_TICKS = dict.fromkeys(("x", "y", "yes", "true", "✓", "✔", "☑"), True)
_TICKS |= dict.fromkeys(("n", "no", "false", "☐", *_BLANKS), False)
_ESCAPED_FORMULA = re.compile(r"^'(?='*+\s*[=+\-@])")


def seconds(value: Any, where: str) -> float:
    """A finite time, from a number or its text."""
    try:
        time = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        time = math.nan
    if not math.isfinite(time):
        raise InputError(f"{where}: {reprlib.repr(value)} is not a time. Give seconds, as in 12.5.")
    return time


def interval(value: Any, where: str) -> Interval:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError(f"{where}: {reprlib.repr(value)} is not a segment. Give [start, end].")
    return seconds(value[0], where), seconds(value[1], where)


def duration(value: Any, where: str) -> float | None:
    """None for a blank or zero, which is what tools write for a video they could not open."""
    if value is None or value == "":
        return None
    if (length := seconds(value, where)) < 0:
        raise InputError(f"{where}: the duration {length:g} is negative. Correct or remove it.")
    return length or None


def name(value: Any, where: str) -> str:
    """An id, label or subset, from text, UTF-8 bytes or a class number."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    if isinstance(text, bool) or not isinstance(text, str | int) or not str(text).strip():
        raise InputError(f"{where}: {reprlib.repr(value)} is not a name. Give non-empty text.")
    return str(text).strip()


def label(value: Any, where: str) -> str:
    """A name with single spaces."""
    return " ".join(composed(name(value, where)).split())


def composed(text: str) -> str:
    """With each accented letter as one character; macOS stores them as two."""
    return unicodedata.normalize("NFC", text)


def is_blank(cell: str) -> bool:
    return cell.casefold() in _BLANKS


def tick(cell: str) -> bool | None:
    """Whether the cell says yes; None if it says neither yes nor no."""
    try:
        return {0.0: False, 1.0: True}[float(cell.replace(",", "."))]
    except (KeyError, ValueError):
        return _TICKS.get(cell.casefold())


def escaped(text: str) -> str:
    """The cell that `unescaped` turns into this text."""
    return f"'{text}" if _ESCAPED_FORMULA.match(f"'{text}") else text


def unescaped(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running text as a formula."""
    return _ESCAPED_FORMULA.sub("", cell)


def subset(value: Any, where: str) -> str | None:
    return None if value in (None, "") else label(value, f"{where}, subset").lower()


def sentence(value: Any, where: str) -> str:
    """The text with single spaces between its words."""
    if not isinstance(value, str) or not (words := value.split()):
        raise InputError(f"{where}: {reprlib.repr(value)} is not a sentence. Give non-empty text.")
    return composed(" ".join(words))


def is_ambiguous(label: str) -> bool:
    return label.casefold() == "ambiguous"


def read_json(path: files.PathLike) -> Any:
    return files.read_json(path)


def text_of(path: epath.Path) -> str:
    """The text to recognise a format by; a folder or a workbook has none."""
    if path.is_dir() or workbooks.is_workbook(path):
        return ""
    is_table_or_xml = path.suffix.lower() in (".csv", ".tsv", ".eaf")
    return files.read_text(path, workbooks.MAX_BYTES if is_table_or_xml else files.MAX_TEXT_BYTES)


def children(folder: epath.Path) -> list[epath.Path]:
    """Sorted, without hidden files and the folder that macOS adds to archives."""
    return sorted(
        child
        for child in folder.iterdir()
        if not child.name.startswith(".") and child.name != "__MACOSX"
    )


def lines(path: files.PathLike) -> Iterator[tuple[str, str]]:
    """The place and text of each line that is not blank."""
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        # Joining files leaves their byte-order marks at the starts of lines.
        if text := line.removeprefix("\ufeff").strip():
            yield f"{path}, line {number}", text


def json_lines(path: files.PathLike) -> Iterator[tuple[str, int | str, dict[str, Any]]]:
    """The place, qid and object of each line. No qid may come twice, even as 7 and "7"."""
    seen = set()
    for where, line in lines(path):
        if not isinstance(entry := files.parse_json(line, where), dict):
            raise InputError(f"{where} is not a JSON object. Write one object on each line.")
        if (qid := entry.get("qid")) is None:
            qid = NO_ID
        if isinstance(qid, float) and qid.is_integer():  # As pandas writes a column with a gap.
            qid = int(qid)
        if isinstance(qid, bool) or not isinstance(qid, int | str):
            raise InputError(f"{where}: the qid is {reprlib.repr(qid)}. Give an integer or text.")
        if qid != NO_ID and str(qid) in seen:
            raise InputError(f"{where} repeats the qid {qid!r}. Give each query one line.")
        seen.add(str(qid))
        yield where, qid, entry
