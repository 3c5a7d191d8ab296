import itertools
import json

import numpy as np
import pytest
from scipy import special
from scipy.sparse import csgraph
from scipy.spatial import distance

from owtal_jax.core.language.vectors import hashed_vector
from owtal_jax.localization.models.cell.graph import build_graph, hop_weights

WORDS = ["dive", "pool", "swim", "water", "shot", "put", "ball", "gun", "high", "jump", "bar"]
TABLE = dict(zip(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 4)), strict=True))
EDGES = [
    ("dive", "vectorless", 9),
    ("dive", "swim", 2),
    ("dive", "water", 0.4),
    ("dive", "pool", 0.4),
    ("swim", "pool", 0.5),
    ("pool", "ball", 0.6),
    ("shot", "put", 5),
    ("shot", "gun", 1),
    ("put", "ball", 1),
    ("high_jump", "bar", 1),
    ("high_jump", "dive", 0.2),
    ("jump", "water", 9),
]
CLASSES = ["Diving", "Shotput", "HighJump", "跳"]


@pytest.fixture
def resources(tmp_path):
    vectors, net = tmp_path / "vectors.txt", tmp_path / "assertions.csv"
    vectors.write_text("".join(f"{w} {' '.join(map(str, v))}\n" for w, v in TABLE.items()))
    lines = (f'/a/[]\t/r/IsA\t/c/en/{a}\t/c/en/{b}\t{{"weight": {w}}}\n' for a, b, w in EDGES)
    net.write_text("".join(lines))
    return vectors, net


def plain_hop_weights(vectors, adjacent):
    steps = csgraph.shortest_path(adjacent, unweighted=True)
    weights = np.zeros((3, *adjacent.shape))
    for hop, node in itertools.product(range(3), range(len(vectors))):
        if ring := np.flatnonzero(steps[node] == hop + 1).tolist():
            cosines = [1 - distance.cosine(vectors[node], vectors[other]) for other in ring]
            weights[hop, node, ring] = special.softmax(cosines)
    return weights


@pytest.mark.parametrize("density", [0, 0.05, 0.15, 1])
def test_hop_weights_match_a_plain_version(density):
    rng = np.random.default_rng(1)
    vectors, upper = rng.normal(size=(25, 6)), np.triu(rng.random((25, 25)) < density, 1)
    expected = plain_hop_weights(vectors, upper | upper.T)
    np.testing.assert_allclose(hop_weights(vectors, upper | upper.T), expected, atol=1e-6)


def test_a_worked_graph(resources):
    graph = build_graph(CLASSES, *resources, neighbours=2)
    assert graph.concepts == (*CLASSES, "swim", "pool", "ball", "gun", "bar")
    adjacent = np.zeros((9, 9), bool)
    for one, other in [(0, 4), (0, 5), (1, 6), (1, 7), (2, 8), (2, 0), (5, 6)]:
        adjacent[one, other] = adjacent[other, one] = True
    pairs = [(TABLE[a] + TABLE[b]) / 2 for a, b in [("shot", "put"), ("high", "jump")]]
    vectors = [TABLE["dive"], *pairs, hashed_vector("跳", 4), *map(TABLE.get, graph.concepts[4:])]
    np.testing.assert_allclose(graph.arrays.vectors, vectors, atol=1e-6)
    np.testing.assert_allclose(
        graph.arrays.hop_weights, plain_hop_weights(vectors, adjacent), atol=1e-6
    )
    np.testing.assert_allclose(graph.arrays.neighbour_mean, adjacent[:4] / [[3], [2], [2], [1]])
    assert ["跳" in note for note in graph.notes] == [True, True]
    assert graph.mentions(["Swimming", "Water", "Guns", "GunShot"]) == ["Swimming", "Guns"]


def test_without_conceptnet_the_nearest_words_are_neighbours(resources):
    graph = build_graph(["Diving"], resources[0], None, neighbours=3)
    nearest = sorted(WORDS[1:], key=lambda word: distance.cosine(TABLE[word], TABLE["dive"]))
    assert graph.concepts == ("Diving", *nearest[:3])
    assert "nearest words" in graph.notes[0]


def test_without_resources_the_classes_are_joined():
    graph = build_graph(["sit_to_stand", "stand_to_sit", "?"], None, None)
    assert graph.arrays.vectors.shape == (3, 50)
    np.testing.assert_allclose(graph.arrays.neighbour_mean, (1 - np.eye(3)) / 2)
    for said in ("hashed", "each other", "share one vector: sit_to_stand, stand_to_sit"):
        assert said in " ".join(graph.notes)
    assert not build_graph(["alone"], None, None).arrays.hop_weights.any()


@pytest.mark.parametrize(
    ("dataset", "isolated"), [("thumos14", []), ("ucf_crime", ["Burglary"]), ("hapt", [])]
)
def test_real_class_names(reference, dataset, isolated):
    data = reference / "data"
    if dataset == "thumos14":
        classes = (data / "annotations/thumos14/val/detclasslist.txt").read_text().split()[1::2]
    else:
        videos = json.loads((data / dataset / "annotations.json").read_text())["database"].values()
        classes = sorted({a["label"] for video in videos for a in video.get("annotations", [])})
    graph = build_graph(
        classes,
        data / "language/glove.6B.50d.subset.txt.gz",
        data / "language/conceptnet-assertions-sample.csv.gz",
    )
    assert [
        c for c, w in zip(classes, graph.arrays.neighbour_mean, strict=True) if not w.any()
    ] == isolated
    expected = plain_hop_weights(graph.arrays.vectors, graph.arrays.hop_weights[0] > 0)
    np.testing.assert_allclose(graph.arrays.hop_weights, expected, atol=1e-6)
