"""Predictions on disk: ActivityNet's results format, with fields for the open-set metrics."""

import dataclasses
import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.errors import InputError, suggest
from owtal_jax.core.storage import files
from owtal_jax.localization.types import Detections, Predictions, VideoPrediction

FORMAT_VERSION = 1

_ENTRY = '{"label": name, "score": number, "segment": [start, end]}'


@dataclasses.dataclass(frozen=True)
class ForeignPredictions(Predictions):
    """Another program's predictions, whose `classes` are just the labels that occur in them.

    An annotated class that they lack was missed, so it scores 0 and does not count as unknown.
    """


def write_predictions(path: files.PathLike, predictions: Predictions) -> None:
    files.write_json(path, to_json(predictions), indent=None)


def to_json(predictions: Predictions) -> dict[str, Any]:
    """The file's contents. Numbers keep every digit, so the file scores as the original does."""
    names = (*predictions.classes, UNKNOWN)
    videos = predictions.videos
    own = {"format_version": FORMAT_VERSION, "classes": list(predictions.classes)}
    return {
        "version": "VERSION 1.3",  # ActivityNet's evaluator requires this and `external_data`.
        "external_data": {},
        **({} if isinstance(predictions, ForeignPredictions) else own),
        "threshold": _plain(predictions.threshold),
        "stride_s": _plain(predictions.stride_s),
        "scoring": None if predictions.scoring is None else dict(predictions.scoring),
        "videos": {name: _video_json(video, names) for name, video in videos.items()},
        "results": {name: _detections_json(video, names) for name, video in videos.items()},
    }


def read_predictions(path: files.PathLike) -> Predictions:
    """Reads a run's predictions, or any file in ActivityNet's results format."""
    content = files.read_json(path)
    if not isinstance(content, dict) or not isinstance(results := content.get("results"), dict):
        raise InputError(
            f'{path} holds no predictions. Expected {{"results": {{video: [{_ENTRY}, ...]}}}}.'
        )
    for name, entries in results.items():
        _check_entries(entries, f"{path}, video {name!r}")

    if is_own := "format_version" in content:
        files.check_format_version(content["format_version"], FORMAT_VERSION, path)
        classes = _expect(content.get("classes"), list, f"{path}: classes")
        if len({name for name in classes if isinstance(name, str)} - {UNKNOWN}) < len(classes):
            raise InputError(f"{path}: classes must be distinct names other than {UNKNOWN!r}.")
    else:
        labels = set()
        for entries in results.values():
            for entry in entries:
                entry["label"] = entry["label"].strip()
                labels.add(entry["label"])
        classes = sorted(labels - {UNKNOWN})
    index = {name: label for label, name in enumerate((*classes, UNKNOWN))}

    extras = _expect(content.get("videos", {}), dict, f"{path}: videos")
    stride_s = _optional_number(content, "stride_s", str(path))
    if stride_s is not None and stride_s <= 0:
        raise InputError(f"{path}: stride_s is {stride_s}; give a positive time.")
    if (scoring := content.get("scoring")) is not None:
        _expect(scoring, dict, f"{path}: scoring")
    return (Predictions if is_own else ForeignPredictions)(
        classes=tuple(classes),
        videos={
            name: _video(entries, extras.get(name, {}), index, f"{path}, video {name!r}")
            for name, entries in results.items()
        },
        threshold=_optional_number(content, "threshold", str(path)),
        stride_s=stride_s,
        scoring=scoring,
    )


def _plain(value: Any) -> Any:
    """A NumPy number or array as Python floats; None stays None."""
    return None if value is None else np.asarray(value, np.float64).tolist()


def _video_json(video: VideoPrediction, names: tuple[str, ...]) -> dict[str, Any]:
    fields = {
        "chosen": None if video.chosen is None else [names[label] for label in video.chosen],
        "class_scores": _plain(video.class_scores),
        "novelty": _plain(video.novelty),
        "duration_s": _plain(video.duration_s),
    }
    return {key: value for key, value in fields.items() if value is not None}


