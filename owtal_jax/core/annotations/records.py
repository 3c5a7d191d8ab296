"""What every annotation format is read into. Times are seconds, exactly as annotated."""

import dataclasses
from collections.abc import Sequence

from owtal_jax.core.errors import some

UNKNOWN = "unknown"

Interval = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class Segment:
    """One annotated action. It may be empty, reversed or past the video's end."""

    start_s: float
    end_s: float
    label: str


@dataclasses.dataclass(frozen=True)
class Video:
    """One video's annotations.

    Attributes:
        subset: Lower case; None where the file names no subsets.
        labels: Sorted video-level labels: the file's own, or else those of the segments.
        ambiguous: Intervals that are neither ground truth nor background (THUMOS-14).
    """

    id: str
    subset: str | None = None
    duration_s: float | None = None
    labels: tuple[str, ...] = ()
    segments: tuple[Segment, ...] = ()
    ambiguous: tuple[Interval, ...] = ()

    @property
    def video(self) -> str:
        """The id, under the name that a Query has for it."""
        return self.id

    @property
    def is_empty(self) -> bool:
        """Whether the video is annotated as holding no action at all."""
        return not (self.labels or self.segments or self.ambiguous)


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
            counted = f"1 segment {one}" if len(ids) == 1 else f"{len(ids)} segments {several}"
            sentences.append(f"{counted} (in {some(dict.fromkeys(ids), 3)}).")
    return sentences
