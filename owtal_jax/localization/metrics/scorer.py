"""Every metric of a set of predictions, in one JSON-ready record."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.core.annotations.records import UNKNOWN, Video
from owtal_jax.core.errors import counted, some
from owtal_jax.localization.metrics import (
    bootstrap,
    events,
    open_set,
    pooling,
    precision,
    segmentation,
    short_list,
)
from owtal_jax.localization.metrics.bootstrap import Resamples
from owtal_jax.localization.metrics.pooling import Located, Pool
from owtal_jax.localization.metrics.precision import per_class_ap
from owtal_jax.localization.metrics.settings import Scoring
from owtal_jax.localization.types import Predictions

Row = dict[str, float | None]

_COMPARED = ("segmentation", "events", "short_list", "mAP", "known_mAP", "unknown_AP", "video_AP")


def score(predictions: Predictions, videos: Sequence[Video], scoring: Scoring) -> dict[str, Any]:
    """Scores predictions against the videos' annotations: percentages, or None where undefined."""
    # A file that does not say what is listed scores exactly as it always has.
    resamples = _draw(predictions, videos) if predictions.has_short_list else None
    return _score(predictions, videos, scoring, resamples)[0]


def compare(
    predictions: Predictions, other: Predictions, videos: Sequence[Video], scoring: Scoring
) -> dict[str, Any]:
    """`score`, and under `against` the other's scores and our lead, with a paired interval."""
    resamples = _draw(predictions, videos)
    (metrics, drawn), (theirs, their_drawn) = (
        _score(one, videos, scoring, resamples) for one in (predictions, other)
    )
    sections = [name for name in _COMPARED if name in drawn and name in their_drawn]

    def estimates(values: Any, scores: Any) -> Any:
        """The score that each array of resampled values stands beside."""
        if isinstance(values, Mapping):
            return {name: estimates(value, scores[name]) for name, value in values.items()}
        return scores.get("avg", scores.get("AP")) if isinstance(scores, Mapping) else scores

    def paired(ours: np.ndarray, others: np.ndarray) -> list[float] | None:
        can_tell = resamples.intervals(ours) or resamples.intervals(others)
        return bootstrap.percentiles(ours - others) if can_tell else None

    drawn, their_drawn = ({name: own[name] for name in sections} for own in (drawn, their_drawn))
    ours, scores = estimates(drawn, metrics), estimates(their_drawn, theirs)
    against = {
        "scores": scores,
        "difference": _mapped(lambda a, b: None if None in (a, b) else a - b, ours, scores),
        "intervals": _mapped(paired, drawn, their_drawn),
    }
    return metrics | {"against": against}


def sensitivity_curves(
    predictions: Predictions, videos: Sequence[Video], scoring: Scoring
) -> dict[str, dict[str, Float[np.ndarray, " K"]]]:
    """Each class's `sensitivity` and `false_alarms_per_hour` at each `score` of the full ranking.

    It is empty if a video's duration is not known.
    """
    pool = pooling.pool(predictions, videos, scoring)
    return events.curves(pool.unrounded or pool)


def _draw(predictions: Predictions, videos: Sequence[Video]) -> Resamples:
    groups = (predictions.scoring or {}).get("groups")
    groups = groups or {video.id: video.group for video in videos if video.group}
    return Resamples.draw(sorted(video.id for video in videos), groups)


def _mapped(function: Callable[..., Any], *trees: Any) -> Any:
    """The function of each leaf that all the trees have."""
    if not isinstance(trees[0], Mapping):
        return function(*trees)
    shared = (name for name in trees[0] if all(name in tree for tree in trees))
    return {name: _mapped(function, *(tree[name] for tree in trees)) for name in shared}


