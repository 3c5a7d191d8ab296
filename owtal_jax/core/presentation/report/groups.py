"""Groups of segments that look alike, as cards from which a person can name them."""

import collections
import statistics
from collections.abc import Mapping, Sequence

from owtal_jax.core.annotations.records import Segment
from owtal_jax.core.presentation.report.markup import Html, caption, clip, tag
from owtal_jax.core.presentation.report.page import table

MAX_GROUPS = 12
MAX_MEMBERS = 5

# The video's id, the start and end in seconds, and the score.
Member = tuple[str, float, float, float]


def group_cards(
    groups: Sequence[Sequence[Member]], truth: Mapping[str, Sequence[Segment]]
) -> list[Html]:
    """`truth` has the annotated segments of the videos for which they are known."""
    text = "A group may be a new class: watch its most typical segments, listed here, to name it."
    if len(groups) > MAX_GROUPS:
        text = f"The largest {MAX_GROUPS} of {len(groups):,} groups. {text}"
    cards = (_card(at, group, truth) for at, group in enumerate(groups[:MAX_GROUPS], 1))
    return [caption(text), tag("div", *cards, class_="cards")]


def _card(number: int, group: Sequence[Member], truth: Mapping[str, Sequence[Segment]]) -> Html:
    videos = len({video for video, *_ in group})
    length_s = statistics.median(end - start for _, start, end, _ in group)
    size = f"{_count(len(group), 'segment')} in {_count(videos, 'video')}, median {length_s:.1f} s"
    parts = [tag("figcaption", tag("b", f"Group {number}"), tag("span", size))]
    overlapped = collections.Counter(
        _overlapped(start, end, truth[video]) for video, start, end, _ in group if video in truth
    )
    if overlapped:
        shares = (
            f"{clip(label, 40)} {count / overlapped.total():.0%}"
            for label, count in overlapped.most_common(3)
        )
        parts.append(tag("p", f"Annotated as: {', '.join(shares)}"))
    rows = [
        [clip(video), f"{start:.1f}–{end:.1f} s", f"{score:.3g}"]
        for video, start, end, score in group[:MAX_MEMBERS]
    ]
    return tag("figure", *parts, table(["Video", "Time", "Score"], rows))


def _overlapped(start: float, end: float, segments: Sequence[Segment]) -> str:
    """The class that covers most of the interval."""
    seconds: dict[str, float] = collections.defaultdict(float)
    for segment in segments:
        if (shared := min(end, segment.end_s) - max(start, segment.start_s)) > 0:
            seconds[segment.label] += shared
    return max(seconds, key=seconds.__getitem__, default="background")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
