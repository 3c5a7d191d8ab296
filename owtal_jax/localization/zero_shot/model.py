"""Actions by name, with no training: a softmax over the classes and everyday actions."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
import scipy  # Its `stats` takes long to load, and loads when first used.
from jaxtyping import Float
from scipy import ndimage, special

from owtal_jax.core.errors import InputError
from owtal_jax.core.retrieval.dual_encoder import ZERO_SHOT, DualEncoder
from owtal_jax.core.retrieval.embeddings import cosines, frame_embeddings, normalize, smoothed
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization.decoding import curves, listing
from owtal_jax.localization.decoding.curves import Probabilities
from owtal_jax.localization.decoding.decoder import Decoder
from owtal_jax.localization.decoding.options import MinScores
from owtal_jax.localization.detector import Detector
from owtal_jax.localization.types import VideoPrediction
from owtal_jax.localization.zero_shot import judging, names
from owtal_jax.localization.zero_shot.judging import Scores

CANNOT_BE_TAUGHT = (
    f"{ZERO_SHOT} is no saved model, so it cannot be taught. Name one more class, or train a model "
    "with `python -m owtal_jax.train`."
)

# Chosen for X-CLIP on the training videos of workout and room.
_LOGITS_PER_COSINE, _LOGITS_PER_GENERALITY, _CLASS_LOGIT = 45, 5, 2.5
_SYNONYM_COSINES, _SHARE_OF_NEAREST = (0.45, 0.65), 0.9
_SCENE_SHARE, _SCENE_ROWS, _SCENE_PRIOR_ROWS = 0.5, 241, 60
_MIN_SHARE_OF_BEST = 1e-3
_TAGGED = Decoder(min_score=0.2, min_peak=0.002)
_ROWS_AT_ONCE = 4096

logger = logging.getLogger(__name__)


class ZeroShot(Detector):
    """It never answers unknown."""

    def __init__(self, classes: Sequence[str], encoder: str) -> None:
        self.classes = names.checked(classes, "classes")
        dual = DualEncoder(encoder)
        self.features, embed = dual.features, dual.text.cached
        everyday = embed(names.everyday())
        self._texts = with_rivals(embed(names.as_words(self.classes)), everyday)
        # By cosine alone, a general name such as "walking" loses to any that is specific.
        self._priors = _LOGITS_PER_GENERALITY * self._texts @ normalize(everyday.mean(axis=0))
        logger.info("Zero-shot: the names are compared with pictures by %s.", dual.name)

    def answering(self, unknown: str | float) -> "ZeroShot":
        if unknown not in ("auto", "off"):
            raise InputError(
                f"unknown is {unknown!r}, but {ZERO_SHOT} finds only the named classes."
            )
        return self

    def check_names(self, names: Sequence[str] | None) -> None:
        if names:
            raise InputError(f"{ZERO_SHOT} finds nothing unknown, so give it no names.")

    def score(self, videos: Sequence[Float[np.ndarray, "T D"]]) -> list[Scores]:
        return list(map(self._score, videos))

    def _score(self, rows: Float[np.ndarray, "T D"]) -> Scores:
        frames = smoothed(frame_embeddings(rows, self.features))
        # What stays in view tells of the scene. A short clip may show nothing but the action.
        scene = _SCENE_SHARE * moving_mean(frames, _SCENE_PRIOR_ROWS)
        is_class = np.arange(len(self._texts)) < len(self.classes)
        probabilities, ranks, simpson = [], [], []
        for at in np.array_split(np.arange(len(frames)), len(frames) // _ROWS_AT_ONCE + 1):
            logits = self._logits(frames[at] - scene[at])
            probabilities.append(special.softmax(logits + _CLASS_LOGIT * is_class, 1)[:, is_class])
            places = scipy.stats.rankdata(-logits, "max", axis=1)
            ranks.append(places[:, is_class].astype(np.int16))
            simpson.append(np.square(special.softmax(self._logits(frames[at]), 1)).sum(axis=1))
        perplexity = 1 / moving_mean(np.concatenate(simpson)[:, None])[:, 0]
        return Scores(np.concatenate(probabilities), np.concatenate(ranks), perplexity)

    def _logits(self, frames: Float[np.ndarray, "T E"]) -> Float[np.ndarray, "T C+R"]:
        return _LOGITS_PER_COSINE * cosines(frames, self._texts).astype(float) + self._priors

    def probabilities(self, scores: Scores) -> Probabilities:
        return scores.probabilities

    def decode(
        self, scores: Scores, timebase: Timebase, only: Sequence[int] | None = None
    ) -> VideoPrediction:
        peaks = scores.probabilities.max(axis=0)
        if only is None:
            # Relative to its peak, so that a faint class keeps its segments and can come closest.
            has_segments = peaks > _MIN_SHARE_OF_BEST * peaks.max()
            found = curves.of_classes(has_segments * scores.probabilities / peaks, 0.0, 0.0)
            found = dataclasses.replace(found, score=found.score * peaks[found.label])
            found = judging.judged(found, scores)
        else:
            found = _TAGGED(scores.probabilities, only)
        return VideoPrediction.of_listed(found, peaks).in_seconds(timebase)

    def predict(
        self,
        scores: Scores,
        timebase: Timebase,
        only: Sequence[int] | None = None,
        least: MinScores | None = None,
    ) -> VideoPrediction:
        prediction = super().predict(scores, timebase, only, least)
        if only is not None or listing.is_listed(prediction.detections).any():
            return prediction
        return dataclasses.replace(prediction, weak=judging.closest(prediction.detections))


def with_rivals(
    classes: Float[np.ndarray, "C E"], everyday: Float[np.ndarray, "N E"]
) -> Float[np.ndarray, "C+R E"]:
    """An everyday action that only rewords a class is no rival. It joins it, by query expansion."""
    mean = everyday.mean(axis=0)
    similarity = cosines(normalize(classes - mean), normalize(everyday - mean))
    # A sentence is further from every short name than a short name is, so its nearest count too.
    nearest = _SHARE_OF_NEAREST * similarity.max(axis=1, keepdims=True)
    is_synonym = similarity >= nearest.clip(*_SYNONYM_COSINES)
    expanded = normalize(classes + normalize(is_synonym * similarity @ everyday))
    return np.vstack([expanded, everyday[~is_synonym.any(axis=0)]])


def moving_mean(values: Float[np.ndarray, "T K"], prior_rows: int = 0) -> Float[np.ndarray, "T K"]:
    """Over a minute to each side, shrunk as if there were `prior_rows` more rows of zeros."""
    total, count = (
        _SCENE_ROWS * ndimage.uniform_filter1d(x, _SCENE_ROWS, axis=0, mode="constant")
        for x in (values, np.ones_like(values[:, :1]))
    )
    return total / (count + prior_rows)