def _detections_json(video: VideoPrediction, names: tuple[str, ...]) -> list[dict[str, Any]]:
    found = video.detections
    columns = {
        "label": [names[label] for label in found.label.tolist()],
        "score": _plain(found.score),
        "segment": _plain(found.bounds),
    }
    if (novelty := video.novelty if found.novelty is None else found.novelty) is not None:
        columns["novelty"] = _plain(np.broadcast_to(novelty, len(found)))
    if found.known_label is not None:
        columns["known_label"] = [names[label] for label in found.known_label.tolist()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _check_entries(entries: Any, where: str) -> None:
    for number, entry in enumerate(_expect(entries, list, where), 1):
        if not (
            isinstance(entry, dict)
            and isinstance(entry.get("label"), str)
            and "score" in entry
            and isinstance(entry.get("segment"), list)
            and len(entry["segment"]) == 2
        ):
            raise InputError(
                f"{where}, detection {number} is {reprlib.repr(entry)}; expected {_ENTRY}."
            )


def _video(
    entries: list[dict[str, Any]], extra: Any, index: Mapping[str, int], where: str
) -> VideoPrediction:
    _expect(extra, dict, f"{where}: its entry in videos")
    novelty = _optional_number(extra, "novelty", where)
    detections = _detections(entries, index, where)
    if detections.novelty is not None and (detections.novelty == novelty).all():
        detections = dataclasses.replace(detections, novelty=None)
    if (chosen := extra.get("chosen")) is not None:
        names = _expect(chosen, list, f"{where}: chosen")
        chosen = tuple(_label(name, index, f"{where}: chosen") for name in names)
    if (class_scores := extra.get("class_scores")) is not None:
        if not isinstance(class_scores, list) or not 0 < len(class_scores) == len(index) - 1:
            raise InputError(f"{where}: class_scores must hold one number for each known class.")
        class_scores = np.array([_number(x, f"{where}: a class score") for x in class_scores])
    duration_s = _optional_number(extra, "duration_s", where)
    return VideoPrediction(detections, chosen, class_scores, novelty, duration_s)


def _detections(entries: list[dict[str, Any]], index: Mapping[str, int], where: str) -> Detections:
    has_novelty = any(entry.get("novelty") is not None for entry in entries)
    has_known_label = any(entry.get("known_label") is not None for entry in entries)
    label, bounds, score, novelty, known_label = [], [], [], [], []
    for number, entry in enumerate(entries, 1):
        try:
            label.append(_label(entry["label"], index, "the label"))
            bounds.append([_number(time, "a time") for time in entry["segment"]])
            score.append(_number(entry["score"], "the score"))
            if has_novelty:
                novelty.append(_number(entry.get("novelty"), "the novelty"))
            if has_known_label:
                known_label.append(_label(entry.get("known_label"), index, "known_label"))
        except InputError as error:
            raise InputError(f"{where}, detection {number}: {error}") from None
    return Detections(
        np.array(label, int),
        np.array(bounds, float).reshape(-1, 2),
        np.array(score, float),
        np.array(novelty) if has_novelty else None,
        np.array(known_label) if has_known_label else None,
    )


def _label(name: Any, index: Mapping[str, int], what: str) -> int:
    if not isinstance(name, str) or name not in index:
        raise InputError(f"{what} {name!r} is not among the classes. {suggest(str(name), index)}")
    return index[name]


def _number(value: Any, what: str) -> float:
    """A finite number. Text is accepted, as THUMOS-14's JSON files write times that way."""
    try:
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    shown = "missing" if value is None else reprlib.repr(value)
    raise InputError(f"{what} is {shown}; give a finite number.")


def _optional_number(fields: Mapping[str, Any], key: str, where: str) -> float | None:
    return None if fields.get(key) is None else _number(fields[key], f"{where}: {key}")


def _expect(value: Any, kind: type, what: str) -> Any:
    if not isinstance(value, kind):
        expected = "a list" if kind is list else "an object"
        raise InputError(f"{what} is {reprlib.repr(value)}; expected {expected}.")
    return value
