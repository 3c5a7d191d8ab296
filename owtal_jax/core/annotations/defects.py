"""Counts the flaws that public annotations are known to have."""

from collections.abc import Callable, Sequence

from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.core.errors import some

# The wording for one segment and for several, and the test.
_DEFECTS: tuple[tuple[str, str, Callable[[Segment, Video], bool]], ...] = (
    (
        "is empty or reversed",
        "are empty or reversed",
        lambda segment, _: segment.end_s <= segment.start_s,
    ),
    (
        "ends past the end of its video",
        "end past the end of their video",
        lambda segment, video: video.duration_s is not None and segment.end_s > video.duration_s,
    ),
)


def describe_defects(videos: Sequence[Video]) -> list[str]:
    """One sentence for each kind of defect that occurs."""
    sentences = []
    for one, several, has_defect in _DEFECTS:
        ids = [video.id for video in videos for part in video.segments if has_defect(part, video)]
        if ids:
            counted = f"1 segment {one}" if len(ids) == 1 else f"{len(ids)} segments {several}"
            sentences.append(f"{counted} (in {some(dict.fromkeys(ids), 3)}).")
    return sentences
