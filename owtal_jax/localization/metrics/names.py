"""Reconciling the class names and video ids of predictions with those of the truth."""

import logging
from collections.abc import Sequence

from owtal_jax.core.annotations.records import UNKNOWN, Video
from owtal_jax.core.errors import InputError, some, suggest
from owtal_jax.localization.predictions_file import ForeignPredictions
from owtal_jax.localization.types import Predictions

logger = logging.getLogger(__name__)


def check_videos(predictions: Predictions, videos: Sequence[Video]) -> None:
    """Reports the videos that only one side lists, and refuses sides with none in common."""
    annotated, predicted = {video.id for video in videos}, set(predictions.videos)
    missing, foreign = sorted(annotated - predicted), sorted(predicted - annotated)
    if not annotated & predicted:
        raise InputError(
            f"No predicted video ({some(foreign, 3) or 'there are none'}) is among the annotated "
            f"ones ({some(missing, 3)}). Check the subset and the spelling of the ids."
        )
    if missing:
        logger.warning(
            "%d of %d annotated videos are not in the predictions and count as having no "
            "detections: %s",
            *(len(missing), len(annotated), some(missing)),
        )
    if foreign:
        logger.warning(
            "%d of %d predicted videos are not among the annotated ones and are skipped: %s",
            *(len(foreign), len(predicted), some(foreign)),
        )


def known_classes(
    predictions: Predictions, videos: Sequence[Video], unknown: Sequence[str]
) -> tuple[str, ...]:
    """The classes scored under their own names. Every other one counts as unknown."""
    annotated = {segment.label for video in videos for segment in video.segments}
    annotated.update(label for video in videos for label in video.labels)
    valid = annotated.union(predictions.classes)
    # A run may hold out a class that none of these videos shows.
    held_out = (predictions.scoring or {}).get("unknown")
    for name in unknown:
        if name not in valid and not (isinstance(held_out, list | tuple) and name in held_out):
            raise InputError(
                f"The unknown class {name!r} is in none of the scored videos. "
                + suggest(name, valid)
            )
    declared = {UNKNOWN, *unknown}
    if isinstance(predictions, ForeignPredictions):
        _check_labels(predictions, annotated | declared if annotated & declared else annotated)
        return tuple(sorted(valid - declared))
    if unseen := sorted(annotated - declared - set(predictions.classes)):
        logger.info(
            "%d annotated classes are new to the model and count as unknown: %s",
            *(len(unseen), some(unseen)),
        )
    return tuple(name for name in predictions.classes if name not in declared)


def _check_labels(predictions: Predictions, annotated: set[str]) -> None:
    labels = set(predictions.classes)
    if any((v.detections.label == len(labels)).any() for v in predictions.videos.values()):
        labels.add(UNKNOWN)
    if not (stray := sorted(labels - annotated)):
        return
    hint = (
        "Name the held-out classes with --unknown."
        if stray[0] == UNKNOWN
        else suggest(stray[0], annotated)
    )
    if len(stray) == len(labels):
        raise InputError(f"No predicted label ({some(stray)}) is an annotated class. {hint}")
    logger.warning(
        "%d of %d predicted labels match no annotated class and earn nothing: %s. %s",
        *(len(stray), len(labels), some(stray), hint),
    )
