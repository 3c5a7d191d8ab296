"""ActivityNet's JSON, and COIN's, with an optional `labels` list for videos without segments."""

import difflib
import functools
import re
from typing import Any

from etils import epath

from owtal_jax.core.annotations import fields, units
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

NAME = "ActivityNet JSON"

_KEYS = frozenset({"annotations", "labels", "subset", "duration"})
_DATABASE = re.compile(r'"database"\s*:')
_JSON_LINES = re.compile(r"\{.*\} *\n\s*\{")


def matches(path: epath.Path) -> bool:
    if _DATABASE.search(text := fields.text_of(path)) and text.lstrip().startswith("{"):
        return '"sentence"' not in text or not any(map(has_sentences, database_of(path).values()))
    videos = objects_in(path)
    return any(map(is_annotated, videos)) and not any(map(has_sentences, videos))


def database_of(path: epath.Path) -> dict[str, Any]:
    document = fields.read_json(path)
    return database if isinstance(database := document.get("database", document), dict) else {}


def has_sentences(entry: Any) -> bool:
    """Whether its annotations are YouCook2's."""
    marks = entry.get("annotations") if isinstance(entry, dict) else None
    return isinstance(marks, list) and any(
        isinstance(mark, dict) and "sentence" in mark and "label" not in mark for mark in marks
    )


def objects_in(path: epath.Path) -> list[dict[str, Any]]:
    """The objects in a JSON object, by which its layout is told. Other files have none."""
    text = fields.text_of(path).lstrip()
    if not text.startswith("{") or _JSON_LINES.match(text):
        return []
    document = files.parse_json(fields.text_of(path), str(path))
    return [entry for entry in document.values() if isinstance(entry, dict)]


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    database = database_of(path)
    if not any(map(is_annotated, database.values())):
        raise InputError(
            f'{path} has no video with "annotations" or "labels". The layout is '
            '{"database": {ID: {"annotations": [{"segment": [START, END], "label": NAME}]}}}.'
        )
    videos = [_video(key, entry, f"{path}, video {key!r}") for key, entry in database.items()]
    rates = {key.strip(): units.stated_rate(entry) for key, entry in database.items()}
    return units.converted(videos, path, options, rates)


def is_annotated(entry: Any) -> bool:
    return isinstance(entry, dict) and bool({"annotations", "annotation", "labels"} & entry.keys())


def _video(video_id: str, entry: Any, where: str) -> Video:
    if not isinstance(entry, dict):
        raise InputError(f'{where} must be an object with "annotations" or "labels".')
    if "annotation" in entry and "annotations" not in entry:  # COIN's spelling.
        entry = entry | {"annotations": entry["annotation"]}
    for key in entry.keys() - _KEYS:
        if (wanted := _meant(key)) and wanted not in entry:
            raise InputError(f"{where} has the key {key!r}. Did you mean {wanted!r}?")
    segments, ambiguous = [], []
    for number, annotation in enumerate(_list(entry, "annotations", where), 1):
        place = f"{where}, annotation {number}"
        if not isinstance(annotation, dict) or not {"segment", "label"} <= annotation.keys():
            raise InputError(
                f'{place} needs "segment" and "label". '
                'List classes that have no times under the video\'s "labels".'
            )
        bounds = fields.interval(annotation["segment"], place)
        label = fields.composed(fields.name(annotation["label"], f"{place}, label"))
        if fields.is_ambiguous(label):
            ambiguous.append(bounds)
        else:
            segments.append(Segment(*bounds, label))
    listed = (fields.name(label, f"{where}, labels") for label in _list(entry, "labels", where))
    labels = {fields.composed(label) for label in listed if not fields.is_ambiguous(label)}
    return Video(
        id=fields.name(video_id, where),
        subset=fields.subset(entry.get("subset"), where),
        duration_s=units.stated_duration(entry, where),
        labels=tuple(sorted(labels or {segment.label for segment in segments})),
        segments=tuple(segments),
        ambiguous=tuple(ambiguous),
    )


def _list(entry: dict[str, Any], key: str, where: str) -> list[Any]:
    value = entry.get(key)
    if not isinstance(value, list | None):
        raise InputError(f'{where}: "{key}" must be a list. Put it in square brackets.')
    return value or []


@functools.lru_cache(maxsize=256)
def _meant(key: str) -> str | None:
    """The key that this one misspells. Other keys, such as "url", are ignored."""
    return next(iter(difflib.get_close_matches(key.casefold(), _KEYS, n=1, cutoff=0.83)), None)
