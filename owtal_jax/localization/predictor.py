"""The Python interface to a trained localization model."""

import dataclasses
from collections.abc import Sequence

from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.errors import InputError, suggest
from owtal_jax.core.features.clips import Clip, Features, one_clip
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.storage import files
from owtal_jax.localization.decoding.suppression import shortlist
from owtal_jax.localization.model import Model, Stages
from owtal_jax.localization.types import VideoPrediction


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


class Localizer:
    """Finds known and unknown actions. Get one from `Localizer.load`."""

    def __init__(self, model: Model) -> None:
        self._predictor = Predictor(model)

    @classmethod
    def load(cls, directory: files.PathLike, *, trust: Sequence[type | str] = ()) -> "Localizer":
        """Opens a run directory or its `model/`.

        Args:
            trust: Your own backbone or method classes, or their import paths, if it uses any.
        """
        return cls(Model.load(directory, trust))

    @property
    def classes(self) -> tuple[str, ...]:
        """The known classes."""
        return self._predictor.model.classes

    def predict(
        self,
        features: Features,
        *,
        stride_s: float | None = None,
        duration_s: float | None = None,
        labels: Sequence[str] | None = None,
        all: bool = False,
    ) -> list[Detection]:
        """The actions in one video, best first.

        Args:
            features: A (rows, channels) array, a file, or two files for two streams.
            stride_s: Seconds between rows, if not those that the model was trained with.
            duration_s: The time that the rows span evenly, in place of a stride.
            labels: Known classes that the video is tagged with; only these are localized.
            all: Gives the full ranking in place of a short list without near-duplicates.
        """
        clip = one_clip(features, self._predictor.model.features, stride_s, duration_s)
        prediction = self._predictor(clip, labels, all)
        found, names = prediction.detections, (*self.classes, UNKNOWN)
        novelty = (
            [prediction.novelty] * len(found) if found.novelty is None else found.novelty.tolist()
        )
        columns = zip(
            found.label, found.bounds.tolist(), found.score.tolist(), novelty, strict=True
        )
        return [Detection(names[c], start, end, score, u) for c, (start, end), score, u in columns]


class Predictor:
    """A model on one device, applied to one video at a time."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._cascade = Stages(model.method, Devices.first(), rows_per_device=0)
        for variables in model.stages:
            self._cascade.append(variables)

    def __call__(self, clip: Clip, labels: Sequence[str] | None, full: bool) -> VideoPrediction:
        only = None if labels is None else self._indices(labels, clip.name)
        (analysis,) = self._cascade([len(clip.rows)], lambda _: clip.rows)
        prediction = self.model.decode(analysis, clip.timebase, only)
        if full:
            return prediction
        return dataclasses.replace(prediction, detections=shortlist(prediction.detections))

    def _indices(self, labels: Sequence[str], video: str) -> list[int]:
        classes = self.model.classes
        labels = [labels] if isinstance(labels, str) else labels
        for label in labels:
            if label not in classes:
                raise InputError(
                    f"{video}: the model has no class {label!r}. {suggest(label, classes)}"
                )
        return sorted({classes.index(label) for label in labels})
