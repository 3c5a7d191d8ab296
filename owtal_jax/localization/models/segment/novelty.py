"""How unlike the training segments a segment is, both to the network and in its input."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.localization.models.base import Analysis, Arrays
from owtal_jax.localization.models.segment.bank import Bank
from owtal_jax.localization.models.segment.candidates import appearance
from owtal_jax.localization.types import Detections

NEW_VIDEO = -1

_VIEWS = ("hidden", "input")
_SHARE_OF_BEST = 0.15
_TRIMMED_ROWS = 1  # Smoothing widens a run, so its ends may show a neighbouring action.

Seen = tuple[Analysis, Detections, int]  # A video, its candidates, and its number in the banks.


def _strong(videos: Sequence[Seen]) -> list[Seen]:
    """Each video's better runs of a class or of background."""
    kept = []
    for analysis, found, number in videos:
        found = found[found.label <= len(analysis.class_scores)]
        least = _SHARE_OF_BEST * found.score.max(initial=0)
        kept.append((analysis, found[found.score >= least], number))
    return kept


def can_fit(videos: Sequence[Seen]) -> bool:
    return any(len(found) for _, found, _ in _strong(videos))


def fit_novelty(trained: Sequence[Seen], unseen: Sequence[Seen]) -> Arrays:
    """A bank for each view, and the scale on which the unseen videos' segments have 0 ± 1."""
    trained = _strong(trained)
    label = np.concatenate([found.label for _, found, _ in trained])
    owner = np.concatenate([np.full(len(found), number) for _, found, number in trained])
    fitted: Arrays = {"trimmed_rows": np.int64(_TRIMMED_ROWS)}
    for view in _VIEWS:
        segments = [_look(analysis, view, found.bounds, fitted) for analysis, found, _ in trained]
        fitted[view] = Bank.fit(np.concatenate(segments), label, owner)._asdict()
    logs = np.concatenate([_log_distances(*seen, fitted) for seen in _strong(unseen)])
    return fitted | {"mean": logs.mean(axis=0), "deviation": np.maximum(logs.std(axis=0), 0.01)}


def segment_novelty(
    analysis: Analysis, found: Detections, number: int, fitted: Arrays
) -> Float[np.ndarray, " N"]:
    logs = _log_distances(analysis, found, number, fitted)
    return ((logs - fitted["mean"]) / fitted["deviation"]).mean(axis=1)


def embed_segments(
    analysis: Analysis, bounds: Float[np.ndarray, "N 2"], fitted: Arrays
) -> Float[np.ndarray, "N E"]:
    """Where segments lie in the banks' spaces."""
    return np.hstack(
        [Bank(**fitted[view]).embed(_look(analysis, view, bounds, fitted)) for view in _VIEWS]
    )


def _look(
    analysis: Analysis, view: str, bounds: Float[np.ndarray, "N 2"], fitted: Arrays
) -> Float[np.ndarray, "N E"]:
    """Segments' appearance without their ends, as far as two rows are left."""
    most = fitted.get("trimmed_rows", 0)  # A saved bank that names none holds whole segments.
    trimmed = np.clip((bounds[:, 1:] - bounds[:, :1] - 2) // 2, 0, most)
    return appearance(analysis, view, bounds + trimmed * [1, -1])


def _log_distances(
    analysis: Analysis, found: Detections, number: int, fitted: Arrays
) -> Float[np.ndarray, "N 2"]:
    """The network packs some classes tighter than others, so its distance is a relative one."""
    owner = np.full(len(found), number)
    (hidden, radius), (plain, _) = (
        Bank(**fitted[view]).distances(_look(analysis, view, found.bounds, fitted), owner)
        for view in _VIEWS
    )
    return np.log(np.column_stack([hidden / radius, plain]))
