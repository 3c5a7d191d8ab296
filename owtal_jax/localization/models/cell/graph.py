"""The knowledge graph behind CELL's prototypes, reduced to the constants that Eq. 7 needs."""

import dataclasses
import itertools
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float32

from owtal_jax.core.errors import InputError, some
from owtal_jax.core.language import words
from owtal_jax.core.language.conceptnet import ConceptNet, read_conceptnet
from owtal_jax.core.language.resources import locate
from owtal_jax.core.language.vectors import WordVectors, hashed_vector, read_vectors

logger = logging.getLogger(__name__)

HOPS = 3
HASHED_WIDTH = 50
COMMON_WORDS = 50_000  # Rarer words make poor neighbours: they are mostly names and misspellings.

Links = set[tuple[int, int]]


class ClassGraph(NamedTuple):
    """The constants that `KBPL` reads (Eq. 7), for N nodes: C classes, then related concepts.

    Attributes:
        vectors: Each node's word vector, (N, E).
        hop_weights: Row j of hop z is the softmax of cos(n_j, n_l) over the nodes l at distance
            exactly z + 1, or zero if there are none, (3, N, N).
        neighbour_mean: Averages each class's direct neighbours, if it has any, (C, N).

    Example:
        >>> links = [[0, 0, 1], [0, 0, 1], [0, 0, 0]]  # Two classes, related to one concept.
        >>> ClassGraph.from_adjacency(np.eye(3), links, num_classes=2).neighbour_mean.tolist()
        [[0.0, 0.0, 1.0], [0.0, 0.0, 1.0]]
    """

    vectors: Float32[np.ndarray, "N E"]
    hop_weights: Float32[np.ndarray, "3 N N"]
    neighbour_mean: Float32[np.ndarray, "C N"]

    @classmethod
    def from_adjacency(
        cls,
        vectors: Float[np.ndarray, "N E"],
        adjacency: Bool[np.ndarray, "N N"],
        num_classes: int | None = None,
    ) -> "ClassGraph":
        """Links run both ways. The first `num_classes` nodes are the classes; by default, all."""
        vectors, adjacent = np.asarray(vectors, np.float32), np.asarray(adjacency, bool)
        nodes = len(vectors)
        count = nodes if num_classes is None else num_classes
        if vectors.ndim != 2 or adjacent.shape != (nodes, nodes) or not 0 < count <= nodes:
            raise InputError(
                "A class graph needs vectors (N, E), an adjacency matrix (N, N) and 1 to N "
                f"classes, not {vectors.shape}, {adjacent.shape} and {count}."
            )
        adjacent = (adjacent | adjacent.T) & ~np.eye(nodes, dtype=bool)
        return cls(vectors, hop_weights(vectors, adjacent), _normalise_rows(adjacent[:count]))

    @classmethod
    def from_names(
        cls, classes: Sequence[str], vectors: str | None = None, conceptnet: str | None = None
    ) -> "ClassGraph":
        """The graph that training builds, from the paths of word vectors and of ConceptNet.

        These default to what `python -m owtal_jax.fetch` has stored. Where there is none, a
        stand-in is used, with a warning.
        """
        paths = locate("glove", vectors, False), locate("conceptnet", conceptnet, False)
        graph = build_graph(classes, *paths)
        for note in graph.notes:
            logger.warning(note)
        return graph.arrays


@dataclasses.dataclass(frozen=True)
class NamedGraph:
    """A class graph with the words behind it.

    Attributes:
        concepts: The class names as given, then the neighbours as ConceptNet spells them.
        notes: Sentences on the stand-ins used and on classes with no concept or no vector.
    """

    arrays: ClassGraph
    concepts: tuple[str, ...]
    notes: tuple[str, ...]

    def mentions(self, names: Iterable[str]) -> list[str]:
        """Those of the held-out names that are concepts here. Removing them would leak the test."""
        present = {"".join(words.split_name(concept)) for concept in self.concepts}
        return [n for n in names if present.intersection(words.spellings(words.split_name(n)))]


