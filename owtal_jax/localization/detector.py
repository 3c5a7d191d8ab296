"""What prediction asks of a model, be it trained, taught or zero-shot."""

import abc
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization.types import VideoPrediction


class Detector(abc.ABC):
    """Scores a video over time, which is costly, and decodes those scores, which is cheap.

    Attributes:
        classes: The names that it answers with. A detection's label is an index into them, or
            their count for unknown.
        features: What it reads.
    """

    classes: tuple[str, ...]
    features: FeatureSpec

    @property
    def threshold(self) -> float | None:
        """The novelty above which it answers unknown; None if it never does."""
        return None

    @abc.abstractmethod
    def answering(self, unknown: str | float) -> Self:
        """With "auto", "off" or a share of known segments as its rule for unknown."""

    @abc.abstractmethod
    def score(self, rows: Float[np.ndarray, "T D"]) -> Any:
        """Scores over time, which only `decode` and `describe` need to understand."""

    @abc.abstractmethod
    def decode(
        self, scores: Any, timebase: Timebase, only: Sequence[int] | None = None
    ) -> VideoPrediction:
        """Ranked detections in seconds: of whatever is there, or `only` of these known classes."""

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
