"""Prediction: `encode` reads a video and runs the networks once, and `predict` decodes that."""

import concurrent.futures
import dataclasses
import functools
import logging
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from owtal_jax.core import annotations, cli, host
from owtal_jax.core.annotations.ids import IdIndex, match_predicted
from owtal_jax.core.annotations.options import DEFAULTS, LabelOptions
from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.errors import InputError, some, suggest
from owtal_jax.core.features import clips
from owtal_jax.core.features.clips import Features
from owtal_jax.core.storage import files, folders, guards
from owtal_jax.core.storage.provenance import Provenance
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization import loading, unknowns
from owtal_jax.localization.decoding.listing import shortlist
from owtal_jax.localization.decoding.options import MinScores, Threshold
from owtal_jax.localization.detector import Detector
from owtal_jax.localization.few_shot import examples, teaching
from owtal_jax.localization.reporting.outputs import format_weak
from owtal_jax.localization.types import Predictions, VideoPrediction
from owtal_jax.localization.zero_shot.guessing import Guesser

_FEWEST_ROWS = 3
_ROWS_IN_A_BATCH = 4096

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Detection:
    """An action in a video.

    Attributes:
        label: A known class, or "unknown".
        score: Ranks detections of the same label. It is not a probability.
        novelty: Larger for what is more likely unknown; None if the method has no such score.
        guesses: Names that might fit a listed unknown segment, the likeliest first.
        doubtful: Whether, despite its known label, it may be an action that the model was not
            trained on, or asked for. Always false for a method that has no such judgement.
    """

    label: str
    start_s: float
    end_s: float
    score: float
    novelty: float | None
    guesses: tuple[str, ...] = ()
    doubtful: bool = False


