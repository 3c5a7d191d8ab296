"""ActivityNet Captions' JSON: for each video, parallel lists of sentences and moments."""

from typing import Any

from etils import epath

from owtal_jax.core.annotations import fields, units
from owtal_jax.core.annotations.formats import activitynet
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError

NAME = "ActivityNet Captions JSON"


def matches(path: epath.Path) -> bool:
    return any({"sentences", "timestamps"} & entry.keys() for entry in activitynet.objects_in(path))


def read(path: epath.Path, options: LabelOptions, unit: str | None = None) -> list[Query]:
    document = fields.read_json(path)
    queries = [
        query
        for key, entry in document.items()
        for query in _queries(key, entry, f"{path}, video {key!r}")
    ]
    rates = {key.strip(): units.stated_rate(entry) for key, entry in document.items()}
    return units.converted(queries, path, options, rates, unit)


def _queries(video_id: str, entry: Any, where: str) -> list[Query]:
    if not isinstance(entry, dict) or not (
        isinstance(sentences := entry.get("sentences"), list)
        and isinstance(moments := entry.get("timestamps"), list)
    ):
        raise InputError(
            f'{where} needs the lists "sentences" and "timestamps". The layout is '
            '{ID: {"duration": SECONDS, "timestamps": [[START, END]], "sentences": [TEXT]}}.'
        )
    if len(sentences) != len(moments):
        raise InputError(
            f"{where} has {len(sentences)} sentences but {len(moments)} timestamps. "
            "Give one [start, end] for each sentence."
        )
    duration_s = units.stated_duration(entry, where)
    return [
        Query(
            id=fields.NO_ID,
            video=fields.name(video_id, where),
            text=fields.sentence(text, f"{where}, sentence {number}"),
            moments=(fields.interval(moment, f"{where}, timestamp {number}"),),
            duration_s=duration_s,
            subset=fields.subset(entry.get("subset"), where),
        )
        for number, (text, moment) in enumerate(zip(sentences, moments, strict=True), 1)
    ]
