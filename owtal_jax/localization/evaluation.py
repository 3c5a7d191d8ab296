"""Scoring a file of predictions against annotation files."""

import dataclasses
import functools
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from owtal_jax.core.annotations import (
    describe_unscored_points,
    describe_unscored_videos,
    read_videos,
    select,
    units,
    without_classes,
)
from owtal_jax.core.annotations.groups import assign_groups
from owtal_jax.core.annotations.ids import IdIndex, match_predicted
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.reading import read_durations
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.stored import restore
from owtal_jax.core.errors import InputError, counted, some, suggest
from owtal_jax.core.features import frames
from owtal_jax.core.presentation.warnings import recorded_warnings
from owtal_jax.core.storage import files
from owtal_jax.core.storage.receipts import report_writer
from owtal_jax.localization.labels_as_predictions import is_results_file, listing_all, read_labels
from owtal_jax.localization.metrics import Scoring, compare, score
from owtal_jax.localization.metrics.settings import UNLISTED
from owtal_jax.localization.predictions_file import ForeignPredictions, read_predictions, renamed
from owtal_jax.localization.reporting.report import write_report
from owtal_jax.localization.types import Predictions

logger = logging.getLogger(__name__)


@recorded_warnings()
def evaluate(
    predictions: files.PathLike,
    annotations: files.PathLike | Sequence[files.PathLike],
    subsets: str | Sequence[str] | None = None,
    *,
    unknown: Sequence[str] | None = None,
    protocol: str | None = None,
    tiou: Sequence[float] | None = None,
    top_k: Sequence[int] | None = None,
    top_k_rule: str | None = None,
    unlisted: str | None = None,
    fps: float | None = None,
    columns: str | None = None,
    rename: files.PathLike | None = None,
    videos: files.PathLike | None = None,
    durations: files.PathLike | None = None,
    group_by: str | None = None,
    against: files.PathLike | None = None,
    report: files.PathLike | None = None,
) -> dict[str, Any]:
    """Scores a predictions file. What is left as None follows the run that wrote the file.

    Args:
        predictions: A run's `predictions.json`, any file in ActivityNet's results format, the
            CSV that `predict` writes, or any label file.
        annotations: One or more label files or folders, in any supported format.
        subsets: The subsets to score; "test" for another program's file.
        unknown: Classes to count as unknown, in the truth and the detections alike.
        protocol: "seconds", or "snippet" to round times to rows.
        tiou: The thresholds at which AP is computed.
        top_k: Limits on the detections of a video, each scored besides the full set.
        top_k_rule: "quota" shares a limit among a video's classes; "score" keeps the best.
        unlisted: What the predicted videos that have no row are: "empty" if they hold no action,
            so that their detections are false alarms, or "skip" if they were not labelled.
        fps: The frame rate, where the annotations count frames and do not state it.
        columns: Roles for the annotations' headings, as in `data.columns`.
        rename: A table of `from,to` for the annotations, as in `data.rename`.
        videos: The folder of the videos, for their durations and where the labels count frames.
        durations: A file of video lengths, where neither side has them.
        group_by: A column or pattern, as in `data.group_by`. Intervals then resample its groups.
        against: Other predictions for the same videos, which are compared under `against`.
        report: An HTML file to write.

    Returns:
        The metrics in percent, as in a run's `metrics.json`.

    Example:
        >>> owtal_jax.evaluate("runs/mine/predictions.json", "labels.csv")["mAP"]["avg"]
    """
    paths = files.as_paths(annotations)
    inputs = [predictions, against, *paths, rename, durations]
    with recorded_warnings() as warnings:  # The list of the whole call.
        writer = functools.partial(
            write_report, title=_title(predictions, against), warnings=warnings
        )
    write = report and report_writer(report, writer, inputs)
    results = listing_all(read_predictions(predictions)) if is_results_file(predictions) else None
    stored: dict[str, Any] = dict(results.scoring or {}) if results else {}
    if unlisted not in (None, *UNLISTED):
        raise InputError(f"unlisted is {unlisted!r}. {suggest(str(unlisted), UNLISTED)}")
    run_subsets = stored.get("subsets", ["test"])
    try:
        fields = [field.name for field in dataclasses.fields(Scoring)]
        scoring = Scoring(**{name: stored[name] for name in fields if name in stored})
        if not isinstance(run_subsets, list) or not all(isinstance(s, str) for s in run_subsets):
            raise InputError(f"subsets is {run_subsets!r}; give a list of names.")
    except InputError as error:
        raise InputError(f"{predictions}, under scoring: {error}") from None
    choices: dict[str, Any] = {"unknown": unknown, "protocol": protocol, "tiou": tiou}
    choices |= {"top_k": top_k, "top_k_rule": top_k_rule}
    scoring = dataclasses.replace(scoring, **{k: v for k, v in choices.items() if v is not None})
    subsets = [subsets] if isinstance(subsets, str) else subsets

    where = ", ".join(paths)
    run_group_by = stored["group_by"] if isinstance(stored.get("group_by"), str) else None
    fps = stored.get("fps") if fps is None else fps
    rows = _annotated_as(stored)
    options = restore(
        stored.get("reading"),
        predictions,
        (str(rows.get(name, name)) for name in (results.videos if results else ())),
        columns,
        rename,
        frames.under(videos) if videos else None,
        group_by=group_by or run_group_by,
        fps=fps,
    )
    found = results or _read_labels(predictions, options)
    annotated = read_videos(paths, options=options, with_silent=True)
    truth = select(annotated, subsets or run_subsets, where)
    skipped = list(map(str, stored["skipped"])) if isinstance(stored.get("skipped"), list) else []
    ids = dict.fromkeys(video.id for video in annotated)
    found = renamed(found, {name: row for name, row in rows.items() if str(row) in ids})
    named = [*found.videos, *skipped]
    # A run names its videos as its annotations do, and its other videos may be spelt much alike.
    is_as_run = "subsets" in stored and set(named) <= set(ids)
    keys = match_predicted(named if is_as_run else ids, named, str(predictions))
    if "subsets" in stored:
        unlisted = unlisted or stored.get("unlisted", "skip")
    matched = {key for video, key in keys.items() if video in ids}
    strays = [name for name in found.videos if name not in matched]
    detected = [name for name in strays if len(found.videos[name].detections.score)]
    if detected and matched and unlisted is None:
        raise InputError(
            f"{predictions} has detections in {counted(len(detected), 'video')} with no row in "
            f"{where}: {some(detected)}. Give --unlisted=empty if they hold no action, or "
            "--unlisted=skip if they were not labelled; in Python, the keyword is `unlisted`."
        )
    found = renamed(found, {key: video for video, key in keys.items()})
    if isinstance(excluded := stored.get("exclude"), list):
        truth = without_classes(truth, list(map(str, excluded)))
    if skipped:
        logger.warning("Not scored, as the run had no features for them: %s.", some(skipped))
        left_out = set(skipped)
        truth = [video for video in truth if keys.get(video.id) not in left_out]
    if "folds" in stored or ("subsets" in stored and not any(video.subset for video in truth)):
        # The run may have drawn its test set from these, and it lists every video that it tested.
        tested = [video for video in truth if video.id in found.videos]
        if 0 < len(tested) < len(truth):
            logger.info("Scoring the %d of %d videos that the run tested.", len(tested), len(truth))
            truth = tested
    if unlisted == "empty":
        truth += map(Video, strays)
    for sentence in describe_unscored_videos(truth):
        if all(video.is_partial for video in truth):
            raise InputError(f"{where}: {sentence} Give some that are fully checked.")
        logger.warning("%s: %s", where, sentence)
    partial = {video.id for video in truth if video.is_partial}
    truth = [video for video in truth if video.id not in partial]
    scored = {name: one for name, one in found.videos.items() if name not in partial}
    found = dataclasses.replace(found, videos=scored)
    _check_timed(found, truth, predictions)
    other = (
        _other(against, options, {*ids, *(v.id for v in truth)}, truth, found) if against else None
    )
    lengths = _lengths(truth, [found, other] if other else [found], durations, options)
    units.check_within(truth, where, lengths)
    if group_by:
        groups = {video.id: video.group for video in assign_groups(truth, group_by)}
        found = dataclasses.replace(found, scoring={**(found.scoring or {}), "groups": groups})
    truth = [dataclasses.replace(video, duration_s=lengths.get(video.id)) for video in truth]
    for sentence in describe_unscored_points(truth):
        logger.warning("%s: %s", where, sentence)
    try:
        metrics = compare(found, other, truth, scoring) if other else score(found, truth, scoring)
    except InputError as error:
        both = f"{predictions} and {against}" if other else predictions
        raise InputError(f"{both} against {where}: {error}") from None
    if write:
        write(found, truth, metrics, scoring)
    return metrics


