"""Teaching: marked times become rows, which join those that a model was taught before."""

import collections
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core.annotations import units
from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.errors import InputError, counted, some
from owtal_jax.core.features.clips import Clip
from owtal_jax.core.retrieval.text import TextEmbedder
from owtal_jax.localization import signals
from owtal_jax.localization.detector import Detector
from owtal_jax.localization.few_shot.head import NEGATIVE, FewShotHead
from owtal_jax.localization.few_shot.model import TaughtModel
from owtal_jax.localization.model import Model
from owtal_jax.localization.zero_shot import names
from owtal_jax.localization.zero_shot.model import CANNOT_BE_TAUGHT

_MARGIN_ROWS = 3
_POINT_REACH_ROWS = 2
_MOST_ROWS_OF_AN_EXAMPLE = 32
_MOST_NEGATIVE_ROWS, _MOST_ROWS = 1200, 4000
_ROUNDING_S = 0.05

logger = logging.getLogger(__name__)


class Shown(NamedTuple):
    rows: Float[np.ndarray, "N D"]
    label: Int[np.ndarray, " N"]


def classes_after(known: Sequence[str], videos: Sequence[Video]) -> tuple[str, ...]:
    """The model's classes and then the new ones. It refuses marks that cannot teach."""
    for video in videos:
        if untimed := {*video.labels} - {mark.label for mark in _marks(video)}:
            raise InputError(
                f"{video.id} has {some(map(repr, sorted(untimed)))} with no time. To teach, give "
                "each example a start and an end, or one time within it."
            )
    if not (given := {mark.label for video in videos for mark in _marks(video)}):
        raise InputError("There is no segment or point to learn from. Mark at least one.")
    new, spelt = sorted(given - {*known}), {letters(name): name for name in known}
    for name in new:
        if letters(name) in spelt:
            raise InputError(
                f"The class {name!r} is nearly the model's {spelt[letters(name)]!r}. Spell it so "
                "to improve that class, or give it a name of its own."
            )
    if new:
        names.checked(new, "The list of new classes")
    return (*known, *new)


def parts_of(model: Detector) -> tuple[Model, FewShotHead | None]:
    """The trained model that is taught, and what it was taught before."""
    if isinstance(model, TaughtModel):
        return model.trained, model.head
    if not isinstance(model, Model):
        raise InputError(CANNOT_BE_TAUGHT)
    return model, None


def teach(model: Detector, videos: Sequence[Video], clips: Iterable[Clip]) -> TaughtModel:
    """A new model. `clips` has the rows of each video, and is read only if the marks are sound."""
    trained, earlier = parts_of(model)
    classes = classes_after(model.classes, videos)
    counts = collections.Counter(mark.label for video in videos for mark in _marks(video))
    examples = np.array([counts[name] for name in classes])
    if earlier:
        examples[earlier.taught] += earlier.examples
    bank = trained.calibration.get("bank")
    parts = [_remembered(trained, earlier)]
    for video, clip in zip(videos, clips, strict=True):
        units.check_within([video], "The examples", {video.id: clip.timebase.duration_s})
        parts += _shown(video, clip, classes, is_rest_negative=bank is None)
    rows, label = _capped(*map(np.concatenate, zip(*parts, strict=True)))
    embedder, taught = TextEmbedder.of(model.features), np.flatnonzero(examples)
    vectors = (
        embedder.cached(names.as_words([classes[index] for index in taught])) if embedder else None
    )
    for name, count in sorted(counts.items()):
        kind = "known" if name in model.classes else "new"
        logger.info("%s (%s): %s", name, kind, counted(count, "example"))
    if idle := [video.id for video in videos if video.is_empty]:
        logger.warning("Taken to hold no action, as they have no label: %s.", some(idle))
    fitted = FewShotHead.fit(rows, label, examples, model.features, vectors)
    return TaughtModel(trained, fitted, classes)


def _marks(video: Video) -> list:
    return [*video.segments, *video.points]


