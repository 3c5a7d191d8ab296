"""Listed unknown segments, gathered across videos: those that look alike, and guessed names."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from owtal_jax.core.retrieval.embeddings import frame_embeddings, normalize
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization.decoding.listing import is_listed
from owtal_jax.localization.detector import Detector
from owtal_jax.localization.types import Detections, Group, Member, VideoPrediction
from owtal_jax.localization.zero_shot.guessing import Guesser

MAX_MEMBERS = 2000

_MAX_COSINE_DISTANCE = 0.7


class Unknowns(NamedTuple):
    """One video's listed unknown segments, as the method and as the encoder see them.

    The vectors have no width where the method describes no segment, and so groups none.
    """

    bounds: Float[np.ndarray, "N 2"]
    score: Float[np.ndarray, " N"]
    vectors: Float[np.ndarray, "N D"]
    appearance: Float[np.ndarray, "N E"]

    @classmethod
    def of(
        cls,
        model: Detector,
        found: Detections,
        scores: Any,
        read: Callable[[], Float[np.ndarray, "T D"]],
        timebase: Timebase,
    ) -> "Unknowns":
        found = found[is_listed(found) & (found.label == len(model.classes))]
        spans = (found.bounds - timebase.offset_s) / timebase.stride_s
        means = np.zeros((len(spans), model.features.width), np.float32)
        rows = read() if len(spans) else means
        for mean, (start, end) in zip(means, spans, strict=True):
            first = min(round(start), len(rows) - 1)
            mean[:] = rows[first : max(round(end), first + 1)].mean(axis=0)
        described = model.describe(scores, spans)
        vectors = np.zeros((len(spans), 0)) if described is None else described
        return cls(found.bounds, found.score, vectors, frame_embeddings(means, model.features))


def group(videos: Mapping[str, Unknowns], guess: Guesser) -> list[Group]:
    """Groups of segments from two videos or more: largest first, most typical leading."""
    members: list[Member] = [
        (video, start, end, score)
        for video, own in videos.items()
        for start, end, score in np.column_stack([own.bounds, own.score]).tolist()
    ]
    if not any(own.vectors.size for own in videos.values()):
        return []
    vectors = np.concatenate([own.vectors for own in videos.values()])
    appearance = np.concatenate([own.appearance for own in videos.values()])
    place, groups = {member: index for index, member in enumerate(members)}, []
    for alike in group_alike(members, vectors):
        typical = normalize(appearance[[place[member] for member in alike]].mean(axis=0))
        groups.append(Group(alike, guess(typical[None])[0]))
    return groups


def group_alike(members: Sequence[Member], vectors: Float[np.ndarray, "N E"]) -> list[list[Member]]:
    best = np.argsort([-score for *_, score in members], kind="stable")[:MAX_MEMBERS]
    if len(best) < 2:
        return []
    directions = normalize(vectors[best])
    distances = np.maximum(1 - directions @ directions.T, 0).astype(np.float64)
    tree = scipy.cluster.hierarchy.linkage(distances[np.triu_indices(len(best), 1)], "average")
    numbers = scipy.cluster.hierarchy.fcluster(tree, _MAX_COSINE_DISTANCE, "distance")
    groups = []
    for number in np.unique(numbers):
        own = np.flatnonzero(numbers == number)
        own = own[np.argsort(distances[np.ix_(own, own)].sum(axis=1), kind="stable")]
        groups.append([members[index] for index in best[own]])
    shared = (group for group in groups if len({video for video, *_ in group}) > 1)
    return sorted(shared, key=len, reverse=True)


def with_guesses(prediction: VideoPrediction, own: Unknowns, guess: Guesser) -> VideoPrediction:
    guesses = zip(map(tuple, own.bounds.tolist()), guess(own.appearance), strict=True)
    return dataclasses.replace(prediction, guesses={span: g for span, g in guesses if g})
