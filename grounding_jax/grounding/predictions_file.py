"""Predictions on disk: Moment-DETR's JSON Lines, with fields for DeNet's centroids."""

import json
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.options import frame_rate
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

FORMAT_VERSION = 1

_WINDOWS = "pred_relevant_windows"


class Predictions(dict[int | str, Answer]):
    """A file's answers by qid.

    Attributes:
        asked: Each line's video and sentence, None where it gives none.
        skipped: Whether the run left out queries, which then do not count as misses.
        fps: The run's `data.fps`, by which its annotations were read.
        reading: The rest of how they were read, which the first line holds.
    """

    def __init__(self) -> None:
        super().__init__()
        self.asked: dict[int | str, tuple[str | None, str | None]] = {}
        self.skipped = False
        self.fps: float | None = None
        self.reading: Any = None


def write_predictions(
    path: files.PathLike,
    queries: Sequence[Query],
    answers: Mapping[Any, Answer],
    skipped: bool = False,
    fps: float | None = None,
    reading: Mapping[str, Any] | None = None,
) -> None:
    """One line for each answered query. Numbers keep every digit, so the file scores the same."""
    lines: list[str] = []
    for query in queries:
        if answer := answers.get(query.id):
            line = {
                "qid": query.id,
                "query": query.text,
                "vid": query.video,
                _WINDOWS: answer.ranked.tolist(),
                "centroids": None if answer.centroids is None else answer.centroids.tolist(),
                "duration": None if answer.duration_s is None else float(answer.duration_s),
                "listed": skipped or None,
                "annotation_fps": fps,
                "annotation_reading": None if lines else reading or None,
                "format_version": FORMAT_VERSION,
            }
            line = {key: value for key, value in line.items() if value is not None}
            lines.append(json.dumps(line, allow_nan=False) + "\n")
    files.write_text(path, "".join(lines))


def read_predictions(path: files.PathLike) -> Predictions:
    """Reads a run's predictions, or any file in Moment-DETR's format."""
    predictions = Predictions()
    for where, qid, line in fields.json_lines(path):
        if "format_version" in line:
            files.check_format_version(line["format_version"], FORMAT_VERSION, where)
        if qid == fields.NO_ID or _WINDOWS not in line:
            raise InputError(
                f'{where} needs "qid" and "{_WINDOWS}". The layout is '
                f'{{"qid": 0, "vid": ID, "query": TEXT, "{_WINDOWS}": [[START, END, SCORE]]}}.'
            )
        centroids, video, text = map(line.get, ("centroids", "vid", "query"))
        predictions[qid] = Answer(
            _moments(line[_WINDOWS], f"{where}, {_WINDOWS}"),
            None if centroids is None else _moments(centroids, f"{where}, centroids"),
            fields.duration(line.get("duration"), f"{where}, duration"),
        )
        predictions.asked[qid] = (
            None if video in (None, "") else fields.name(video, f"{where}, vid"),
            None if text in (None, "") else fields.sentence(text, f"{where}, query"),
        )
        predictions.skipped |= line.get("listed") is True
        predictions.reading = line.get("annotation_reading", predictions.reading)
        if (fps := line.get("annotation_fps")) is not None:
            predictions.fps = frame_rate(fps, f"{where}, annotation_fps")
    if not predictions:
        raise InputError(f"{path} holds no predictions. Check that it is complete.")
    return predictions


def _moments(rows: Any, where: str) -> Float[np.ndarray, "N 3"]:
    if not isinstance(rows, list):
        raise InputError(f"{where} is {reprlib.repr(rows)}. Give a list of [start, end, score].")
    return np.array([_moment(row, where) for row in rows], float).reshape(-1, 3)


def _moment(row: Any, where: str) -> list[float]:
    try:
        if isinstance(row, list) and len(row) == 3:
            return [fields.seconds(value, where) for value in row]
    except InputError:
        pass
    raise InputError(f"{where} has {reprlib.repr(row)}. Give finite numbers: [start, end, score].")
