"""Video-level AP, for test sets whose videos have tags but no times."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from owtal_jax.localization.metrics.pooling import Pool


def video_ap(pool: Pool) -> dict[str, Any]:
    """In percent. `chance` is the AP of one score for all videos: the share that has the tag."""
    rows = {
        name: {
            "AP": 100 * ranking_ap(pool.video_scores[:, label], tagged),
            "chance": 100 * float(tagged.mean()),
        }
        for label, name in enumerate(pool.labels)
        if (tagged := pool.annotated[:, label]).any()
    }
    known = [row for name, row in rows.items() if name != pool.labels[pool.unknown]]
    mean = {
        key: float(np.mean([row[key] for row in known])) if known else None
        for key in ("AP", "chance")
    }
    return {"mean": mean, "per_class": rows}


def ranking_ap(score: Float[np.ndarray, " V"], tagged: Bool[np.ndarray, " V"]) -> float:
    """The mean precision at each tagged video. Equal scores share the last of their ranks."""
    ranks = len(score) - np.searchsorted(np.sort(score), score[tagged])
    hits = tagged.sum() - np.searchsorted(np.sort(score[tagged]), score[tagged])
    return float(np.mean(hits / ranks))
