"""Detections as `predict` prints and writes them."""

from collections.abc import Callable

from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.presentation import outputs
from owtal_jax.localization.predictions_file import write_predictions
from owtal_jax.localization.types import Predictions, VideoPrediction


def _by_video(
    predictions: Predictions, media: outputs.Media | None = None
) -> list[outputs.VideoSpans]:
    names, media = (*predictions.classes, UNKNOWN), media or {}
    return [
        outputs.VideoSpans(
            video, _spans(prediction, names), prediction.duration_s, media.get(video)
        )
        for video, prediction in predictions.videos.items()
    ]


def _spans(prediction: VideoPrediction, names: tuple[str, ...]) -> list[outputs.Span]:
    found, spans = prediction.detections, []
    for at, (start, end) in enumerate(found.bounds.tolist()):
        label, score = names[found.label[at]], float(found.score[at])
        novelty = prediction.novelty if found.novelty is None else found.novelty[at]
        details = {} if novelty is None else {"novelty": float(novelty)}
        spans.append(outputs.Span(start, end, label, score, details, label == UNKNOWN))
    return spans


WRITERS: dict[str, Callable[..., None]] = {
    ".json": lambda path, predictions, media=None: write_predictions(path, predictions),
    **outputs.writers(_by_video),
}


def format_detections(predictions: Predictions) -> str:
    names, lines = (*predictions.classes, UNKNOWN), []
    for video, prediction in predictions.videos.items():
        found = prediction.detections
        lines.append(video if len(found) else f"{video}: nothing found")
        for label, (start, end), score in zip(found.label, found.bounds, found.score, strict=True):
            lines.append(f"  {start:9.2f} s to {end:9.2f} s  score {score:6.3f}  {names[label]}")
    return "\n".join(lines)
