"""Prediction: `encode` reads a video and runs the networks once, and `predict` decodes that."""

import dataclasses
import logging
import pathlib
from collections.abc import Callable, Sequence

from owtal_jax.core import annotations, cli
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.errors import InputError, some, suggest
from owtal_jax.core.features import clips
from owtal_jax.core.features.clips import Features
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.storage import files
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization.decoding.suppression import shortlist
from owtal_jax.localization.model import Analyser, Model
from owtal_jax.localization.models.base import Analysis
from owtal_jax.localization.types import Predictions, VideoPrediction

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Detection:
    """An action in a video.

    Attributes:
        label: A known class, or "unknown".
        score: Ranks detections of the same label. It is not a probability.
        novelty: Larger for what is more likely unknown; None if the method has no such score.
    """

    label: str
    start_s: float
    end_s: float
    score: float
    novelty: float | None


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo:
    """The networks' outputs for one video. Its fields are private."""

    model: Model = dataclasses.field(repr=False)
    name: str
    analysis: Analysis = dataclasses.field(repr=False)
    timebase: Timebase

    def decode(
        self, labels: Sequence[str] | None, all: bool, unknown: str | float = "auto"
    ) -> VideoPrediction:
        classes, only = self.model.classes, None
        if labels is not None:
            labels = [labels] if isinstance(labels, str) else labels
            for label in labels:
                if label not in classes:
                    raise InputError(
                        f"{self.name}: the model has no class {label!r}. {suggest(label, classes)}"
                    )
            only = sorted(set(map(classes.index, labels)))
        full = self.model.answering(unknown).decode(self.analysis, self.timebase, only)
        if full.is_new_scene:
            logger.warning(
                "%s is unlike every training video from start to end, so its results are less "
                "certain. That is a new scene or camera more often than a new action; label a "
                "few such videos and train again.",
                self.name,
            )
        return full if all else dataclasses.replace(full, detections=shortlist(full.detections))


class Localizer:
    """Finds known and unknown actions with a trained model.

    Example:
        >>> localizer = owtal_jax.Localizer.load("runs/mine")
        >>> for found in localizer.predict("new.mp4"):
        ...     print(found.label, found.start_s, found.end_s)
    """

    def __init__(self, model: Model) -> None:
        devices = Devices.first()
        self._model, self._stages = model, devices.replicate(model.stages)
        self._analyser = Analyser(model.method, devices)
        self._has_warned = False

    @classmethod
    def load(cls, directory: files.PathLike, *, trust: Sequence[type | str] = ()) -> "Localizer":
        """Opens a saved model.

        Args:
            directory: A run directory, or its `model/`.
            trust: Your own backbone or method classes, or their import paths, if it uses any.
        """
        return cls(Model.load(directory, trust))

    @property
    def classes(self) -> tuple[str, ...]:
        """The known classes."""
        return self._model.classes

    def encode(
        self, features: Features, *, stride_s: float | None = None, duration_s: float | None = None
    ) -> EncodedVideo:
        """Does the costly work on one video, so that `predict` can be asked again and again.

        Args:
            features: A video, a (rows, channels) array, its file, or two files for two streams.
            stride_s: Seconds between rows, if not those that the model was trained with.
            duration_s: The time that the rows span evenly, in place of a stride.

        Example:
            >>> video = localizer.encode("new.mp4")
            >>> jumps = localizer.predict(video, labels=["jump"])
        """
        clip = clips.one_clip(features, self._model.features, stride_s, duration_s)
        (analysis,) = self._analyser(self._stages, [len(clip.rows)], lambda _: clip.rows)
        return EncodedVideo(self._model, clip.name, analysis, clip.timebase)

    def predict(
        self,
        features: Features | EncodedVideo,
        *,
        stride_s: float | None = None,
        duration_s: float | None = None,
        labels: Sequence[str] | None = None,
        all: bool = False,
        unknown: str | float = "auto",
    ) -> list[Detection]:
        """The actions in one video, best first.

        Args:
            features: What `encode` takes, with `stride_s` and `duration_s`, or what it returns.
            labels: Known classes that the video is tagged with; only these are localized.
            all: Gives the full ranking in place of a short list without near-duplicates.
            unknown: "off" answers only with known classes. A share, such as 0.1, is how many
                known segments may be called unknown. "auto" is the model's own threshold.
        """
        self._answering(unknown, is_tagged=labels is not None)
        if isinstance(video := features, EncodedVideo):
            clips.check_encoded(video.model is self._model, stride_s, duration_s)
        else:
            video = self.encode(video, stride_s=stride_s, duration_s=duration_s)
        return [Detection(*row) for row in video.decode(labels, all, unknown).rows(self.classes)]

    def _answering(self, unknown: str | float, is_tagged: bool) -> Model:
        model = self._model.answering(unknown)
        if model.threshold is None and unknown != "off" and not (is_tagged or self._has_warned):
            self._has_warned = True
            logger.warning(
                "This model has no threshold for unknown actions, so it gives each one a known "
                "label or misses it. It was trained as a closed set, or on too few videos. Set "
                "unknown to off to accept that."
            )
        return model


def predict_videos(
    localizer: Localizer, inputs: clips.Inputs, tags: str | None, all: bool, unknown: str = "auto"
) -> tuple[Predictions, dict[str, pathlib.Path], InputError | None]:
    """The `predict` command: its predictions, the files of real videos, and what failed."""
    model, media = localizer._answering(unknown, is_tagged=tags is not None), {}
    tags_of = None if tags is None else _read_tags(tags, model.classes)
    readers = inputs.readers(model.features)

    def predict(video: str) -> VideoPrediction:
        labels = tags_of(video) if tags_of else None  # First, as reading a video takes long.
        if (clip := readers[video]()).media:
            media[video] = clip.media
        return localizer.encode(clip).decode(labels, all, unknown)

    videos, failures = cli.each({video: video for video in readers}, predict)
    stride_s = None if inputs.duration_s or inputs.durations else model.features.stride_s
    predictions = Predictions(model.classes, videos, model.threshold, inputs.stride_s or stride_s)
    return predictions, media, failures


def _read_tags(path: str, classes: Sequence[str]) -> Callable[[str], Sequence[str]]:
    """Looks up a video's tags, which must be classes of the model."""
    tags = {video.id: video.labels for video in annotations.read_videos([path])}
    index = IdIndex(tags)

    def tags_of(video: str) -> Sequence[str]:
        if (row := index.find(video)) is None:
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
