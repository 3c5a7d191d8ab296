"""Detections as `predict` prints and writes them."""

import functools
from collections.abc import Callable

from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.presentation import outputs
from owtal_jax.core.storage import files
from owtal_jax.localization.predictions_file import write_predictions
from owtal_jax.localization.types import Predictions, VideoPrediction


def _write(
    extension: str,
    path: files.PathLike,
    predictions: Predictions,
    media: outputs.Media | None = None,
) -> None:
    if extension == ".json":
        write_predictions(path, predictions)
        return
    names = (*predictions.classes, UNKNOWN)
    videos = [
        outputs.Findings(video, _spans(said, names), said.duration_s, (media or {}).get(video))
        for video, said in predictions.videos.items()
    ]
    outputs.FORMATS[extension](path, videos)


def _spans(said: VideoPrediction, names: tuple[str, ...]) -> list[outputs.Span]:
    found = said.detections
    novelty = [said.novelty] * len(found) if found.novelty is None else found.novelty.tolist()
    labels = (names[label] for label in found.label)
    columns = zip(found.bounds.tolist(), labels, found.score.tolist(), novelty, strict=True)
    return [
        outputs.Span(
            start, end, label, score, {} if u is None else {"novelty": float(u)}, label == UNKNOWN
        )
        for (start, end), label, score, u in columns
    ]


WRITERS: dict[str, Callable[..., None]] = {
    extension: functools.partial(_write, extension) for extension in (".json", *outputs.FORMATS)
}


def format_detections(predictions: Predictions) -> str:
    names, lines = (*predictions.classes, UNKNOWN), []
    for video, prediction in predictions.videos.items():
        found = prediction.detections
        lines.append(video if len(found) else f"{video}: nothing found")
        for label, (start, end), score in zip(found.label, found.bounds, found.score, strict=True):
            lines.append(f"  {start:9.2f} s to {end:9.2f} s  score {score:6.3f}  {names[label]}")
    return "\n".join(lines)
