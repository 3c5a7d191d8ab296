"""Joining the rows that mention a video into its one record."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from owtal_jax.core.annotations import fields, ids
from owtal_jax.core.annotations.records import Interval, Point, Segment, Video, canonical_subset
from owtal_jax.core.errors import InputError


@dataclasses.dataclass(frozen=True)
class Entry:
    """One row's facts. With no times the labels are tags; with no labels it only lists a file."""

    where: str
    file: str
    labels: Sequence[str] = ()
    bounds: Interval | None = None
    subset: str | None = None
    duration_s: float | None = None
    time_s: float | None = None
    group: str | None = None
    is_partial: bool = False
    is_clock: bool = False  # Of `time_s`.
    rejected: str = ""  # The class that `bounds` do not show.

    @property
    def video(self) -> str:
        return ids.without_extension(self.file)


def join(entries: Iterable[Entry]) -> list[Video]:
    """The videos in order of first mention. A repeated row counts once."""
    by_video = collections.defaultdict(list)
    for entry in entries:
        by_video[entry.video].append(entry)
    return [_video(video_id, own) for video_id, own in by_video.items()]


def _video(video_id: str, entries: Sequence[Entry]) -> Video:
    def agreed(what: str, values: Sequence[Any]) -> Any:
        given = [(entry, value) for entry, value in zip(entries, values, strict=True) if value]
        for entry, value in given:
            if value != (first := given[0][1]):
                raise InputError(
                    f"{entry.where}: video {video_id!r} has the {what} {value!r}, but earlier "
                    f"{first!r}. Give it one."
                )
        return given[0][1] if given else None

    agreed("extension", [ids.extension(entry.file) for entry in entries])
    agreed("subset", [canonical_subset(entry.subset) for entry in entries])
    pairs = dict.fromkeys((label, entry.bounds) for entry in entries for label in entry.labels)
    actions = [pair for pair in pairs if not fields.is_ambiguous(pair[0])]
    points = (
        Point(entry.time_s, label, entry.is_clock)
        for entry in entries
        for label in entry.labels
        if entry.time_s is not None and not fields.is_ambiguous(label)
    )
    return Video(
        id=fields.name(video_id, entries[0].where),
        subset=next((entry.subset for entry in entries if entry.subset), None),
        duration_s=agreed("duration", [entry.duration_s for entry in entries]),
        labels=tuple(sorted({label for label, _ in actions})),
        segments=tuple(Segment(*bounds, label) for label, bounds in actions if bounds),
        ambiguous=tuple(bounds for label, bounds in pairs if bounds and fields.is_ambiguous(label)),
        points=tuple(dict.fromkeys(points)),
        group=agreed("group", [entry.group for entry in entries]),
        is_partial=any(entry.is_partial for entry in entries),
        rejected=tuple(Segment(*e.bounds, e.rejected) for e in entries if e.rejected and e.bounds),
    )
