"""What prediction asks of a model, be it trained, taught or zero-shot."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization.decoding import listing
from owtal_jax.localization.decoding.options import (
    DecodingOptions,
    MinScores,
    Threshold,
    min_scores,
)
from owtal_jax.localization.types import VideoPrediction


class Detector(abc.ABC):
    """Scores a video over time, which is costly, and decodes those scores, which is cheap.

    Attributes:
        classes: The names that it answers with. A detection's label is an index into them, or
            their count for unknown.
        features: What it reads.
        decoding: The settings that it was saved with.
    """

    classes: tuple[str, ...]
    features: FeatureSpec
    decoding: DecodingOptions = DecodingOptions()

    @property
    def threshold(self) -> float | None:
        """The novelty above which it answers unknown; None if it never does."""
        return None

    @abc.abstractmethod
    def answering(self, unknown: str | float) -> Self:
        """With "auto", "off" or a share of known segments as its rule for unknown."""

    @abc.abstractmethod
    def score(self, videos: Sequence[Float[np.ndarray, "T D"]]) -> list[Any]:
        """Each video's scores over time, which only the model itself needs to understand."""

    @abc.abstractmethod
    def decode(
        self, scores: Any, timebase: Timebase, only: Sequence[int] | None = None
    ) -> VideoPrediction:
        """Ranked detections in seconds: of whatever is there, or `only` of these known classes."""

    @abc.abstractmethod
    def probabilities(self, scores: Any) -> Float[np.ndarray, "T C"]:
        """Each class's curve over time, in [0, 1]."""

    def min_scores(self, threshold: Threshold | None = None) -> MinScores:
        """The user's thresholds, or else those of the model's decoding settings."""
        given, own = (min_scores(one, self.classes) for one in (threshold, self.decoding.threshold))
        return np.where(np.isnan(given), own, given)

    def predict(
        self,
        scores: Any,
        timebase: Timebase,
        only: Sequence[int] | None = None,
        least: MinScores | None = None,
    ) -> VideoPrediction:
        """`decode`, under the model's decoding settings. `least` is what `min_scores` gives."""
        prediction = self.decode(scores, timebase, only)
        found, least = prediction.detections, self.min_scores() if least is None else least
        if not np.isnan(least).all():
            listed = listing.passing(found, least, self.threshold if only is None else None)
            found = dataclasses.replace(found, listed=listed)
            chosen = tuple(np.unique(found.label[listed]).tolist())
            prediction = dataclasses.replace(prediction, chosen=chosen)
        if iou := self.decoding.nms_iou:
            found = found[np.sort(listing.nms(listing.listed_first(found), iou))]
        return dataclasses.replace(prediction, detections=found)

    def describe(
        self, scores: Any, bounds: Float[np.ndarray, "N 2"]
    ) -> Float[np.ndarray, "N E"] | None:
        """Vectors that point alike for alike segments, by which unknown ones are grouped."""
        return None

    def check_names(self, names: Sequence[str] | None) -> None:  # noqa: B027
        """Refuses names for unknown segments, if it could never use them."""

    def caution(self) -> str | None:
        """What a user who expects unknown actions to be found should know."""
        return None
