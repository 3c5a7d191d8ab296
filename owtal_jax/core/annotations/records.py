"""What every annotation format is read into. Times are seconds, exactly as annotated."""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.errors import InputError, counted, some, suggest

UNKNOWN = "unknown"

Interval = tuple[float, float]

_SYNONYMS = {"training": "train", "validation": "val", "testing": "test"}


@dataclasses.dataclass(frozen=True)
class Segment:
    """One annotated action. It may be empty, reversed or past the video's end."""

    start_s: float
    end_s: float
    label: str


@dataclasses.dataclass(frozen=True)
class Point:
    """One moment at which an action is under way. It may lie outside the video.

    Attributes:
        is_clock: Written like 14:32, which counts no frames but may be a time of day.
    """

    time_s: float
    label: str
    is_clock: bool = dataclasses.field(default=False, compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Video:
    """One video's annotations.

    Attributes:
        subset: Lower case; None where the file names no subsets.
        labels: Sorted video-level labels: the file's own, or else those of the segments and points.
        ambiguous: Intervals that are neither ground truth nor background (THUMOS-14).
        group: Its person, camera or site, where `data.group_by` names them.
        is_partial: Partly checked. Its marks are true, but the rest of it may hold any action.
        rejected: Stretches that do not show their class. With UNKNOWN, they show no action at all.
    """

    id: str
    subset: str | None = None
    duration_s: float | None = None
    labels: tuple[str, ...] = ()
    segments: tuple[Segment, ...] = ()
    ambiguous: tuple[Interval, ...] = ()
    points: tuple[Point, ...] = ()
    group: str | None = None
    is_partial: bool = False
    rejected: tuple[Segment, ...] = ()

    @property
    def video(self) -> str:
        """The id, under the name that a Query has for it."""
        return self.id

    @property
    def is_empty(self) -> bool:
        """Whether the video is annotated as holding no action at all."""
        return not (self.labels or self.segments or self.ambiguous or self.is_partial)


@dataclasses.dataclass(frozen=True)
class Query:
    """A sentence about a video, with the moments that it describes.

    Attributes:
        id: The file's own qid, or else the query's position among those read, from 0.
        moments: One or more; a prediction that finds any of them counts.
    """

    id: int | str
    video: str
    text: str
    moments: tuple[Interval, ...]
    duration_s: float | None = None
    subset: str | None = None
    group: str | None = None


Record = TypeVar("Record", Video, Query)


def describe_defects(videos: Sequence[Video]) -> list[str]:
    """One sentence for each flaw of public annotations that these videos have."""
    segments = [(video, segment) for video in videos for segment in video.segments]
    empty = [video.id for video, segment in segments if segment.end_s <= segment.start_s]
    late = [v.id for v, s in segments if v.duration_s is not None and s.end_s > v.duration_s]
    sentences = []
    for ids, one, several in (
        (empty, "is empty or reversed", "are empty or reversed"),
        (late, "ends past the end of its video", "end past the end of their video"),
    ):
        if ids:
            subject = f"1 segment {one}" if len(ids) == 1 else f"{len(ids)} segments {several}"
            sentences.append(f"{subject} (in {some(dict.fromkeys(ids), 3)}).")
    return sentences


def describe_unscored_points(videos: Sequence[Video]) -> list[str]:
    """A sentence on the points of videos that are to be scored, if they have any."""
    if not (ids := [video.id for video in videos for _ in video.points]):
        return []
    return [
        f"{counted(len(ids), 'point')} cannot be scored in time, which takes a start and an end, "
        f"so only the labels count, as tags (in {some(dict.fromkeys(ids), 3)})."
    ]


def describe_unscored_videos(videos: Sequence[Video]) -> list[str]:
    """A sentence on the partly checked videos among those to be scored, if there are any."""
    if not (ids := [video.id for video in videos if video.is_partial]):
        return []
    return [
        f"{counted(len(ids), 'partly checked video')} cannot be scored, as a detection outside "
        f"the marks may be right: {some(ids)}."
    ]


def canonical_subset(subset: str | None) -> str:
    folded = (subset or "").strip().casefold()
    return _SYNONYMS.get(folded, folded)


def select(records: Sequence[Record], subsets: Sequence[str], where: str) -> list[Record]:
    """The records of these subsets, or all where none has a subset. `where` names their file."""
    present = {record.subset for record in records if record.subset}
    if not present:
        return list(records)
    for subset in subsets:
        if canonical_subset(subset) not in map(canonical_subset, present):
            raise InputError(f"{where} has no subset {subset!r}. {suggest(subset, present)}")
    wanted = set(map(canonical_subset, subsets))
    for record in (record for record in records if canonical_subset(record.subset) not in wanted):
        if record.subset and (meant := canonical_subset(letters(record.subset))) in wanted:
            raise InputError(
                f"Video {record.video!r} is in the subset {record.subset!r}, which is {meant!r} "
                f"but for its punctuation. Correct it, or add it to {where}."
            )
    return [record for record in records if canonical_subset(record.subset) in wanted]


def without_classes(videos: Sequence[Video], names: Sequence[str]) -> list[Video]:
    """The videos in which none of these classes occurs."""
    return [
        video
        for video in videos
        if set(names).isdisjoint([*video.labels, *(segment.label for segment in video.segments)])
    ]
