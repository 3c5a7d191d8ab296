"""The VGG Image Annotator's video annotator (VIA 3): its JSON project, and both CSV exports."""

import dataclasses
import logging
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from etils import epath

from owtal_jax.core.annotations import entries, fields
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import exports
from owtal_jax.core.annotations.options import LabelOptions, pick
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.table import grid, workbooks
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

NAME = "VIA"

_PROJECT_KEY = re.compile(r'"(?:vid_list|fid_list|anchor_id|loc_prefix|fname|xy)"\s*:')
_PROJECT_PART = re.compile(r'\s*\{\s*"(?:project|config|attribute|file|metadata|view)"\s*:\s*\{')
# A line with both headings, in any order, and the delimiter that it uses.
_HEADER = re.compile(r"^(?=.*\bmetadata_id\b)(?=.*\bfile_list\b).*?([,;\t]).*", re.I | re.MULTILINE)
_ATTRIBUTES = re.compile(r"^# ATTRIBUTE = (\{.*\})", re.MULTILINE)
_IMAGES = re.compile(r'"_via_settings"|"_via_img_metadata"|region_shape_attributes')
_DEFAULTS = ("default", "_DEFAULT")  # The timeline that a new project starts with.
_AGAIN = "Save or export it from VIA again."

_log = logging.getLogger(__name__)

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class _Mark:
    """What VIA calls metadata: values by attribute, at no, one or two times."""

    where: str
    file: str
    times: list[Any]
    is_region: bool
    values: dict[str, Any]


def matches(path: epath.Path) -> bool:
    return exports.any_in(path, _is_export)


def _is_export(path: epath.Path) -> bool:
    text = exports.head(path)
    is_project = _PROJECT_PART.match(text) and _PROJECT_KEY.search(text)
    return bool(is_project or _HEADER.search(text) or _IMAGES.search(text))


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    videos = []
    for file in exports.all_in(path, _is_export):
        if _IMAGES.search(text := exports.head(file)):
            raise InputError(
                f"{file} is from VIA 2, which annotates images. Use VIA 3's video annotator."
            )
        marks, attributes, listed = (_project if _PROJECT_PART.match(text) else _table)(file)
        found = _entries(marks, attributes, file, options.columns.get("label"))
        rows = sorted(found, key=_order)  # VIA's keys are random.
        marked = {row.file for row in rows}
        if unmarked := [name for name in listed if name not in marked]:
            _log.warning("%s: left out, as they have no labels: %s.", file, some(unmarked))
        videos += entries.join(rows)
    return videos


def _order(row: Entry) -> tuple[str, tuple[float, ...]]:
    return row.file, row.bounds or (row.time_s or 0.0,)


def _typed(value: Any, kind: type[_T], where: str) -> _T:
    if not isinstance(value, kind):
        raise InputError(f"{where} is missing or damaged. {_AGAIN}")
    return value


def _name(address: Any, where: str) -> str:
    name = fields.name(address, where)
    is_url = "://" in name
    return exports.file_name(urllib.parse.unquote(name.partition("?")[0]) if is_url else name)


def _project(file: epath.Path) -> tuple[list[_Mark], dict[str, Any], list[str]]:
    document = fields.read_json(file)
    media, views, metadata, attributes = (
        _typed(document.get(key), dict, f'{file}: "{key}"')
        for key in ("file", "view", "metadata", "attribute")
    )
    names = {}
    for key, view in views.items():
        where = f"{file}, view {key!r}"
        first, *_ = _typed(_typed(view, dict, where).get("fid_list") or None, list, where)
        own = _typed(media.get(str(first)), dict, f"{where}: its file")
        names[key] = (_name(own.get("fname") or own.get("src"), where), str(first))
    owners = dict[str, str]()
    for name, key in names.values():
        source = str(media[key].get("src") or media[key].get("fname"))
        _check_namesake(owners, name, source, str(file))
    marks = []
    for key, mark in metadata.items():
        where = f"{file}, metadata {key!r}"
        mark = _typed(mark, dict, where)
        name, _ = _typed(names.get(str(mark.get("vid"))), tuple, f"{where}: its view")
        times = _typed(mark.get("z", []), list, f'{where}: "z"')
        values = _typed(mark.get("av", {}), dict, f'{where}: "av"')
        marks.append(_Mark(where, name, times, bool(mark.get("xy")), values))
    return marks, attributes, list(owners)


