"""Scoring a file of predictions against annotation files."""

import collections
import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from grounding_jax.grounding.metrics import score, summary_tables
from grounding_jax.grounding.predictions_file import Predictions, read_predictions
from grounding_jax.grounding.reporting.report import write_report
from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations import read_annotators, read_queries, select, units
from owtal_jax.core.annotations.ids import letters, match_predicted
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.annotations.stored import restore
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features import frames
from owtal_jax.core.storage import files
from owtal_jax.core.storage.receipts import report_writer

logger = logging.getLogger(__name__)


def evaluate(
    predictions: files.PathLike,
    annotations: files.PathLike | Sequence[files.PathLike],
    subsets: str | Sequence[str] | None = None,
    *,
    durations: files.PathLike | None = None,
    annotators: files.PathLike | None = None,
    beta: float = 0.5,
    strict_iou: bool = False,
    listed: bool = False,
    fps: float | None = None,
    columns: str | None = None,
    rename: files.PathLike | None = None,
    videos: files.PathLike | None = None,
    report: files.PathLike | None = None,
) -> dict[str, Any]:
    """Scores a predictions file.

    Args:
        predictions: A run's `predictions.jsonl`, or any file in Moment-DETR's format.
        annotations: One or more files of queries, in any supported format.
        subsets: The subsets to score; by default, those that the file answers.
        durations: A file of video lengths, where the annotations have none.
        annotators: Five-annotator tables, for the multi-label metrics.
        beta: The agreement that an annotation needs to count in R_beta.
        strict_iou: Whether a hit must exceed the IoU, and not just reach it.
        listed: Whether to score only the queries that the file answers.
        fps: The frame rate, where the annotations count frames and do not state it.
        columns: Roles for the annotations' headings, as in `data.columns`.
        rename: A table of `from,to` for the annotations, as in `data.rename`.
        videos: The folder of the videos, where the annotations count their frames.
        report: An HTML file to write.

    Returns:
        The metrics in percent, as in a run's `metrics.json`.

    Example:
        >>> grounding_jax.evaluate("runs/moments/predictions.jsonl", "moments.csv")["R@1"]["0.5"]
    """
    found, paths = read_predictions(predictions), files.as_paths(annotations)

    def page(path: str, *scored: Any) -> None:
        write_report(
            path, *scored, title=str(predictions), tables=summary_tables(metrics), notes=()
        )

    write = report and report_writer(report, page, [predictions, *paths, durations, rename])
    subsets = [subsets] if isinstance(subsets, str) else subsets
    asked = (video for video, _ in found.asked.values() if video)
    fps, frames_of = found.fps if fps is None else fps, frames.under(videos) if videos else None
    options = restore(found.reading, predictions, asked, columns, rename, frames_of, fps=fps)
    queries = read_queries(paths, durations, options)
    where = ", ".join(paths)
    if subsets:
        queries = select(queries, subsets, where)
    if not (answers := match(found, queries)):
        raise InputError(
            f"{predictions} answers no query of {where}. "
            "Check that the two agree on qid, vid and query."
        )
    answered = [query for query in queries if query.id in answers]
    if listed or found.skipped:
        if len(answered) < len(queries):
            logger.info(
                "Scoring the %d of %d queries that are listed.", len(answered), len(queries)
            )
        queries = answered
    elif not subsets:
        touched = {query.subset for query in answered}
        queries = [query for query in queries if query.subset in touched]

    lengths = {query.video: s for query in answered if (s := answers[query.id].duration_s)}
    queries = [
        dataclasses.replace(query, duration_s=query.duration_s or lengths.get(query.video))
        for query in queries
    ]
    units.check_within(queries, where)
    if unclipped := {query.video for query in queries if query.duration_s is None}:
        logger.warning(
            "No duration for %s, so moments are not clipped to the video. Give --durations.",
            some(sorted(unclipped), 3),
        )
    others = read_annotators(annotators, queries) if annotators else None
    metrics = score(answers, queries, others, beta, strict_iou)
    if write:
        write(queries, answers, others)
    return metrics


def match(found: Predictions, queries: Sequence[Query]) -> dict[int | str, Answer]:
    """The answers by query id. Lines that fit no query are counted and skipped.

    A qid is trusted only if the line's video and sentence agree with it, because ids that are
    positions shift with the annotation files given. Other lines go by video and sentence.
    """
    annotated = dict.fromkeys(query.video for query in queries)
    predicted = dict.fromkeys(video for video, _ in found.asked.values() if video)
    keys = match_predicted(annotated, predicted, "the predictions")
    # Both sides go by the predictions' ids, of which the lines may spell one in several ways.
    keys = {video: keys.get(video, video) for video in annotated}
    rows = match_predicted(predicted, annotated, "the annotations")
    by_id = {str(query.id): query for query in queries}
    answers, unplaced = {}, []
    for qid, (video, text) in found.asked.items():
        if video in rows:
            video = keys[rows[video]]
        query = by_id.get(str(qid))
        if query and video in (None, keys[query.video]) and text in (None, query.text):
            answers[query.id] = found[qid]
        else:
            unplaced.append((qid, video, text or ""))

    free: dict[tuple[str | None, str], list[Query]] = collections.defaultdict(list)
    for query in queries:
        if query.id not in answers:
            free[keys[query.video], letters(query.text)].append(query)
    foreign = []
    for qid, video, text in unplaced:
        if fits := free[video, letters(text)]:
            fits.remove(query := next((fit for fit in fits if fit.text == text), fits[0]))
            answers[query.id] = found[qid]
        else:
            foreign.append(qid)
    if foreign and answers:
        logger.warning(
            "Skipped %d of %d predictions, which match no query: qid %s.",
            *(len(foreign), len(found), some(foreign)),
        )
    return answers