def build_graph(
    classes: Sequence[str],
    vectors: Path | None,
    conceptnet: Path | None,
    neighbours: int = 10,
    min_strength: float = 0.5,
) -> NamedGraph:
    """Joins each class to its strongest `neighbours`, and any nodes stronger than `min_strength`.

    Equal strengths go by alphabet. A missing resource is replaced by a stand-in, and noted.
    """
    if isinstance(classes, str) or not len(classes) or neighbours < 0:
        raise InputError("The knowledge graph needs a list of classes, and 0 or more neighbours.")
    net = read_conceptnet(conceptnet) if conceptnet else None
    terms = [_terms(name, net) for name in classes] if net else []
    related = [_pooled_strengths(own, net) for own in terms] if net else []
    lexicon = _lexicon(vectors, classes, set().union(*related))
    class_vectors, notes = _class_vectors(classes, lexicon)
    if vectors is None:
        notes.insert(0, "No word vectors were found, so hashed ones without meaning stand in.")

    if net:
        embedded = {term: _phrase_vector(term, lexicon) for term in set().union(*related)}
        usable = {term: vector for term, vector in embedded.items() if vector is not None}
        chosen = [_strongest(strengths, usable, neighbours) for strengths in related]
        added, links = _join(classes, terms, chosen)
        links |= _strong_links(terms + [(term,) for term in added], net, min_strength)
        if lacking := [name for name, own in zip(classes, terms, strict=True) if not own]:
            notes.append(f"ConceptNet has no concept, and so no neighbours, for {some(lacking)}.")
    elif vectors:
        common = read_vectors(vectors, commonest=COMMON_WORDS)
        usable = dict(zip(common.words, common.table, strict=True))
        terms = [tuple(words.split_name(name)) for name in classes]
        chosen = _nearest_words(terms, class_vectors, common, neighbours)
        added, links = _join(classes, terms, chosen)
        notes.append("ConceptNet was not found, so each class's nearest words are its neighbours.")
    else:
        usable, added, links = {}, [], set(itertools.combinations(range(len(classes)), 2))
        notes.append("ConceptNet was not found, so the classes are each other's neighbours.")

    table = np.array([*class_vectors, *(usable[term] for term in added)], np.float32)
    adjacent = np.zeros((len(table), len(table)), bool)
    for one, other in links:
        adjacent[one, other] = True
    arrays = ClassGraph.from_adjacency(table, adjacent, len(classes))
    return NamedGraph(arrays, (*classes, *added), tuple(notes))


def hop_weights(
    vectors: Float[np.ndarray, "N E"], adjacent: Bool[np.ndarray, "N N"]
) -> Float32[np.ndarray, "3 N N"]:
    """The attention of Eq. 7, which is constant because the word vectors are frozen."""
    affinity = np.exp(_cosines(vectors, vectors))
    reached = hop = np.eye(len(vectors), dtype=bool)
    weights = []
    for _ in range(HOPS):
        hop = (hop.astype(np.float32) @ adjacent > 0) & ~reached
        reached = reached | hop
        weights.append(_normalise_rows(affinity * hop))
    return np.stack(weights)


def _cosines(a: Float[np.ndarray, "A E"], b: Float[np.ndarray, "B E"]) -> Float[np.ndarray, "A B"]:
    a, b = a.astype(np.float64), b.astype(np.float64)
    norms = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    return a @ b.T / np.where(norms > 0, norms, 1)


def _normalise_rows(weights: np.ndarray) -> Float32[np.ndarray, "R N"]:
    totals = weights.sum(axis=1, keepdims=True)
    return (weights / np.where(totals > 0, totals, 1)).astype(np.float32)


def _terms(name: str, net: ConceptNet) -> tuple[str, ...]:
    """The name's own concept if there is one, else those of its words."""
    parts = words.split_name(name)
    if phrase := next((s for s in words.spellings(parts) if s in net), None):
        return (phrase,)
    content = [word for word in parts if word not in words.FUNCTION_WORDS]
    found = [term for word in content for term in words.resolve(word, net.__contains__)]
    return ("_".join(found),) if "_".join(found) in net else tuple(dict.fromkeys(found))


def _pooled_strengths(terms: Sequence[str], net: ConceptNet) -> dict[str, float]:
    pooled: dict[str, float] = {}
    for term in terms:
        for other, strength in net.strengths(term).items():
            if other not in terms:
                pooled[other] = max(strength, pooled.get(other, strength))
    return pooled


