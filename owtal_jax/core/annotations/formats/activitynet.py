"""ActivityNet's JSON, with an optional `labels` list for videos that have no segments."""

import difflib
import functools
from typing import Any

from etils import epath

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.core.errors import InputError

NAME = "ActivityNet JSON"

_KEYS = frozenset({"annotations", "labels", "subset", "duration"})


def matches(path: epath.Path) -> bool:
    return fields.text_of(path).lstrip().startswith("{")


def read(path: epath.Path) -> list[Video]:
    document = fields.read_json(path)
    database = document.get("database", document)
    if not isinstance(database, dict) or not any(map(_is_annotated, database.values())):
        raise InputError(
            f'{path} has no video with "annotations" or "labels". The layout is '
            '{"database": {ID: {"annotations": [{"segment": [START, END], "label": NAME}]}}}.'
        )
    return [_video(key, entry, f"{path}, video {key!r}") for key, entry in database.items()]


def _is_annotated(entry: Any) -> bool:
    return isinstance(entry, dict) and ("annotations" in entry or "labels" in entry)


def _video(video_id: str, entry: Any, where: str) -> Video:
    if not isinstance(entry, dict):
        raise InputError(f'{where} must be an object with "annotations" or "labels".')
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
        duration_s=fields.duration(entry.get("duration"), f"{where}, duration"),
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
