"""A localization run's report.html."""

import math
from collections.abc import Collection, Mapping, Sequence

from owtal_jax.core.annotations.records import UNKNOWN, Video
from owtal_jax.core.errors import some
from owtal_jax.core.presentation.report.curves import loss_curves
from owtal_jax.core.presentation.report.groups import Member, group_cards
from owtal_jax.core.presentation.report.histogram import Group, histogram
from owtal_jax.core.presentation.report.markup import Html, caption, clip, legend, tag
from owtal_jax.core.presentation.report.page import page, section, table
from owtal_jax.core.presentation.report.timelines import Bar, spread, timeline
from owtal_jax.core.storage import files
from owtal_jax.localization.metrics.errors import AMBIGUOUS, KINDS, count_kinds, diagnose, timed
from owtal_jax.localization.types import Detections, Predictions

MAX_VIDEOS = 40
TIOU = 0.5
TIOUS = (0.1, 0.3, TIOU, 0.7)


def write_report(
    path: files.PathLike,
    *,
    title: str,
    notes: Sequence[str],
    settings: Mapping[str, object],
    tables: Sequence[tuple[str, list[str], list[list[str]]]],
    curves: Mapping[str, Sequence[tuple[int, float]]],
    predictions: Predictions,
    shown: Mapping[str, Detections],
    videos: Sequence[Video],
    groups: Sequence[Sequence[Member]] = (),
) -> None:
    """Writes one offline page. A section with nothing to show is left out.

    Args:
        tables: The metrics as (title, header, rows); the first is the headline.
        curves: Each loss term's (step, value) pairs.
        shown: Each video's short list, in seconds.
        videos: The test videos.
        groups: Unknown segments that look alike; the largest group and the most typical first.
    """
    sections = [
        section(name, table(header, rows, headline=at == 0))
        for at, (name, header, rows) in enumerate(tables)
    ]
    truth = {video.id: video.segments for video in timed(videos)}
    if truth:
        sections.append(_errors(shown, videos, predictions.classes))
    if any(map(len, curves.values())):
        sections.append(section("Training losses by step", loss_curves(curves)))
    classes = set(predictions.classes)
    known = [video for video in videos if _labels(video) <= classes]
    unknown = [video for video in videos if not _labels(video) <= classes]
    sections += _novelty(known, unknown, predictions)
    if groups := [group for group in groups if group]:
        sections.append(section("Unknown segments that look alike", *group_cards(groups, truth)))
    if videos:
        sections.append(_timelines(known, unknown, predictions, shown, truth.keys()))
    files.write_text(path, page(title, notes, sections, settings))


def _labels(video: Video) -> set[str]:
    return {*video.labels, *(segment.label for segment in video.segments)}


def _errors(
    shown: Mapping[str, Detections], videos: Sequence[Video], classes: Sequence[str]
) -> Html:
    counts = count_kinds(shown, videos, classes, TIOUS)[..., :AMBIGUOUS]
    header = [kind.capitalize() for kind in KINDS[:AMBIGUOUS]]
    totals = [
        [f"{tiou:g}", *map(str, row)] for tiou, row in zip(TIOUS, counts.sum(axis=1), strict=True)
    ]
    each = [
        [clip(name, 40), *map(str, row)]
        for name, row in zip((*classes, UNKNOWN), counts[TIOUS.index(TIOU)], strict=True)
        if row.any()
    ]
    text = (
        "Each detection of the short list is counted once. A duplicate finds a segment that a "
        "better detection took. Poor bounds has the right class but too low a tIoU, wrong class "
        "lies on another class's segment, and background on none. Missed counts the annotated "
        "segments with no correct detection."
    )
    tables = table(["tIoU", *header], totals), table([f"Class, at tIoU {TIOU}", *header], each)
    return section("Kinds of error", caption(text), tag("div", *tables, class_="aligned"))


def _novelty(known: list[Video], unknown: list[Video], predictions: Predictions) -> list[Html]:
    def values(videos: list[Video]) -> list[float]:
        said = (predictions.videos.get(video.id) for video in videos)
        return [one.novelty for one in said if one and one.novelty is not None]

    groups = [
        Group("Videos with only known classes", values(known)),
        Group("Videos with an unknown class", values(unknown), "accent"),
    ]
    if not any(math.isfinite(value) for group in groups for value in group.values):
        return []
    chart = histogram(groups, "Number of test videos by novelty", predictions.threshold)
    parts = [chart]
    if silent := len(known) + len(unknown) - sum(len(group.values) for group in groups):
        parts.append(caption(f"Videos with no novelty, as nothing was found in them: {silent:,}."))
    return [section("Known or unknown?", *parts)]


def _timelines(
    known: list[Video],
    unknown: list[Video],
    predictions: Predictions,
    shown: Mapping[str, Detections],
    with_truth: Collection[str],
) -> Html:
    with_unknown = spread(unknown, max(MAX_VIDEOS // 2, MAX_VIDEOS - len(known)))
    sample = with_unknown + spread(known, MAX_VIDEOS - len(with_unknown))
    sample.sort(key=lambda video: video.id)
    text = "Hover over a bar for its times and score."
    if len(sample) < (total := len(known) + len(unknown)):
        share = f", {len(with_unknown)} of them with an unknown class" if unknown else ""
        text = f"An even sample of {len(sample)} of the {total:,} videos{share}. {text}"
    tones = [("primary", "known class"), ("accent", "unknown class")]
    if any(video.ambiguous for video in sample):
        tones.append(("muted", "ambiguous"))
    drawn = (_timeline(v, predictions, shown.get(v.id), v.id in with_truth) for v in sample)
    title = "Detections against the truth" if with_truth else "Detections beside each video's tags"
    return section(title, caption(text), legend(tones), *drawn)


def _timeline(
    video: Video, predictions: Predictions, found: Detections | None, with_truth: bool
) -> Html:
    classes = predictions.classes
    truth = [
        Bar(s.start_s, s.end_s, s.label)
        if s.label in classes
        else Bar(s.start_s, s.end_s, s.label, "accent", "not a known class")
        for s in video.segments
    ]
    truth += [Bar(start, end, "ambiguous", "muted") for start, end in video.ambiguous]
    details, duration_s = [some(sorted(_labels(video)), 3)], video.duration_s
    if said := predictions.videos.get(video.id):
        duration_s = duration_s or said.duration_s
        if said.novelty is not None:
            flagged = predictions.threshold is not None and said.novelty > predictions.threshold
            details.append(f"novelty {said.novelty:.3g}" + (", above τ" if flagged else ""))
    lanes = {"Truth": truth} if with_truth else {}
    lanes["Predicted"] = _bars(found.ranked(), video, classes, with_truth) if found else []
    return timeline(video.id, lanes, duration_s, " · ".join(filter(None, details)))


def _bars(ranked: Detections, video: Video, classes: Sequence[str], judged: bool) -> list[Bar]:
    looks = [*((name, "primary") for name in classes), (UNKNOWN, "accent")]
    details = [[f"score {score:.3g}" for score in ranked.score]]
    if ranked.novelty is not None:
        details.append([f"novelty {novelty:.3g}" for novelty in ranked.novelty])
    if judged:
        details.append([KINDS[kind] for kind in diagnose(ranked, video, classes, [TIOU])[0]])
    return [
        Bar(start, end, looks[label][0], looks[label][1], ", ".join(detail))
        for label, (start, end), *detail in zip(ranked.label, ranked.bounds, *details, strict=True)
    ]
