"""Localization as a study for `sweep`: its summary's scores, and its folds as one test set."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from owtal_jax.core.annotations.records import UNKNOWN, Video
from owtal_jax.core.errors import some
from owtal_jax.core.experiments.layout import metric
from owtal_jax.core.experiments.sweep import Pooled, Study
from owtal_jax.core.features.splits import Labelled
from owtal_jax.localization import TASK
from owtal_jax.localization.config import Settings, is_decoding
from owtal_jax.localization.data import load_dataset, read_labels
from owtal_jax.localization.metrics import score
from owtal_jax.localization.predictions_file import read_predictions, renamed, write_predictions
from owtal_jax.localization.reporting.report import write_report
from owtal_jax.localization.task import Localization, train_and_evaluate
from owtal_jax.localization.types import Predictions, VideoPrediction

COLUMNS = {
    **{name: metric(name, "avg") for name in ("mAP", "known_mAP", "unknown_AP")},
    **{name: metric("short_list", name) for name in ("precision", "recall", "F1")},
    **{
        name: metric("segmentation", name)
        for name in ("F1@10", "F1@25", "F1@50", "edit", "accuracy", "kappa")
    },
    "video_AP": metric("video_AP", "mean", "AP"),
}


def pool(settings: Settings, labelled: Labelled[Video], runs: Mapping[str, epath.Path]) -> Pooled:
    """A class that any fold's model knows is scored in all, so a fold that lacks it misses it."""
    parts = {fold: read_predictions(run / "predictions.json") for fold, run in runs.items()}
    classes = tuple(sorted({name for part in parts.values() for name in part.classes}))
    notes = [
        f"Fold {fold} had no training video of {some(lacking)}. Its scores here count any such "
        "action as missed, where its own run counts it as unknown."
        for fold, part in parts.items()
        if (lacking := sorted(set(classes) - set(part.classes)))
    ]
    parts = {fold: with_classes(part, classes) for fold, part in parts.items()}
    joined = join(list(parts.values()))
    ids: Any = (joined.scoring or {}).get("annotated_as", {})
    names = {video: name for name, video in ids.items()}
    annotated = [
        dataclasses.replace(video, id=names.get(video.id, video.id))
        for video in (*labelled.test, *labelled.train)
    ]

    def tested(found: Predictions) -> list[Video]:
        return list({v.id: v for v in annotated[::-1] if v.id in found.videos}.values())[::-1]

    def scored(found: Predictions) -> dict[str, Any]:
        videos = [dataclasses.replace(v, id=ids.get(v.id, v.id)) for v in tested(found)]
        has_actions = any(video.labels or video.segments for video in videos)
        return score(renamed(found, ids), videos, settings.scoring()) if has_actions else {}

    metrics = scored(joined)
    return Pooled(
        metrics,
        {fold: scored(part) for fold, part in parts.items()},
        lambda folder: write_predictions(folder / "predictions.json", joined),
        functools.partial(
            write_report,
            predictions=joined,
            videos=tested(joined),
            metrics=metrics,
            scoring=settings.scoring(),
        ),
        notes,
    )


def with_classes(found: Predictions, classes: Sequence[str]) -> Predictions:
    """The same answers, indexed by a list that holds their classes and maybe more."""
    index = np.array([[*classes, UNKNOWN].index(name) for name in (*found.classes, UNKNOWN)])

    def relabelled(video: VideoPrediction) -> VideoPrediction:
        own, class_scores = video.detections, None
        known = None if own.known_label is None else index[own.known_label]
        if video.class_scores is not None:
            class_scores = np.full(len(classes), video.class_scores.min(initial=0))
            class_scores[index[:-1]] = video.class_scores
        return dataclasses.replace(
            video,
            detections=dataclasses.replace(own, label=index[own.label], known_label=known),
            chosen=video.chosen and tuple(index[list(video.chosen)].tolist()),
            class_scores=class_scores,
        )

    videos = {name: relabelled(video) for name, video in found.videos.items()}
    return dataclasses.replace(found, classes=tuple(classes), videos=videos)


def join(parts: Sequence[Predictions]) -> Predictions:
    """Each model had its own τ, so the whole has none, and flags the videos that they flagged."""
    if len(parts) == 1:
        return parts[0]
    stored: list[Any] = [part.scoring for part in parts]
    scoring = dict(stored[0])
    for key in ("groups", "annotated_as"):
        scoring[key] = {video: value for own in stored for video, value in own.get(key, {}).items()}
    for key in ("subsets", "skipped"):
        scoring[key] = sorted({name for own in stored for name in own[key]})
    videos = dict(sorted(pair for part in parts for pair in part.videos.items()))
    return dataclasses.replace(parts[0], videos=videos, threshold=None, scoring=scoring)


STUDY = Study(
    TASK,
    Localization,
    train_and_evaluate,
    read_labels,
    load_dataset,
    COLUMNS,
    pool,
    leaves_weights=lambda key: is_decoding(key) or key.startswith("evaluation."),
)