@dataclasses.dataclass(frozen=True)
class UnknownGroup:
    """Unknown segments of several videos that look alike, and may be one new class.

    Attributes:
        members: Each segment after the name of its video, the most typical first.
        guesses: Names that might fit them all.
    """

    members: tuple[tuple[str, Detection], ...]
    guesses: tuple[str, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo:
    """A model's scores over time for one video. Its fields are private."""

    model: Detector = dataclasses.field(repr=False)
    name: str
    scores: Any = dataclasses.field(repr=False)
    timebase: Timebase
    rows: np.ndarray = dataclasses.field(repr=False)

    @property
    def times(self) -> Float[np.ndarray, " T"]:
        """The middle of each snippet, in seconds."""
        edges = self.timebase.seconds(np.arange(len(self.rows) + 1))
        return ((edges[:-1] + edges[1:]) / 2).round(6)

    @functools.cached_property
    def probabilities(self) -> Float[np.ndarray, "T C"]:
        """Of each of the localizer's `classes` at those times. Classes may overlap."""
        return np.array(self.model.probabilities(self.scores))

    def decode(
        self,
        labels: Sequence[str] | None,
        all: bool,
        unknown: str | float,
        guess: Guesser,
        least: MinScores | None = None,
    ) -> tuple[VideoPrediction, unknowns.Unknowns]:
        classes, only = self.model.classes, None
        if labels is not None:
            labels = [labels] if isinstance(labels, str) else labels
            for label in labels:
                if label not in classes:
                    raise InputError(
                        f"{self.name}: the model has no class {label!r}. {suggest(label, classes)}"
                    )
            only = sorted(set(map(classes.index, labels)))
        full = self.model.answering(unknown).predict(self.scores, self.timebase, only, least)
        if full.is_new_scene and len(self.rows) < _FEWEST_ROWS:
            logger.warning("%s: %.2g s is too short to judge.", self.name, self.timebase.duration_s)
        elif full.is_new_scene:
            logger.warning(
                "%s: the footage is unlike every training video, so known actions are named "
                "there only on strong evidence. Label a few such videos and train again.",
                self.name,
            )
        shown = full if all else dataclasses.replace(full, detections=shortlist(full.detections))
        own = unknowns.Unknowns.of(
            self.model, full.detections, self.scores, lambda: self.rows, self.timebase
        )
        return unknowns.with_guesses(shown, own, guess), own


class Localizer:
    """Finds known and unknown actions with a trained model, or actions by their names.

    Example:
        >>> localizer = owtal_jax.Localizer.load("runs/mine")
        >>> for found in localizer.predict("new.mp4"):
        ...     print(found.label, found.start_s, found.end_s)
    """

    def __init__(self, model: Detector, provenance: Provenance | None = None) -> None:
        self._model, self._has_warned = model, False
        self._provenance = provenance or Provenance()
        self._guesser = functools.lru_cache(maxsize=4)(
            functools.partial(Guesser, model.features, model.classes)
        )

    @classmethod
    def load(
        cls,
        directory: files.PathLike,
        *,
        trust: Sequence[type | str] = (),
        classes: Sequence[str] | None = None,
    ) -> "Localizer":
        """Opens a saved model.

        Args:
            directory: A run directory, or its `model/`. "zero-shot" needs no training, and
                "zero-shot:ENCODER" takes another encoder than X-CLIP.
            trust: Your own backbone or method classes, or their import paths, if it uses any.
            classes: For "zero-shot", the names of the actions to find.
        """
        return cls(loading.load(directory, trust, classes), Provenance.of(directory))

    @property
    def classes(self) -> tuple[str, ...]:
        """The known classes."""
        return self._model.classes

    def encode(
        self,
        features: Features,
        *,
        stride_s: float | None = None,
        duration_s: float | None = None,
        offset_s: float | None = None,
    ) -> EncodedVideo:
        """Does the costly work on one video, so that `predict` can be asked again and again.

        Args:
            features: A video, a (rows, channels) array, its file, or two files for two streams.
            stride_s: Seconds between rows, if not those that the model was trained with.
            duration_s: The time that the rows span evenly, in place of a stride.
            offset_s: When the first row starts, if not as in the model's training.

        Example:
            >>> video = localizer.encode("new.mp4")
            >>> jumps = localizer.predict(video, labels=["jump"])
        """
        clip = clips.one_clip(features, self._model.features, stride_s, duration_s, offset_s)
        return _encoded(self._model, [clip])[0]

    def predict(
        self,
        features: Features | EncodedVideo,
        *,
        stride_s: float | None = None,
        duration_s: float | None = None,
        offset_s: float | None = None,
        labels: Sequence[str] | None = None,
        all: bool = False,
        unknown: str | float = "auto",
        names: Sequence[str] | None = None,
        threshold: Threshold | None = None,
    ) -> list[Detection]:
        """The actions in one video, best first.

        Args:
            features: What `encode` takes, with its three times, or what it returns.
            labels: Known classes that the video is tagged with; only these are localized.
            all: Gives the full ranking in place of a short list without near-duplicates.
            unknown: With "auto", what a known class explains keeps its name, and may be marked
                `doubtful`. "off" never answers unknown. A share, such as 0.1, is how many known
                segments may be called unknown.
            names: What unknown segments may be guessed to be, in place of our list of everyday
                actions. An empty list turns guessing off.
            threshold: The least score to be listed, in place of the model's own: one number, or
                one for each of some classes, as in {"fall": 0.2}.
        """
        self._answering(unknown, is_tagged=labels is not None)
        guess, least = self._guessing(names), self._model.min_scores(threshold)
        video = self._encoded(features, stride_s, duration_s, offset_s)
        prediction, _ = video.decode(labels, all, unknown, guess, least)
        if not all and (hint := format_weak({video.name: prediction.weak}, self.classes)):
            logger.warning("%s", hint)
        return _detections(prediction, self.classes)

    def group_unknown(
        self,
        videos: Mapping[str, Features | EncodedVideo],
        *,
        unknown: str | float = "auto",
        names: Sequence[str] | None = None,
    ) -> list[UnknownGroup]:
        """Unknown segments that recur across videos, the largest group first.

        Args:
            videos: What `predict` takes, each under a name of your choice.
            unknown: As for `predict`.
            names: As for `predict`.
        """
        if not isinstance(videos, Mapping):
            raise InputError('Give each video under a name, as in {"gym": "gym.mp4"}.')
        guess, described, found = self._guessing(names), {}, {}
        for name, video in videos.items():
            prediction, described[name] = self._encoded(video).decode(None, False, unknown, guess)
            for one in _detections(prediction, self.classes):
                found[name, one.start_s, one.end_s, one.label] = name, one
        return [
            UnknownGroup(tuple(found[(*member[:3], UNKNOWN)] for member in members), guesses)
            for members, guesses in unknowns.group(described, guess)
        ]

    def teach(
        self,
        annotations: files.PathLike | Iterable[Sequence[Any]],
        inputs: files.PathLike | Sequence[files.PathLike] | Mapping[str, Features] | clips.Inputs,
        *,
        output: files.PathLike | None = None,
        fps: float | None = None,
        columns: str | None = None,
        rename: files.PathLike | None = None,
    ) -> "Localizer":
        """A new localizer that also knows the marked classes. This one does not change.

        Args:
            annotations: A label file with times, or rows of (video, start_s, end_s, label) and
                of (video, time_s, label). The videos need not be marked throughout.
            inputs: Those videos: files or folders, or what `encode` takes under each one's name.
            output: A new folder to save the model in.
            fps: The frame rate, where the marks count frames and do not state it.
            columns: Roles for the annotations' headings, as in `data.columns`.
            rename: A table of `from,to` for the annotations, as in `data.rename`.

        Example:
            >>> taught = localizer.teach([("gym", 4.0, 9.5, "lunges")], "gym.mp4")
        """
        old = self._model
        if output is not None:
            guards.check_not_in_a_model(output)
            folders.check(output)
        options = LabelOptions.parse(columns, rename=rename, fps=fps)
        videos = examples.read(annotations, inputs, old.features, options)
        model = teaching.teach(old, videos, examples.clips_of(videos, inputs, old.features))
        read = [path for path in (annotations, rename) if isinstance(path, str | os.PathLike)]
        provenance = self._provenance.adding(read)
        if output is not None:
            with folders.writing(output) as folder:
                model.save(folder)
                provenance.save(folder)
        return Localizer(model, provenance)

    def _encoded(
        self,
        video: Features | EncodedVideo,
        stride_s: float | None = None,
        duration_s: float | None = None,
        offset_s: float | None = None,
    ) -> EncodedVideo:
        if not isinstance(video, EncodedVideo):
            return self.encode(video, stride_s=stride_s, duration_s=duration_s, offset_s=offset_s)
        clips.check_encoded(video.model is self._model, stride_s, duration_s, offset_s)
        return video

    def _guessing(self, names: Sequence[str] | None) -> Guesser:
        self._model.check_names(names)
        return self._guesser(names if names is None or isinstance(names, str) else tuple(names))

    def _answering(self, unknown: str | float, is_tagged: bool) -> Detector:
        model = self._model.answering(unknown)
        if (
            unknown != "off"
            and not (is_tagged or self._has_warned)
            and (caution := model.caution())
        ):
            self._has_warned = True
            logger.warning("%s", caution)
        return model


def _encoded(model: Detector, videos: Sequence[clips.Clip]) -> list[EncodedVideo]:
    return [
        EncodedVideo(model, clip.name, scores, clip.timebase, clip.rows)
        for clip, scores in zip(videos, model.score([clip.rows for clip in videos]), strict=True)
    ]


def _in_batches(
    model: Detector, readers: Iterable[Callable[[], clips.Clip]]
) -> Iterator[EncodedVideo | InputError]:
    """Each video encoded, or why it cannot be. The host decodes some while a device scores more."""

    def encoded(batch: Sequence[clips.Clip] | InputError) -> Sequence[EncodedVideo | InputError]:
        if isinstance(batch, InputError):
            return [batch]
        try:
            return _encoded(model, batch) if batch else []
        except InputError as error:
            return [encoded([clip])[0] for clip in batch] if len(batch) > 1 else [error]

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for work in host.ahead((pool.submit(encoded, batch) for batch in _batches(readers)), 2):
            yield from work.result()


def _batches(
    readers: Iterable[Callable[[], clips.Clip]],
) -> Iterator[list[clips.Clip] | InputError]:
    batch: list[clips.Clip] = []
    for read in readers:
        try:
            batch.append(read())
        except InputError as error:
            yield from (batch, error)
            batch = []
        if sum(len(clip.rows) for clip in batch) >= _ROWS_IN_A_BATCH:
            yield batch
            batch = []
    yield batch


def _detections(prediction: VideoPrediction, classes: Sequence[str]) -> list[Detection]:
    guesses = prediction.guesses_for
    return [
        Detection(label, start, end, score, novelty, guesses(label, start, end), bool(doubtful))
        for label, start, end, score, novelty, doubtful in prediction.rows(classes)
    ]


def predict_videos(
    localizer: Localizer,
    inputs: clips.Inputs,
    tags: str | None,
    all: bool,
    unknown: str = "auto",
    names: Sequence[str] | None = None,
    options: LabelOptions = DEFAULTS,
    threshold: Threshold | None = None,
    on_encoded: Callable[[str, EncodedVideo], None] | None = None,
) -> tuple[Predictions, dict[str, pathlib.Path], InputError | None]:
    """The `predict` command: its predictions, the files of real videos, and what failed."""
    model, media = localizer._answering(unknown, is_tagged=tags is not None), {}
    least = model.min_scores(threshold)
    guess, readers, described = localizer._guessing(names), inputs.readers(model.features), {}
    tags_of = None if tags is None else _read_tags(tags, model.classes, list(readers), options)

    def read(video: str) -> clips.Clip:
        labels[video] = tags_of(video) if tags_of else None  # First, as a video takes long to read.
        if (clip := readers[video]()).media:
            media[video] = clip.media
        return clip

    labels: dict[str, Sequence[str] | None] = {}
    outcomes = _in_batches(localizer._model, (functools.partial(read, video) for video in readers))

    def predict(video: str) -> VideoPrediction:
        if isinstance(encoded := next(outcomes), InputError):
            raise encoded
        prediction, described[video] = encoded.decode(labels[video], all, unknown, guess, least)
        if on_encoded:
            on_encoded(video, encoded)
        return prediction

    videos, failures = cli.each({video: video for video in readers}, predict)
    stride_s = None if inputs.duration_s or inputs.durations else model.features.stride_s
    offset_s = model.features.offset_s if inputs.offset_s is None else inputs.offset_s
    groups = unknowns.group(described, guess)
    predictions = Predictions(
        model.classes,
        videos,
        model.threshold,
        inputs.stride_s or stride_s,
        groups=groups,
        offset_s=offset_s,
    )
    return predictions, media, failures


def _read_tags(
    path: str, classes: Sequence[str], videos: Sequence[str], options: LabelOptions
) -> Callable[[str], Sequence[str]]:
    """Looks up a video's tags, which must be classes of the model."""
    options = dataclasses.replace(options, id_of=IdIndex(videos).in_table)
    tags = {v.id: v.labels for v in annotations.read_videos([path], None, options, only_tags=True)}
    rows = {video: row for row, video in match_predicted(tags, videos, "the inputs").items()}

    def tags_of(video: str) -> Sequence[str]:
        if (row := rows.get(video)) is None:
            raise InputError(
                f"{path} has no row for {video}, or several that fit; it lists {some(tags, 3)}. "
                "Give the video one row, with a blank tag if it shows no action."
            )
        for tag in tags[row]:
            if tag not in classes:
                raise InputError(
                    f"{path} tags {row} with {tag!r}, which the model was not trained on. "
                    + suggest(tag, classes)
                )
        return tags[row]

    return tags_of