def _remembered(model: Model, earlier: FewShotHead | None) -> Shown:
    """The rows of earlier examples, or else those that `exemplar` keeps of its training."""
    if earlier:
        return Shown(earlier.rows, earlier.label)
    if (bank := model.calibration.get("bank")) is None:
        return Shown(np.zeros((0, model.features.width), np.float32), np.zeros(0, int))
    kept = np.random.default_rng(0).permutation(len(bank["rows"]))[:_MOST_NEGATIVE_ROWS]
    label = bank["label"][kept]
    return Shown(bank["rows"][kept], np.where(label < len(model.classes), label, NEGATIVE))


def _shown(
    video: Video, clip: Clip, classes: Sequence[str], is_rest_negative: bool
) -> Iterator[Shown]:
    """Each example's rows, and then rows that show none.

    Those are the rows beside a segment, and all of a video that is marked as holding no action.
    The rest may hold unmarked examples, so they serve only where a model has nothing else.
    A partly checked video gives none.
    """
    rows, centres = signals.smoothed_features(clip.rows), np.arange(len(clip.rows)) + 0.5
    is_negative = np.full(len(rows), is_rest_negative or video.is_empty)
    is_marked = np.zeros(len(rows), bool)
    for label, start, end, is_segment in _spans(video, clip):
        inside = (centres > start) & (centres < end)
        inside[min(int((start + end) / 2), len(rows) - 1)] = True
        is_near = (centres > start - _MARGIN_ROWS) & (centres < end + _MARGIN_ROWS)
        is_negative |= is_near & is_segment
        is_marked |= inside if is_segment else is_near
        own = _spread(np.flatnonzero(inside), _MOST_ROWS_OF_AN_EXAMPLE)
        yield Shown(rows[own], np.full(len(own), classes.index(label)))
    for start, end in clip.timebase.rows(np.reshape(video.ambiguous, (-1, 2))):
        is_marked |= (centres > start) & (centres < end)
    is_negative &= not video.is_partial
    rest = _spread(np.flatnonzero(is_negative & ~is_marked), _MOST_NEGATIVE_ROWS // 4)
    yield Shown(rows[rest], np.full(len(rest), NEGATIVE))


def _spans(video: Video, clip: Clip) -> Iterator[tuple[str, float, float, bool]]:
    """In rows, and whether the user gave the bounds."""
    timebase = clip.timebase
    spans = [(s.label, s.start_s, s.end_s, True) for s in video.segments]
    spans += [(p.label, p.time_s, p.time_s, False) for p in video.points]
    for label, start_s, end_s, is_segment in spans:
        when = f"from {start_s:g} to {end_s:g} s" if is_segment else f"at {start_s:g} s"
        if is_segment and end_s <= start_s:
            raise InputError(f"{video.id}: {label} {when} does not end after it starts.")
        is_late = start_s > timebase.duration_s + _ROUNDING_S * (not is_segment)
        if start_s < 0 or is_late or end_s > timebase.duration_s + timebase.stride_s:
            raise InputError(
                f"{video.id}: {label} {when} is outside the video, which lasts "
                f"{timebase.duration_s:g} s. Give times within it, in seconds."
            )
        if end_s < timebase.offset_s or (is_segment and end_s == timebase.offset_s):
            raise InputError(
                f"{video.id}: {label} {when} is before the first row of features, which starts "
                f"at {timebase.offset_s:g} s. Give a later example."
            )
        start, end = timebase.rows(np.array([start_s, end_s]))
        reach = 0 if is_segment else _POINT_REACH_ROWS + 0.5
        yield label, start - reach, end + reach, is_segment


def _spread(indices: Int[np.ndarray, " N"], most: int) -> Int[np.ndarray, " M"]:
    count = min(len(indices), most)
    return indices[np.arange(count) * len(indices) // max(count, 1)]


def _capped(rows: Float[np.ndarray, "N D"], label: Int[np.ndarray, " N"]) -> Shown:
    """Thins the commonest labels, as the fit's time grows with the cube of the rows."""
    kinds, counts = np.unique(label, return_counts=True)
    most = int(counts.max())
    while most > 1 and np.minimum(counts, most).sum() > _MOST_ROWS:
        most = most * 9 // 10
    kept = np.concatenate([_spread(np.flatnonzero(label == kind), most) for kind in kinds])
    return Shown(rows[kept], label[kept])