def _lexicon(path: Path | None, classes: Sequence[str], concepts: Iterable[str]) -> WordVectors:
    """The vectors of every word that a node may need."""
    in_classes = {word for name in classes for word in words.split_name(name)}
    needed = in_classes.union(*map(words.split_name, concepts))
    if path:
        readings = (reading for word in in_classes for reading in words.readings(word))
        return read_vectors(path, needed.union(*readings))
    table = np.array([hashed_vector(word, HASHED_WIDTH) for word in sorted(needed)], np.float32)
    return WordVectors(tuple(sorted(needed)), table.reshape(-1, HASHED_WIDTH))


def _phrase_vector(phrase: str, lexicon: WordVectors) -> Float32[np.ndarray, " E"] | None:
    found = [v for word in words.split_name(phrase) if (v := lexicon.get(word)) is not None]
    return np.mean(found, axis=0) if found else None


def _class_vectors(
    classes: Sequence[str], lexicon: WordVectors
) -> tuple[Float32[np.ndarray, "C E"], list[str]]:
    """Means over each name's words, and notes on the names that this serves badly.

    A word with no vector is hashed, not dropped, or "Camera 1017" and "Camera 1018" would be one.
    """
    known = set(lexicon.words).__contains__
    rows, bags, lacking = [], [], []
    for name in classes:
        parts = words.split_name(name) or [name]
        parts = [found for word in parts for found in words.resolve(word, known) or [word]]
        if not all(map(known, parts)):
            lacking.append(name)
        width = lexicon.width
        found = [hashed_vector(w, width) if (v := lexicon.get(w)) is None else v for w in parts]
        rows.append(np.mean(found, axis=0))
        bags.append(sorted(parts))
    notes = []
    if lacking:
        notes.append(f"Hashed vectors stand in for words that have no vector in {some(lacking)}.")
    if twins := [name for name, bag in zip(classes, bags, strict=True) if bags.count(bag) > 1]:
        notes.append(f"Names with the same words share one vector: {some(twins, 8)}.")
    return np.stack(rows), notes


def _strongest(strengths: Mapping[str, float], usable: Collection[str], count: int) -> list[str]:
    ranked = sorted(strengths, key=lambda term: (-strengths[term], term))
    return [term for term in ranked if term in usable][:count]


def _nearest_words(
    terms: Sequence[tuple[str, ...]],
    class_vectors: Float32[np.ndarray, "C E"],
    common: WordVectors,
    count: int,
) -> list[list[str]]:
    nearest = []
    for own, cosines in zip(terms, _cosines(class_vectors, common.table), strict=True):
        skipped = words.FUNCTION_WORDS.union(*map(words.base_forms, own))
        ranked = (common.words[row] for row in np.argsort(-cosines, kind="stable"))
        others = (w for w in ranked if w.isalpha() and skipped.isdisjoint(words.base_forms(w)))
        nearest.append(list(itertools.islice(others, count)))
    return nearest


def _join(
    classes: Sequence[str], terms: Sequence[tuple[str, ...]], chosen: Sequence[Sequence[str]]
) -> tuple[list[str], Links]:
    """The concepts to add, and each class's links. A class's own concept is not added again."""
    nodes: dict[str, int] = {}
    for node, (name, own) in enumerate(zip(classes, terms, strict=True)):
        for term in set(own).intersection(words.spellings(words.split_name(name))):
            nodes.setdefault(term, node)
    added = [term for term in dict.fromkeys(itertools.chain(*chosen)) if term not in nodes]
    nodes |= {term: node for node, term in enumerate(added, len(terms))}
    return added, {(node, nodes[term]) for node, own in enumerate(chosen) for term in own}


def _strong_links(terms: Sequence[tuple[str, ...]], net: ConceptNet, min_strength: float) -> Links:
    """Pairs of nodes with any two of their terms related more strongly than the threshold."""
    nodes: dict[str, list[int]] = {}
    for node, own in enumerate(terms):
        for term in own:
            nodes.setdefault(term, []).append(node)
    return {
        pair
        for term in nodes
        for other, strength in net.strengths(term).items()
        if other in nodes and strength > min_strength
        for pair in itertools.product(nodes[term], nodes[other])
    }
