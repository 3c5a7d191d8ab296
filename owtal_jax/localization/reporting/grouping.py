"""Unknown segments that look alike, gathered across videos so that a person can name them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.cluster import hierarchy

# The video's id, the start and end in seconds, and the score.
Member = tuple[str, float, float, float]

MAX_MEMBERS = 2000

_MAX_COSINE_DISTANCE = 0.7


def group_alike(
    members: Sequence[Member], embeddings: Float[np.ndarray, "N E"]
) -> list[list[Member]]:
    """Groups that span two videos or more: the largest first, each led by its most typical."""
    best = np.argsort([-score for *_, score in members], kind="stable")[:MAX_MEMBERS]
    if len(best) < 2:
        return []
    norms = np.linalg.norm(embeddings[best], axis=1, keepdims=True)
    directions = embeddings[best] / np.maximum(norms, 1e-12)
    distances = np.maximum(1 - directions @ directions.T, 0).astype(np.float64)
    tree = hierarchy.linkage(distances[np.triu_indices(len(best), 1)], "average")
    numbers = hierarchy.fcluster(tree, _MAX_COSINE_DISTANCE, "distance")
    groups = []
    for number in np.unique(numbers):
        own = np.flatnonzero(numbers == number)
        own = own[np.argsort(distances[np.ix_(own, own)].sum(axis=1), kind="stable")]
        groups.append([members[index] for index in best[own]])
    shared = (group for group in groups if len({video for video, *_ in group}) > 1)
    return sorted(shared, key=len, reverse=True)