def _title(predictions: files.PathLike, against: files.PathLike | None) -> str:
    return f"{predictions} against {against}" if against else str(predictions)


def _annotated_as(stored: Mapping[str, Any]) -> dict[str, Any]:
    return stored["annotated_as"] if isinstance(stored.get("annotated_as"), dict) else {}


def _read_labels(path: files.PathLike, options: LabelOptions) -> Predictions:
    try:
        return read_labels(path, options)
    except InputError as error:
        hint = ' As JSON, predictions are {"results": {video: [detection, ...]}}.'
        is_json = str(path).lower().endswith(".json") and files.open_path(path).exists()
        raise InputError(f"{error}{hint * is_json}") from None


def _check_timed(found: Predictions, truth: Sequence[Video], path: files.PathLike) -> None:
    """A label file's tags or points would otherwise score as if it had found nothing."""
    if isinstance(found, ForeignPredictions):
        said = ((video.id, found.videos.get(video.id)) for video in truth if video.segments)
        if untimed := [name for name, one in said if one and one.chosen and not one.detections]:
            raise InputError(
                f"{path} has only tags or points for {some(untimed)}, which cannot be scored "
                "against segments. Give each action's start and end."
            )


def _other(
    path: files.PathLike,
    options: LabelOptions,
    ids: Collection[str],
    truth: Sequence[Video],
    first: Predictions,
) -> Predictions:
    """The predictions to compare with, for the scored videos and under their ids."""
    is_results = is_results_file(path)
    other = listing_all(read_predictions(path)) if is_results else _read_labels(path, options)
    rows = _annotated_as(other.scoring or {})
    other = renamed(other, {name: row for name, row in rows.items() if str(row) in ids})
    keys = match_predicted(ids, other.videos, str(path))
    # Another program may leave out a video in which it found nothing. Ours never do.
    missing = [video.id for video in truth if video.id not in keys]
    if missing and not isinstance(other, ForeignPredictions):
        raise InputError(
            f"{path} lacks {len(missing)} of the {len(truth)} scored videos: {some(missing)}. "
            "Predict them too, or give annotations of only the videos that both have."
        )
    videos = {video.id: other.videos[keys[video.id]] for video in truth if video.id in keys}
    other = dataclasses.replace(other, videos=videos, scoring=first.scoring)
    _check_timed(other, truth, path)
    return other


def _lengths(
    truth: Sequence[Video],
    predictions: Sequence[Predictions],
    durations: files.PathLike | None,
    options: LabelOptions,
) -> dict[str, float]:
    """Each video's duration, from the first source that has it."""
    given, lengths = read_durations(durations) if durations else {}, {}
    index = IdIndex(given)
    for video in truth:
        said = [one.videos[video.id].duration_s for one in predictions if video.id in one.videos]
        stated = [video.duration_s, *said, given.get(index.find(video.id) or "")]
        if length := next(filter(None, stated), None):
            lengths[video.id] = length
        elif (times := options.frames_of(video.id)) is not None:
            lengths[video.id] = float(times[-1])
    return lengths
