"""Segments and points as training uses them: in rows, counted, and with their flaws named."""

import collections
import dataclasses
import logging
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.core.annotations.records import UNKNOWN, Video
from owtal_jax.core.errors import counted, some
from owtal_jax.core.features.splits import refuse_unusable
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization import models
from owtal_jax.localization.config import DataOptions, Settings
from owtal_jax.localization.decoding.sequence import overlapping_classes
from owtal_jax.localization.models.base import Timing
from owtal_jax.localization.types import ANY_CLASS, Detections, Times

_INSIDE_ROWS = 1e-3  # Keeps a point at the very end in the last row.

logger = logging.getLogger(__name__)


def why_tags_only(settings: Settings) -> str | None:
    """None if training uses times."""
    method = settings.method[0]
    if not models.METHODS.configured(method).learns_from_times:
        return f"the method {method} learns from tags alone"
    if settings.data.supervision == "tags":
        return "data.supervision is tags; set it to auto to use them"
    return None


def why_no_partial(settings: Settings) -> str | None:
    """None if training uses partly checked videos."""
    method = settings.method[0]
    if models.METHODS.configured(method).learns_from_partial:
        return why_tags_only(settings)
    return why_tags_only(settings) or f"the method {method} takes unmarked rows for background"


def has_times(video: Video) -> bool:
    return bool(video.segments or video.points or video.ambiguous or video.rejected)


def with_all_tags(video: Video) -> Video:
    """Some formats list a video's tags apart from its segments, and may miss one."""
    labels = {*video.labels, *(segment.label for segment in video.segments)}
    return dataclasses.replace(video, labels=tuple(sorted(labels)))


def in_rows(video: Video, timebase: Timebase, index: Mapping[str, int]) -> Times:
    """The video's times, without those that mark no part of it. `index` numbers the classes."""
    spans = [(segment.start_s, segment.end_s) for segment in video.segments]
    bounds = timebase.rows(np.reshape([*spans, *video.ambiguous], (-1, 2)))
    names = [segment.label for segment in video.segments] + [""] * len(video.ambiguous)
    labels = np.array([index.get(name, -1) for name in names], int)
    is_usable = bounds[:, 0] < bounds[:, 1]
    is_known = is_usable & (labels >= 0)
    points = [p for p in video.points if p.label in index and _holds(timebase, p.time_s)]
    last = timebase.rows(np.array(timebase.duration_s)) - _INSIDE_ROWS
    numbers = {UNKNOWN: ANY_CLASS, **index}
    # All that is not marked in a checked video is background already.
    rejected = [one for one in video.rejected if video.is_partial and one.label in numbers]
    return Times(
        segments=bounds[is_known],
        segment_labels=labels[is_known],
        points=np.minimum(timebase.rows(np.array([point.time_s for point in points])), last),
        point_labels=np.array([index[point.label] for point in points], int),
        ignored=bounds[is_usable & ~is_known],
        rejected=timebase.rows(np.reshape([(one.start_s, one.end_s) for one in rejected], (-1, 2))),
        rejected_labels=np.array([numbers[one.label] for one in rejected], int),
    )


def timing(
    labels: Float[np.ndarray, "N C"], times: Sequence[Times], stride_s: float | None
) -> Timing:
    marked = [own.marked for own in times if len(own.segments)]
    segments = Detections.join(marked)
    lengths = np.diff(segments.bounds)[:, 0]
    timed = sum(len(np.unique(own.label)) for own in marked)
    return Timing(
        stride_s,
        tuple(float(np.median(lengths[segments.label == c])) for c in np.unique(segments.label)),
        is_complete=timed == int(labels.sum()) and not any(len(own.points) for own in times),
        overlaps=bool(overlapping_classes(marked, labels.shape[1]).any()),
    )


def check_flaws(
    data: DataOptions, videos: Sequence[Video], timebases: Sequence[Timebase | None]
) -> None:
    """Refuses the times that `in_rows` would leave out, and names those that it cuts."""
    flaws, cut = collections.defaultdict(list), []
    for video, timebase in zip(videos, timebases, strict=True):
        if timebase is None:
            if has_times(video):
                flaws["videos with times but neither data.stride_s nor a duration"].append(video.id)
            continue
        length = f"of {timebase.duration_s:g} s"
        length += f", with rows from {timebase.offset_s:g} s" if timebase.offset_s else ""
        for part in video.segments:
            where = f"{video.id} ({part.label}, {part.start_s:g} to {part.end_s:g} s {length})"
            if part.end_s <= part.start_s:
                flaws["segments that are empty or reversed"].append(where)
            elif part.end_s <= timebase.offset_s or part.start_s >= timebase.duration_s:
                flaws["segments outside their video"].append(where)
            elif max(-part.start_s, part.end_s - timebase.duration_s) > timebase.stride_s:
                cut.append(where)
        for point in video.points:
            if not _holds(timebase, point.time_s):
                where = f"{video.id} ({point.label}, at {point.time_s:g} s {length})"
                flaws["points outside their video"].append(where)
    if flaws:
        found = (f"Training {flaw} ({len(own)}): {some(own, 3)}." for flaw, own in flaws.items())
        refuse_unusable(data, " ".join(found), "Correct those times, or what gives the lengths")
    if cut:
        flaw = "segments partly outside their video, which are cut to fit"
        logger.warning("Training %s (%d): %s.", flaw, len(cut), some(cut, 3))


def describe_used(labels: int, times: Sequence[Times]) -> str:
    """Counts tags, points and segments. A tag is a class of a video that has no time there."""
    timed = sum(len({*own.segment_labels, *own.point_labels}) for own in times)
    points, segments = (sum(len(getattr(own, n)) for own in times) for n in ("points", "segments"))
    rejections = sum(len(own.rejected) for own in times)
    besides = f", besides {counted(rejections, 'rejection')}" if rejections else ""
    return _counts(labels - timed, points, segments) + besides


def describe_given(videos: Sequence[Video]) -> str:
    """The same counts, of the annotations as they were read."""
    tags = sum(
        len({*video.labels} - {s.label for s in video.segments} - {p.label for p in video.points})
        for video in videos
    )
    return _counts(tags, sum(len(v.points) for v in videos), sum(len(v.segments) for v in videos))


def describe_unused(videos: Sequence[Video], reason: str | None) -> list[str]:
    """A sentence on the times that were given in vain, if any were."""
    given = {
        "point": sum(len(video.points) for video in videos),
        "segment": sum(len(video.segments) for video in videos),
    }
    marks = " and ".join(counted(number, kind) for kind, number in given.items() if number)
    return [f"The times of {marks} are not used, as {reason}."] if marks and reason else []


def _counts(tags: int, points: int, segments: int) -> str:
    return f"{counted(tags, 'tag')}, {counted(points, 'point')} and {counted(segments, 'segment')}"


def _holds(timebase: Timebase, time_s: float) -> bool:
    return timebase.offset_s <= time_s <= round(timebase.duration_s, 6)
