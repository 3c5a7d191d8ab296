"""Grounding metrics: recall, mean IoU, and DeNet's multi-label recall and D_var."""

import collections
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations.records import Interval, Query
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.intervals import iou
from owtal_jax.core.presentation.text import Table, format_tables, number_table

THRESHOLDS = (0.3, 0.5, 0.7)
TOP = 5

_NO_ANSWER = Answer(np.zeros((0, 3)))

_log = logging.getLogger(__name__)


def score(
    answers: Mapping[Any, Answer],
    queries: Sequence[Query],
    annotators: Mapping[Any, Sequence[Interval]] | None = None,
    beta: float = 0.5,
    strict_iou: bool = False,
) -> dict[str, Any]:
    """The metrics in percent, except D_var, which is a fraction. docs/metrics.md defines them.

    Args:
        answers: In seconds, by query id. A query without one is a miss.
        annotators: Several people's moments, by query id, for the multi-label metrics.
        beta: The mean IoU with the others that an annotation needs to count in R_beta.
        strict_iou: Whether a hit must exceed the threshold, rather than reach it.
    """
    if not queries:
        raise InputError("There are no queries to score. Check the annotations and the subset.")
    if not 0 <= beta <= 1:
        raise InputError(f"beta is {beta}; give an IoU from 0 to 1.")
    given = [answers.get(query.id, _NO_ANSWER) for query in queries]
    if missing := [q.id for q, one in zip(queries, given, strict=True) if not len(one.ranked)]:
        _log.warning(
            "No answer, and so a miss, for %d of %d queries: %s.",
            *(len(missing), len(queries), some(missing)),
        )
    truths = list(map(_clipped_truth, queries, given))

    def best(predicted: Sequence[Float[np.ndarray, "N 3"]]) -> list[float]:
        return [overlaps.max(initial=0) for overlaps in map(_best_overlaps, truths, predicted)]

    first = best([answer.ranked[:1] for answer in given])
    metrics: dict[str, Any] = {
        "R@1": _recall(first, strict_iou),
        "R@5": _recall(best([answer.ranked[:TOP] for answer in given]), strict_iou),
    }
    if any(answer.centroids is not None for answer in given):
        metrics["R@5_centroids"] = _recall(best(list(map(_diverse, given))), strict_iou)
    metrics["mIoU"] = 100 * float(np.mean(first))
    if distances := _paraphrase_distances(queries, truths, given):
        metrics |= {"D_var": float(np.mean(distances)), "D_var_moments": len(distances)}
    reannotated = [
        (np.array(moments, float), _diverse(answer))
        for query, answer in zip(queries, given, strict=True)
        if annotators and (moments := annotators.get(query.id))
    ]
    if reannotated:
        overlaps = np.concatenate([_best_overlaps(*pair) for pair in reannotated])
        kept = np.concatenate([agreed(moments, beta) for moments, _ in reannotated])
        metrics |= {
            "R@(5,5)": _recall(overlaps, strict_iou),
            "R_beta@(5,5)": _recall(overlaps[kept], strict_iou),
            "beta": float(beta),
            "reannotated_queries": len(reannotated),
        }
    return metrics | {"queries": len(queries)}


def agreed(moments: Float[np.ndarray, "G 2"], beta: float) -> Bool[np.ndarray, " G"]:
    """The annotations whose mean IoU with the others is at least beta. A lone one is kept."""
    if len(moments) == 1:
        return np.ones(1, bool)
    # Whole percents often tie with beta. In whole microseconds their IoUs are those of the
    # percents themselves, so the rounding of a conversion to seconds does not decide a tie.
    microseconds = np.rint(moments * 1e6)
    overlaps = iou(microseconds[:, None], microseconds[None])
    np.fill_diagonal(overlaps, 0)
    return overlaps.sum(axis=1) / (len(moments) - 1) >= beta


def _clipped_truth(query: Query, answer: Answer) -> Float[np.ndarray, "G 2"]:
    moments = np.array(query.moments, float).reshape(-1, 2)
    return moments.clip(0, query.duration_s or answer.duration_s)


def _diverse(answer: Answer) -> Float[np.ndarray, "N 3"]:
    return (answer.ranked if answer.centroids is None else answer.centroids)[:TOP]


def _best_overlaps(
    moments: Float[np.ndarray, "G 2"], predicted: Float[np.ndarray, "N 3"]
) -> Float[np.ndarray, " G"]:
    return iou(moments[:, None], predicted[None, :, :2]).max(axis=1, initial=0)


def _recall(overlaps: Sequence[float] | np.ndarray, strict: bool) -> dict[str, float | None]:
    hits = np.greater if strict else np.greater_equal
    return {
        str(threshold): 100 * float(hits(overlaps, threshold).mean()) if len(overlaps) else None
        for threshold in THRESHOLDS
    }


def _paraphrase_distances(
    queries: Sequence[Query], truths: Sequence[Float[np.ndarray, "G 2"]], given: Sequence[Answer]
) -> list[float]:
    """For each moment with several queries, 1 - IoU between the first answers to two of them."""
    by_moment = collections.defaultdict(list)
    # Sorted, so that the draw does not depend on the order of the annotation files.
    for query, truth, answer in sorted(
        zip(queries, truths, given, strict=True), key=lambda row: (row[0].video, row[0].text)
    ):
        by_moment[query.video, *truth.flat].append(answer.ranked[:1])
    random = np.random.RandomState(0)  # Unlike Generator's, its stream is frozen across releases.
    distances = []
    for _, firsts in sorted(by_moment.items()):
        if len(firsts) > 1:
            one, other = (firsts[at] for at in random.permutation(len(firsts))[:2])
            distances.append(1 - float(_best_overlaps(one[:, :2], other).sum()))
    return distances


def summary_tables(metrics: Mapping[str, Any]) -> list[Table]:
    """The title, header and rows of each table, with the figures of `floor` if it is there."""
    scored = {"model": metrics} | ({"floor": metrics["floor"]} if "floor" in metrics else {})

    def recalls(title: str, names: Mapping[str, str]) -> Table:
        rows = {
            name if who == "model" else f"{name}, floor": values[key]
            for key, name in names.items()
            for who, values in scored.items()
            if key in values
        }
        return number_table(title, "IoU", rows)

    def single(title: str, key: str, digits: int) -> Table:
        row = {who: values.get(key) for who, values in scored.items()}
        return number_table(title, "metric", {key: row}, digits)

    tables = [
        recalls("Recall (%)", {"R@1": "R@1", "R@5": "R@5", "R@5_centroids": "R@5, centroids"}),
        single("Mean IoU of the first answer (%)", "mIoU", 2),
    ]
    if "R@(5,5)" in metrics:
        title = f"Multi-label recall on {metrics['reannotated_queries']:,} queries (%)"
        names = {"R@(5,5)": "R@(5,5)", "R_beta@(5,5)": f"R_{metrics['beta']:g}@(5,5)"}
        tables.append(recalls(title, names))
    if "D_var" in metrics:
        title = f"Disagreement between paraphrases of {metrics['D_var_moments']:,} moments"
        tables.append(single(f"{title} (lower is better)", "D_var", 3))
    return tables


def format_metrics(metrics: Mapping[str, Any]) -> str:
    """The tables as aligned text."""
    heading = f"{metrics['queries']:,} queries"
    if "floor" in metrics:
        heading += "; the floor gives each the same shares of its video"
    return format_tables(heading, summary_tables(metrics))
