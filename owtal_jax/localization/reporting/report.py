"""A localization run's report.html: the figures that templates/report.html.jinja shows."""

import collections
import pathlib
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from owtal_jax.core.annotations.records import UNKNOWN, Segment, Video
from owtal_jax.core.errors import some
from owtal_jax.core.presentation.charts import Bar, sample_evenly
from owtal_jax.core.presentation.html import write_page
from owtal_jax.core.presentation.text import Table
from owtal_jax.core.storage import files
from owtal_jax.localization.decoding.listing import shortlist
from owtal_jax.localization.metrics import Scoring, describe_intervals, summary_tables
from owtal_jax.localization.metrics.errors import AMBIGUOUS, KINDS, count_kinds, diagnose, timed
from owtal_jax.localization.reporting import gallery
from owtal_jax.localization.types import Detections, Group, Predictions

MAX_GROUPS = 12
TIOU = 0.5
TIOUS = (0.1, 0.3, TIOU, 0.7)

_NEEDS_SEGMENTS = (
    "The test videos have only points or tags, so the scores say what was found in a video, but "
    "not when. Scores in time, such as mAP, need some segments: give the start and end of every "
    "action in a few videos."
)


def write_report(
    path: files.PathLike,
    predictions: Predictions,
    videos: Sequence[Video],
    metrics: Mapping[str, Any],
    scoring: Scoring | None = None,
    *,
    tables: Sequence[Table] = (),
    notes: Sequence[str] = (),
    media: Mapping[str, pathlib.Path] = {},
    **page: Any,
) -> None:
    """Writes one offline page. A section with nothing to show is left out.

    Args:
        metrics: What `score` made of these predictions, videos and `scoring`.
        tables: These stand at the top.
        media: The videos' files, for pictures.
        page: The `title`, and whatever else run.html.jinja takes.
    """
    shown = {name: shortlist(one.detections) for name, one in predictions.videos.items()}
    page["tables"] = [*tables, *(summary_tables(metrics) if metrics else [])]
    page["notes"] = (*notes, *metrics.get("cautions", ()))
    page["caption"] = describe_intervals(metrics)
    truth = {video.id: video.segments for video in timed(videos)}
    classes = set(predictions.classes)
    known = [video for video in videos if _labels(video) <= classes]
    unknown = [video for video in videos if not _labels(video) <= classes]
    unknown_drawn, known_drawn = sample_evenly(unknown, known)
    if videos and not truth:
        page["notes"] = (*page["notes"], _NEEDS_SEGMENTS)
    write_page(
        path,
        "report.html.jinja",
        __package__,
        errors=_errors(shown, videos, predictions.classes) if truth else None,
        shelves=gallery.shelves(shown, videos, predictions.classes, media, TIOU) if media else {},
        threshold=predictions.threshold,
        known_novelties=_novelties(known, predictions),
        unknown_novelties=_novelties(unknown, predictions),
        num_groups=len(predictions.groups),
        groups=[_group(group, truth) for group in predictions.groups[:MAX_GROUPS]],
        num_videos=len(videos),
        num_unknown_drawn=len(unknown_drawn),
        timelines=[
            _timeline(video, predictions, shown.get(video.id), video.id in truth)
            for video in sorted(unknown_drawn + known_drawn, key=lambda video: video.id)
        ],
        **page,
    )


def _labels(video: Video) -> set[str]:
    return {*video.labels, *(segment.label for segment in video.segments)}


def _errors(
    shown: Mapping[str, Detections], videos: Sequence[Video], classes: Sequence[str]
) -> dict[str, Any]:
    counts = count_kinds(shown, videos, classes, TIOUS)[..., :AMBIGUOUS]
    by_class = zip((*classes, UNKNOWN), counts[TIOUS.index(TIOU)], strict=True)
    return {
        "kinds": KINDS[:AMBIGUOUS],
        "by_tiou": list(zip(TIOUS, counts.sum(axis=1), strict=True)),
        "tiou": TIOU,
        "by_class": [(name, row) for name, row in by_class if row.any()],
    }


def _novelties(videos: Sequence[Video], predictions: Predictions) -> list[float]:
    predicted = (predictions.videos.get(video.id) for video in videos)
    return [one.novelty for one in predicted if one and one.novelty is not None]


def _group(group: Group, truth: Mapping[str, Sequence[Segment]]) -> dict[str, Any]:
    members = group.members
    annotated = [(start, end, truth[video]) for video, start, end, _ in members if video in truth]
    return {
        "members": members,
        "guesses": group.guesses,
        "num_videos": len({video for video, *_ in members}),
        "median_s": statistics.median(end - start for _, start, end, _ in members),
        "labels": collections.Counter(_covering_label(*member) for member in annotated),
    }


def _covering_label(start: float, end: float, segments: Sequence[Segment]) -> str:
    """The class that covers most of the interval."""
    seconds: dict[str, float] = collections.defaultdict(float)
    for segment in segments:
        if (shared := min(end, segment.end_s) - max(start, segment.start_s)) > 0:
            seconds[segment.label] += shared
    return max(seconds, key=seconds.__getitem__, default="background")


def _timeline(
    video: Video, predictions: Predictions, found: Detections | None, has_truth: bool
) -> dict[str, Any]:
    classes, prediction = predictions.classes, predictions.videos.get(video.id)
    truth = [
        Bar(s.start_s, s.end_s, s.label)
        if s.label in classes
        else Bar(s.start_s, s.end_s, s.label, "accent", "not a known class")
        for s in video.segments
    ]
    truth += [Bar(start, end, "ambiguous", "muted") for start, end in video.ambiguous]
    return {
        "video": video,
        "labels": some(sorted(_labels(video)), 3),
        "duration_s": video.duration_s or (prediction.duration_s if prediction else None),
        "novelty": prediction.novelty if prediction else None,
        "truth": truth if has_truth else None,
        "predicted": _bars(found.ranked(), video, classes, has_truth) if found else [],
    }


def _bars(ranked: Detections, video: Video, classes: Sequence[str], has_truth: bool) -> list[Bar]:
    names, colors = (*classes, UNKNOWN), ["primary"] * len(classes) + ["accent"]
    details = [[f"score {score:.3g}" for score in ranked.score]]
    if ranked.novelty is not None:
        details.append([f"novelty {novelty:.3g}" for novelty in ranked.novelty])
    if has_truth:
        details.append([KINDS[kind] for kind in diagnose(ranked, video, classes, [TIOU])[0]])
    return [
        Bar(start, end, names[label], colors[label], ", ".join(detail))
        for label, (start, end), *detail in zip(ranked.label, ranked.bounds, *details, strict=True)
    ]
