"""What the labelling tools' readers share: finding their files, and parsing XML safely."""

import collections
import io
import json
import logging
import re
from collections.abc import Callable, Iterable
from xml.etree.ElementTree import Element

from etils import epath

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.formats import class_folders
from owtal_jax.core.errors import InputError, some

MAX_DEPTH = 32  # Of XML elements.

_HEAD_BYTES = 1 << 16
_SUFFIXES = (".csv", ".json", ".tsv", ".txt", ".xlsx", ".xml", ".zip")
_MOST_TRIED = 20  # A folder of another format may hold thousands of files.

_log = logging.getLogger(__name__)

Test = Callable[[epath.Path], bool]


def head(path: epath.Path) -> str:
    """The start of any file, to recognise it by. Faults in its encoding are left to its reader."""
    if path.is_dir():
        return ""
    with path.open("rb") as file:
        raw = file.read(_HEAD_BYTES)
    return re.sub(r"\r\n?", "\n", raw.decode(json.detect_encoding(raw), errors="replace"))


def any_in(path: epath.Path, is_export: Test) -> bool:
    """Whether the path is an export, or a folder of them that has no class folders."""
    if not path.is_dir():
        return is_export(path)
    children = _candidates(path)
    return any(map(is_export, children[:_MOST_TRIED])) and not any(
        class_folders.matches(child) for child in children if not is_export(child)
    )


def all_in(path: epath.Path, is_export: Test) -> list[epath.Path]:
    """The file itself, or the folder's exports. Other files that may hold labels are named."""
    if not path.is_dir():
        return [path]
    found = {child: is_export(child) for child in _candidates(path)}
    if others := [child.name for child, is_one in found.items() if not (is_one or child.is_dir())]:
        _log.warning("%s: left out, as not in the format of the others: %s.", path, some(others))
    return [child for child, is_one in found.items() if is_one]


def _candidates(folder: epath.Path) -> list[epath.Path]:
    return [c for c in fields.children(folder) if c.suffix.lower() in _SUFFIXES or c.is_dir()]


def file_name(path: str) -> str:
    """The last part of a path from any system."""
    return re.split(r"[/\\]", path.strip())[-1]


def video_names(paths: Iterable[str]) -> dict[str, str]:
    """Each path's file name, as it may be another machine's. Namesakes keep their folders."""
    spelt = {path: path.strip().replace("\\", "/") for path in paths}
    counts = collections.Counter(file_name(path) for path in set(spelt.values()) if "/" in path)
    return {p: own if counts[file_name(p)] > 1 else file_name(p) for p, own in spelt.items()}


def parse_xml(text: str, where: str, remedy: str) -> Element:
    """The root. Entities and deep nesting are refused, as they can exhaust memory."""
    from defusedxml import DefusedXmlException, ElementTree

    depth = 0
    try:
        events = ElementTree.iterparse(io.StringIO(text.lstrip()), ("start", "end"))
        for event, _ in events:
            if (depth := depth + (1 if event == "start" else -1)) > MAX_DEPTH:
                raise InputError(f"{where} nests over {MAX_DEPTH} elements. {remedy}")
    except DefusedXmlException as error:
        raise InputError(f"{where} declares XML entities. {remedy}") from error
    except ElementTree.ParseError as error:
        raise InputError(f"{where} is not valid XML: {error}. {remedy}") from error
    return events.root
