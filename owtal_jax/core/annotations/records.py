"""What every annotation format is read into. Times are seconds, exactly as annotated."""

import dataclasses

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