def _score(
    predictions: Predictions, videos: Sequence[Video], scoring: Scoring, resamples: Resamples | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metrics, and their values in each resample."""
    pool, values = pooling.pool(predictions, videos, scoring), {}
    if not len(pool.truth_label):
        return _score_tags(pool, resamples)
    label, hit = pool.detections.label, pool.hits((pool.detections, pool.video), scoring.tiou)
    ap = per_class_ap(hit, label, pool.truth_label)

    metrics: dict[str, Any] = _means(ap, pool.unknown, scoring.tiou)
    metrics["per_class"] = {pool.labels[c]: _row(scoring.tiou, ap[c]) for c in ap}
    # A limit drops only the worst detections of a class in a video, so the matches still hold.
    metrics["top_k"] = {}
    for limit, kept in within_limits(pool, scoring):
        limited = per_class_ap(hit[:, kept], label[kept], pool.truth_label)
        metrics["top_k"][str(limit)] = _means(limited, pool.unknown, scoring.tiou)
    if pool.unknown in ap:
        metrics |= {"video": _video(pool), "open_set": _open_set(pool)}
    if resamples:
        values = _in_percent(_resampled(pool, hit, scoring, resamples))
    if resamples and pool.short_list:
        counts = short_list.count(pool, pool.short_list)
        for name, rates in short_list.rates(counts, np.ones(len(videos))).items():
            metrics[name] = {key: _percent(float(rate)) for key, rate in rates.items()}
            metrics[name]["counts"] = {key: int(n.sum()) for key, n in counts[name].items()}
        values |= _in_percent(short_list.rates(counts, resamples.copies))
        exact = pool.unrounded or pool
        answer, drawn = _score_answer(exact, exact.short_list or pool.short_list, resamples)
        metrics, values = answer | metrics, values | drawn
        ids = np.array(sorted(video.id for video in videos))
        if lacking := ids[pool.lacks_duration].tolist():
            metrics["notes"] = [
                "Accuracy, kappa and false alarms an hour need every video's duration, which is "
                f"not given for {counted(len(lacking), 'video')}: {some(lacking, 3)}. Give "
                "`evaluate` --durations or --videos."
            ]
    if resamples:
        metrics |= _certainty(pool, resamples, values, values["mAP"])
    metrics |= {"protocol": scoring.protocol, "videos": len(videos), "detections": len(label)}
    return metrics, values


def _score_answer(
    pool: Pool, listed: Located, resamples: Resamples
) -> tuple[dict[str, Any], dict[str, Any]]:
    listed = events.judged(pool, listed)
    copies = np.column_stack([np.ones(len(pool.is_empty)), resamples.copies])  # The test set first.
    figures = segmentation.figures(pool, listed, copies)
    figures["events"] = events.figures(pool, listed, copies)
    counts = {name: row.pop("counts") for name, row in figures["events"].items()}
    # Rounded, as the last digits of a sum depend on the machine.
    metrics = _mapped(lambda v: None if np.isnan(v[0]) else round(float(v[0]), 9), figures)
    for name, row in metrics["events"].items():
        row["counts"] = _mapped(lambda values: int(values[0]), counts[name])
    return metrics, _mapped(lambda values: values[1:], figures)


def _in_percent(fractions: Mapping[str, Any]) -> dict[str, Any]:
    return _mapped(lambda values: 100 * np.asarray(values, float), fractions)


def _score_tags(pool: Pool, resamples: Resamples | None) -> tuple[dict[str, Any], dict[str, Any]]:
    values: dict[str, Any] = {}
    metrics: dict[str, Any] = {"video_AP": _video_ap(pool)}
    if is_open := pool.annotated[:, pool.unknown].any():
        metrics["video"] = _video(pool)
    if resamples:
        aps = {
            name: bootstrap.ranking_ap(pool.video_scores[:, label], tagged, resamples.copies)
            for label, name in enumerate(pool.labels)
            if (tagged := pool.annotated[:, label]).any()
        }
        mean = bootstrap.mean_of_present([ap for name, ap in aps.items() if name != UNKNOWN])
        flags = {"video": _resampled_video(pool, resamples)} if is_open else {}
        values = _in_percent({"video_AP": {"mean": mean, "per_class": aps}, **flags})
        metrics |= _certainty(pool, resamples, values, 100 * mean)
    return metrics | {"videos": len(pool.is_empty)}, values


def _certainty(
    pool: Pool, resamples: Resamples, values: Mapping[str, Any], headline: Float[np.ndarray, " B"]
) -> dict[str, Any]:
    return {
        "intervals": resamples.intervals(values),
        "resampled": {"unit": resamples.unit, "count": resamples.units_of()},
        "cautions": bootstrap.cautions(pool, resamples, resamples.intervals(headline)),
    }


def _resampled(
    pool: Pool, hit: Bool[np.ndarray, "thresholds N"], scoring: Scoring, resamples: Resamples
) -> dict[str, Any]:
    """The scores of the full ranking in each resample, averaged over the tIoUs."""

    def means(ap: Mapping[int, Float[np.ndarray, " B"]]) -> dict[str, Any]:
        rows = [row for label, row in ap.items() if label != pool.unknown]
        return _halves(bootstrap.mean_of_present(rows), ap.get(pool.unknown), bool(rows))

    ap = bootstrap.class_aps(pool, hit, slice(None), resamples.copies)
    values = means(ap) | {"per_class": {pool.labels[label]: ap[label] for label in ap}}
    values["top_k"] = {
        str(limit): means(bootstrap.class_aps(pool, hit, kept, resamples.copies))
        for limit, kept in within_limits(pool, scoring)
    }
    if pool.unknown in ap:
        by_tiou = [
            _columns(
                open_set.detection_metrics(*(column[rows] for column in columns))
                for rows in resamples.rows(video)
            )
            for video, *columns in _matched(pool)
        ]
        values["open_set"] = {name: rows.mean(axis=0) for name, rows in _columns(by_tiou).items()}
        values["video"] = _resampled_video(pool, resamples)
    return values


def _resampled_video(pool: Pool, resamples: Resamples) -> dict[str, np.ndarray]:
    every = np.arange(len(pool.is_empty))
    return _columns(_video_metrics(pool, rows) for rows in resamples.rows(every))


def _columns(records: Iterable[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    listed = list(records)
    return {name: np.array([record[name] for record in listed]) for name in listed[0]}


def within_limits(pool: Pool, scoring: Scoring) -> Iterator[tuple[int, Bool[np.ndarray, " N"]]]:
    """Each top-K limit, with the detections that it keeps."""
    video, label = pool.video, pool.detections.label
    by_quota = scoring.top_k_rule == "quota"
    rank = precision.rank_within(video * len(pool.labels) + label if by_quota else video)
    for limit in scoring.top_k:
        allowed = precision.quotas(pool.chosen, limit)[video, label] if by_quota else limit
        yield limit, rank < allowed


def _means(
    ap: Mapping[int, Float[np.ndarray, " thresholds"]], unknown: int, tiou: Sequence[float]
) -> dict[str, Row]:
    rows = [row for label, row in ap.items() if label != unknown]
    known = np.mean(rows, axis=0) if rows else np.full(len(tiou), math.nan)
    halves = _halves(known, ap.get(unknown), bool(rows))
    return {name: _row(tiou, values) for name, values in halves.items()}


def _halves(known: np.ndarray, unknown: np.ndarray | None, has_known: bool) -> dict[str, Any]:
    """The headline mAP and, in the open world, the two halves that it averages."""
    if unknown is None:
        return {"mAP": known}
    headline = (known + unknown) / 2 if has_known else unknown
    return {"mAP": headline, "known_mAP": known, "unknown_AP": unknown}


def _video(pool: Pool) -> Row:
    return {name: _percent(value) for name, value in _video_metrics(pool, slice(None)).items()}


def _video_metrics(pool: Pool, rows: Int[np.ndarray, " V"] | slice) -> dict[str, float]:
    may_pass = pool.annotated[:, :-1].any(axis=1) | pool.is_empty
    columns = (pool.flagged, pool.video_novelty, may_pass, pool.annotated[:, -1])
    return open_set.video_metrics(*(column[rows] for column in columns))


def _video_ap(pool: Pool) -> dict[str, Any]:
    """In percent. `chance` is the AP of one score for all videos: the share that has the tag."""
    rows = {
        name: {
            "AP": 100 * _ranking_ap(pool.video_scores[:, label], tagged),
            "chance": 100 * float(tagged.mean()),
        }
        for label, name in enumerate(pool.labels)
        if (tagged := pool.annotated[:, label]).any()
    }
    known = [row for name, row in rows.items() if name != pool.labels[pool.unknown]]
    mean = {
        key: float(np.mean([row[key] for row in known])) if known else None
        for key in ("AP", "chance")
    }
    return {"mean": mean, "per_class": rows}


def _ranking_ap(score: Float[np.ndarray, " V"], tagged: Bool[np.ndarray, " V"]) -> float:
    """The mean precision at each tagged video. Equal scores share the last of their ranks."""
    ranks = len(score) - np.searchsorted(np.sort(score), score[tagged])
    hits = tagged.sum() - np.searchsorted(np.sort(score[tagged]), score[tagged])
    return float(np.mean(hits / ranks))


def _open_set(pool: Pool) -> dict[str, Row]:
    results = _columns(open_set.detection_metrics(*columns) for _, *columns in _matched(pool))
    return {name: _row(open_set.THRESHOLDS, values) for name, values in results.items()}


def _matched(pool: Pool) -> Iterator[tuple[Any, ...]]:
    """At each tIoU: the matched detections' videos, and what `detection_metrics` takes of them."""
    found = pool.detections
    for taken in precision.match(
        pool.video, found.bounds, pool.truth_video, pool.truth_bounds, open_set.THRESHOLDS
    ):
        matched = found[is_matched := taken != precision.UNMATCHED]
        truth = pool.truth_label[taken[is_matched]]
        is_unknown = truth == pool.unknown
        is_correct = ~is_unknown & (truth == matched.known_label)
        yield pool.video[is_matched], matched.novelty, is_unknown, is_correct


def _row(tiou: Sequence[float], values: Float[np.ndarray, " thresholds"]) -> Row:
    row = {f"{t:g}": _percent(value) for t, value in zip(tiou, values, strict=True)}
    return row | {"avg": _percent(values.mean())}


def _percent(fraction: float) -> float | None:
    return None if math.isnan(fraction) else 100 * float(fraction)
