"""A taught model: a trained one with a few-shot head, whose detections are fused with its own."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from owtal_jax.core.storage import files
from owtal_jax.core.storage.saved_model import SavedModel, require
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization.decoding import listing
from owtal_jax.localization.decoding.decoder import Decoder, fused
from owtal_jax.localization.detector import Detector
from owtal_jax.localization.few_shot.head import FewShotHead
from owtal_jax.localization.model import Model
from owtal_jax.localization.models.base import Analysis
from owtal_jax.localization.types import VideoPrediction

# Chosen on the training videos of workout and hapt.
_DECODER = Decoder(min_score=0.12, nms=listing.cross_class_nms)


class Scores(NamedTuple):
    network: Analysis
    taught: Float[np.ndarray, "T L"]


class TaughtModel(Detector):
    """New classes follow the trained model's own."""

    def __init__(self, trained: Model, head: FewShotHead, classes: tuple[str, ...]) -> None:
        self.trained, self.head = trained, head
        self.classes, self.features, self.decoding = classes, trained.features, trained.decoding

    @property
    def threshold(self) -> float | None:
        return self.trained.threshold

    def answering(self, unknown: str | float) -> "TaughtModel":
        return TaughtModel(self.trained.answering(unknown), self.head, self.classes)

    def caution(self) -> str | None:
        return self.trained.caution()

    def score(self, videos: Sequence[Float[np.ndarray, "T D"]]) -> list[Scores]:
        taught = self.head.probabilities(videos, self.features)
        return list(map(Scores, self.trained.score(videos), taught))

    def decode(
        self, scores: Scores, timebase: Timebase, only: Sequence[int] | None = None
    ) -> VideoPrediction:
        trained, unknown, taught = len(self.trained.classes), len(self.classes), self.head.taught
        old_tags = None if only is None else [label for label in only if label < trained]
        taught_tags = None if only is None else np.flatnonzero(np.isin(taught, only)).tolist()
        network = self.trained.decode_rows(scores.network, old_tags)
        own, added = network.detections, _DECODER(scores.taught, taught_tags)
        label = np.where(own.label == trained, unknown, own.label)
        own = dataclasses.replace(own, label=label, listed=listing.is_listed(own))
        found = fused(own, dataclasses.replace(added, label=taught[added.label]), unknown)
        assert network.class_scores is not None
        return dataclasses.replace(
            network,
            detections=found,
            chosen=tuple(np.unique(found.label[found.listed]).tolist()),
            class_scores=np.append(
                network.class_scores, scores.taught.max(axis=0)[taught >= trained]
            ),
        ).in_seconds(timebase)

    def probabilities(self, scores: Scores) -> Float[np.ndarray, "T C"]:
        """The higher of the two, for a class that was both trained and taught."""
        own = self.trained.probabilities(scores.network)
        both = np.pad(own, ((0, 0), (0, len(self.classes) - own.shape[1])))
        both[:, self.head.taught] = np.maximum(both[:, self.head.taught], scores.taught)
        return both

    def describe(
        self, scores: Scores, bounds: Float[np.ndarray, "N 2"]
    ) -> Float[np.ndarray, "N E"] | None:
        return self.trained.describe(scores.network, bounds)

    def save(self, folder: files.PathLike) -> None:
        stored, new = self.trained.stored(), self.classes[len(self.trained.classes) :]
        dataclasses.replace(
            stored,
            description={**stored.description, "taught_classes": new},
            arrays={**stored.arrays, "lessons": self.head._asdict()},
        ).save(folder)

    @classmethod
    def restore(cls, saved: SavedModel, trained: Model) -> "TaughtModel":
        head, new = (
            FewShotHead(**saved.arrays["lessons"]),
            saved.description.get("taught_classes", ()),
        )
        taught = int((head.taught >= len(trained.classes)).sum())
        with saved.restoring():
            require(
                len(new) == taught, f"taught_classes names {len(new)}, but {taught} were taught"
            )
        return cls(trained, head, (*trained.classes, *new))
