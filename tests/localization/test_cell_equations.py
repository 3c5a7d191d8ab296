"""The paper's equations that no oracle covers, against plain NumPy loops."""

import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Shape, Snippets
from owtal_jax.localization.models.cell import cee, kbpl
from owtal_jax.localization.models.cell.method import Cell, CellOptions, video_classifier
from owtal_jax.localization.models.co2net import CO2NetBackbone, CO2NetOptions
from owtal_jax.localization.models.pooling import top_snippets
from tests.helpers import batch_of, softmax

pytestmark = pytest.mark.usefixtures("exact_products")
RADII = (1, 2, 4, 8)


def cos(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def randomized(tree, rng):
    return jax.tree.map(lambda x: 0.3 * rng.normal(size=x.shape).astype("f4"), tree)


def plain_mep(x, attention, p):
    fused = []
    for t in np.argsort(-attention)[: math.ceil(len(x) / 7)]:
        means = [x[max(0, t - m) : t + m + 1].mean(axis=0) for m in RADII]
        omega = np.array([cos(x[t], mean) for mean in means])
        alpha = (omega + 1).sum() / (2 * len(RADII))
        contexts = np.array([mean @ p["context"]["kernel"] + p["context_bias"] for mean in means])
        own = x[t] @ p["snippet"]["kernel"] + p["snippet_bias"]
        fused.append((1 - alpha) * own + alpha * softmax(omega / 0.1) @ contexts)
    return np.mean(fused, axis=0)


def plain_prototypes(graph, p):
    def layer(name, x):
        return x @ p[name]["kernel"] + p[name]["bias"]

    vectors, nodes = graph["vectors"], []
    for j, vector in enumerate(vectors):
        hops = [
            sum(w * layer("message", n) for w, n in zip(hop[j], vectors, strict=True))
            for hop in graph["hop_weights"]
        ]
        nodes.append(layer("hops", np.concatenate(hops)) + layer("own", vector))
    nodes = np.array(nodes)
    around = [nodes[row > 0].mean(axis=0) for row in graph["neighbour_mean"]]
    return layer("positive", nodes[: len(around)]), layer("negative", np.array(around))


def test_the_whole_head_on_padded_videos():
    rng = np.random.default_rng(0)
    lengths = [40, 15, 7, 1]
    x, attention = rng.normal(1, 1, (4, 40, 6)).astype("f4"), rng.random((4, 40), "f4")
    collector = rng.normal(0, 0.4, (6, 4)).astype("f4")
    graph = {
        "vectors": rng.normal(size=(5, 4)).astype("f4"),
        "hop_weights": softmax(rng.normal(size=(3, 5, 5))).astype("f4"),
        "neighbour_mean": np.array(
            [[0, 0, 0, 0.5, 0.5], [0, 0, 0, 1, 0], [0.5, 0.5, 0, 0, 0]], "f4"
        ),
        "mu": np.float32(0.4),
    }
    backbone = CO2NetBackbone(CO2NetOptions(), Shape(("a", "b", "c"), (3, 3), 40))
    head = Cell(CellOptions(node_width=8), backbone).head()
    inputs = (
        Snippets(x, attention, None, None, {}),
        batch_of(x, lengths),
        lambda f, _: f @ collector,
        Noise(),
    )
    create = lambda: head.apply({"state": graph}, *inputs, rngs=jax.random.key(0), mutable=True)  # noqa: E731
    params = randomized(jax.eval_shape(create)[1]["params"], rng) | {"sigma": np.float32(0.3)}
    got = jax.jit(lambda: head.apply({"params": params, "state": graph}, *inputs))()

    positive, negative = plain_prototypes(graph, params["kbpl"])
    for b, rows in enumerate(lengths):
        video = plain_mep(x[b, :rows].astype(float), attention[b, :rows], params["mep"])
        initial = np.exp(video @ collector)[:3]
        u_init = 3 / (initial + 1).sum()
        xi = np.array(
            [cos(video, p) - cos(video, n) for p, n in zip(positive, negative, strict=True)]
        )
        zeta = np.exp(-((u_init - 0.4) ** 2) / (2 * params["sigma"] ** 2))
        cascade = (1 + zeta * np.tanh(xi)) * initial
        assert 0.01 < zeta < 1
        assert_allclose(got["e_init"][b], initial, rtol=1e-4)
        assert_allclose(got["xi"][b], xi, atol=1e-5)
        assert_allclose(got["e_casc"][b], cascade, rtol=1e-4)
        assert_allclose(got["novelty"][b], 3 / (cascade + 1).sum(), rtol=1e-4)


def test_prototype_loss_skips_absent_classes_and_fillers():
    rng = np.random.default_rng(1)
    xi = rng.normal(size=(6, 4)).astype("f4")
    labels = np.array(
        [[1, 0, 0, 0], [1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0]], "f4"
    )
    example_mask = np.arange(6) < 4
    want = -sum(np.log(softmax(xi[:4, c]) @ labels[:4, c]) for c in range(3)) / 4
    loss, gradient = jax.value_and_grad(kbpl.prototype_loss)(xi, labels, example_mask)
    assert_allclose(loss, want, rtol=1e-5)
    assert np.isfinite(gradient).all()
    assert not gradient[4:].any()


def test_evidence_is_clipped():
    logits = np.array([[[100.0, -100.0, 1.0, 5.0]]], "f4")
    found = cee.to_evidence(video_classifier(lambda *_: logits, Noise())(np.zeros((1, 2))))
    assert_allclose(found[0], np.exp([10, -10, 1]), rtol=1e-5)


def test_the_adaptor_survives_a_vanished_sigma():
    value, gradient = jax.value_and_grad(lambda s: cee.adaptor(np.array([0.21]), 0.2, s)[0])(0.0)
    assert_allclose(value, np.exp(-0.5), rtol=1e-4)
    assert np.isfinite(gradient)


def test_ties_in_training_do_not_favour_the_start():
    noise = Noise.at(np.array([1, 2], np.uint32), 0, np.arange(200))
    attention = np.full((200, 70), 0.5, "f4")
    attention[:, 3] = 0.9
    top = top_snippets(attention, np.ones((200, 70), bool), noise)
    assert (top.rows[:, 0] == 3).all()
    assert 32 < top.rows[:, 1:].mean() < 38