def _check_namesake(owners: dict[str, str], name: str, source: str, where: str) -> None:
    if (first := owners.setdefault(name, source)) != source:
        raise InputError(f"{where}: {first!r} and {source!r} have one name. Rename one of them.")


def _table(file: epath.Path) -> tuple[list[_Mark], dict[str, Any], list[str]]:
    text = files.read_text(file, workbooks.MAX_BYTES)
    if (header := _HEADER.search(text)) is None:
        raise InputError(f"{file} has no CSV_HEADER line. {_AGAIN}")
    stated = _ATTRIBUTES.search(text)
    if not stated and "coordinates" in header[0].lower():
        raise InputError(f"{file}: its ATTRIBUTE line is missing or damaged. {_AGAIN}")
    attributes = files.parse_json(stated[1], f"{file}, ATTRIBUTE") if stated else {}
    headings = [name.rpartition("=")[2].strip('" ').lower() for name in header[0].split(header[1])]
    body = "\n" * text.count("\n", 0, header.start()) + text[header.end() :]  # Lines keep numbers.
    marks, owners = [], dict[str, str]()
    for where, cells, _ in grid.split(body, header[1], file):
        if any(cells[len(headings) :]) and not cells[0].startswith("#"):
            raise InputError(f"{where} has more cells than the header. {_AGAIN}")
        if not cells[0].startswith("#"):
            marks.append(_row(dict(zip(headings, cells, strict=False)), owners, where))
    return marks, attributes, list(owners)


def _row(row: dict[str, str], owners: dict[str, str], where: str) -> _Mark:
    def parsed(heading: str, kind: type[_T]) -> _T:
        place = f"{where}, {heading}"
        return _typed(files.parse_json(row.get(heading) or "null", place), kind, place)

    if "temporal_coordinates" in row:
        times = parsed("temporal_coordinates", list)
        is_region = bool(parsed("spatial_coordinates", list))
    else:
        ends = (row.get(f"temporal_segment_{end}", "").strip() for end in ("start", "end"))
        times = [time.replace(",", ".") for time in ends if time != "undefined"]
        is_region = len(times) == 1  # This export gives a box only its frame's time.
    source = next(iter(parsed("file_list", list)), None)
    _check_namesake(owners, name := _name(source, where), str(source), where)
    return _Mark(where, name, times, is_region, parsed("metadata", dict))


def _entries(
    marks: Sequence[_Mark], attributes: dict[str, Any], file: epath.Path, choice: str | None
) -> Iterator[Entry]:
    """Unasked, each mark must have one value, and be of the same kind as the others."""
    has_times = any(mark.times and not mark.is_region for mark in marks)
    given, usual, is_clear = [], dict[str, None](), True
    for mark in marks:
        keys = [key for key, value in mark.values.items() if value not in ("", None)]
        keys = [key for key in keys if mark.values[key] not in _DEFAULTS] or keys[:1]
        keys.sort(key=lambda key: key.zfill(9) if key.isdigit() else "")
        names = [str(_attribute(attributes, key, file).get("aname", key)) for key in keys]
        given += [(mark, key, name) for key, name in zip(keys, names, strict=True)]
        is_aside = mark.is_region or (has_times and not mark.times)
        usual |= {} if is_aside else dict.fromkeys(names[:1])
        is_clear = is_clear and len(keys) <= (not is_aside)
    found, what = dict.fromkeys(name for *_, name in given), f"{file} has the attributes"
    wanted = pick("label", choice, found, None if is_clear else usual, what)
    for mark, key, name in given:
        if name in wanted:
            labels = _labels(mark.values[key], _attribute(attributes, key, file), mark.where)
            if len(mark.times) == 1:
                time = fields.seconds(mark.times[0], mark.where)
                yield Entry(mark.where, mark.file, labels, time_s=time)
            else:
                bounds = fields.interval(mark.times, mark.where) if mark.times else None
                yield Entry(mark.where, mark.file, labels, bounds)


def _attribute(attributes: dict[str, Any], key: str, file: epath.Path) -> dict[str, Any]:
    return _typed(attributes.get(key, {}), dict, f"{file}, attribute {key!r}")


def _labels(value: Any, attribute: dict[str, Any], where: str) -> list[str]:
    """The names of the options that the value lists by their ids, or else its own text."""
    options = _typed(attribute.get("options") or {}, dict, f"{where}: its attribute's options")
    text = fields.name(value, where)
    keys = [text] if text in options else text.split(",")
    names = [options[key] or key for key in keys] if all(k in options for k in keys) else [text]
    return [fields.label(name, where) for name in names]
