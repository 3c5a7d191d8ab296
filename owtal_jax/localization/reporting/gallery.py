"""The report's pictures: a few of the best, worst and unknown segments of the test videos."""

import collections
import itertools
import logging
import pathlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from owtal_jax.core.annotations.records import UNKNOWN, Video
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.presentation import pictures
from owtal_jax.localization.metrics import errors
from owtal_jax.localization.types import Detections

MAX_PER_SHELF = 8
_SIDE_PIXELS = 256

logger = logging.getLogger(__name__)


class Card(NamedTuple):
    """A listed segment, or a missed one, which has no score.

    Attributes:
        kind: One of `errors.KINDS`; empty where the video has no times to judge it by.
        picture: A data URL; empty where the video cannot be read.
    """

    video: str
    start_s: float
    end_s: float
    label: str
    score: float | None
    kind: str
    picture: str = ""


def shelves(
    shown: Mapping[str, Detections],
    videos: Sequence[Video],
    classes: Sequence[str],
    media: Mapping[str, pathlib.Path],
    tiou: float,
) -> dict[str, list[Card]]:
    """The cards under "best", "worst" and "unknown", where there are any.

    Where the test videos have no segments to judge by, the scores alone tell best from worst.
    """
    timed, missed = {video.id for video in errors.timed(videos)}, []
    listed: list[Card] = []
    for video in videos:
        ranked = shown.get(video.id, Detections.join([])).ranked()
        listed += _listed(ranked, video, classes, tiou if video.id in timed else None)
        for part in errors.missed(ranked, video, classes, tiou):
            kind = errors.KINDS[errors.MISSED]
            missed.append(Card(video.id, part.start_s, part.end_s, part.label, None, kind))
    listed.sort(key=lambda card: -(card.score or 0))
    known = [card for card in listed if card.label != UNKNOWN]
    if timed:
        mistakes = errors.KINDS[errors.CORRECT + 1 : errors.MISSED]
        best = _varied(card for card in known if card.kind == errors.KINDS[errors.CORRECT])
        wrong, missed = _varied(card for card in known if card.kind in mistakes), _varied(missed)
        worst = wrong[: max(MAX_PER_SHELF // 2, MAX_PER_SHELF - len(missed))] + missed
    else:
        half = (len(known) + 1) // 2
        best, worst = _varied(known[:half]), _varied(reversed(known[half:]))
    unknown = [card for card in listed if card.label == UNKNOWN]
    chosen = {"best": best, "worst": worst, "unknown": unknown}
    filled = {
        name: [_with_picture(card, media.get(card.video)) for card in cards[:MAX_PER_SHELF]]
        for name, cards in chosen.items()
        if cards
    }
    if lost := {card.video for card in itertools.chain(*filled.values()) if not card.picture}:
        logger.warning("The report lacks pictures of %s: they cannot be read.", some(sorted(lost)))
    return filled


def _listed(
    ranked: Detections, video: Video, classes: Sequence[str], tiou: float | None
) -> Iterator[Card]:
    names, kinds = (*classes, UNKNOWN), [""] * len(ranked)
    if tiou is not None and len(ranked):
        kinds = [errors.KINDS[kind] for kind in errors.diagnose(ranked, video, classes, [tiou])[0]]
    columns = ranked.bounds.tolist(), ranked.label, ranked.score.tolist(), kinds
    for (start_s, end_s), label, score, kind in zip(*columns, strict=True):
        yield Card(video.id, start_s, end_s, names[label], score, kind)


def _varied(cards: Iterable[Card]) -> list[Card]:
    """Each class's first card, then each one's second, so that no class fills a shelf."""
    turns = collections.defaultdict[str, Iterator[int]](itertools.count)
    return sorted(cards, key=lambda card: next(turns[card.label]))


def _with_picture(card: Card, file: pathlib.Path | None) -> Card:
    if file is None:
        return card
    try:
        middle_s = max((card.start_s + card.end_s) / 2, 0)
        return card._replace(picture=pictures.data_url(file, middle_s, _SIDE_PIXELS))
    except (InputError, OSError):
        return card
