"""DeNet's parts against plain NumPy versions of its equations."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans

from grounding_jax.grounding.model import in_seconds
from grounding_jax.grounding.models.denet import losses
from grounding_jax.grounding.models.denet.clustering import k_means
from grounding_jax.grounding.models.denet.extensions.method import ExtendedMethod, ExtendedOptions
from grounding_jax.grounding.models.denet.extensions.network import anchored_k_means
from grounding_jax.grounding.models.denet.layers import Regression, perturb
from grounding_jax.grounding.models.denet.method import DeNetMethod, DeNetOptions
from grounding_jax.grounding.models.encoders import Phrases
from owtal_jax.core.layers.noise import Noise
from tests.helpers import batch_of, softmax

pytestmark = pytest.mark.usefixtures("exact_products")

SMALL = {"width": 8, "blocks": 1, "kernel_width": 3, "heads": 2, "train_samples": 3, "samples": 10}
LENGTHS, WORDS = [9, 4, 1], [5, 2, 1]
NOISE = Noise.at(np.array([1, 2], np.uint32), 0, np.arange(4))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def dense(p, x):
    return x @ p["kernel"] + p.get("bias", 0)


def plain_lstm(p, words):
    cell = hidden = np.zeros(len(p["recurrent"]))
    for word in words:
        write, keep, candidate, show = np.split(
            dense(p["input"], word) + hidden @ p["recurrent"], 4
        )
        cell = sigmoid(keep) * cell + sigmoid(write) * np.tanh(candidate)
        yield (hidden := sigmoid(show) * np.tanh(cell))


def plain_phrases(p, words, relation):
    for layer in "12":
        backward = list(plain_lstm(p[f"backward{layer}"], words[::-1]))[::-1]
        words = np.hstack([list(plain_lstm(p[f"forward{layer}"], words)), backward])
    return [words[group].sum(axis=0) / max(group.sum(), 1) for group in (relation, ~relation)]


def plain_branch(p, videos):
    """Every sequence of a training batch together, as batch norm spans them."""
    block = p["block0"]

    def convolve(xs, index):
        conv, norm = block[f"conv{index}"], block[f"norm{index}"]
        padded = [np.pad(x, ((1, 1), (0, 0))) for x in xs]
        ys = [
            sum(x[w : len(x) - 2 + w] @ conv["kernel"][w] for w in range(3)) + conv["bias"]
            for x in padded
        ]
        rows = np.vstack(ys)
        return [
            (y - rows.mean(0)) / np.sqrt(rows.var(0) + 1e-5) * norm["scale"] + norm["offset"]
            for y in ys
        ]

    changes = convolve([np.maximum(y, 0) for y in convolve(videos, 1)], 2)
    for video, change in zip(videos, changes, strict=True):
        x = video + change
        q, k, v = (
            np.split(dense(block["attention"][n], x), 2, axis=1) for n in ("query", "key", "value")
        )
        x = x + dense(
            block["attention"]["out"],
            np.hstack([softmax(q[h] @ k[h].T / 2) @ v[h] for h in (0, 1)]),
        )
        attention = softmax(dense(p["pool2"], np.tanh(dense(p["pool1"], x)))[:, 0])
        yield (
            sigmoid(dense(p["boundary"], attention @ x)),
            sigmoid(dense(p["centre_width"], attention @ x)),
            attention,
        )


def plain_loss(output, moment):
    boundary, centre_width, attention = output
    centres = (np.arange(len(attention)) + 0.5) / len(attention)
    inside = (moment[0] <= centres) & (centres <= moment[1])
    inside[np.abs(centres - moment.mean()).argmin()] = True
    errors = (
        np.abs(boundary - moment).sum()
        + np.abs(centre_width - [moment.mean(), np.ptp(moment)]).sum()
    )
    return errors - np.log(attention[inside]).mean()


def make(kind=DeNetMethod, **changes):
    """A method with random weights, and a padded batch whose last example is a filler."""
    rng = np.random.default_rng(0)
    word_mask = np.arange(5) < np.array([*WORDS, 5])[:, None]
    batch = batch_of(
        rng.normal(size=(4, 12, 6)).astype("f4"),
        [*LENGTHS, 12],
        np.arange(4) < 3,
        words=rng.normal(size=(4, 5, 7)).astype("f4"),
        word_mask=word_mask,
        relation=word_mask & np.array([False, True, True, False, True]),
        moment=np.array([[0.2, 0.7], [0.4, 0.45], [0.1, 0.3], [0, 1]], "f4"),
    )
    method = kind(kind.Options(**SMALL | {"dropout": 0.0} | changes))
    shapes = jax.eval_shape(method.network().init, jax.random.key(0), batch, NOISE)
    variables = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype("f4"), shapes)
    variables["state"] = jax.tree.map(np.abs, variables["state"])
    return method, variables, batch


@pytest.mark.parametrize(("min_loss", "norm"), [(True, "channels"), (False, "frobenius")])
def test_the_training_loss(min_loss, norm):
    method, variables, batch = make(min_loss=min_loss, norm=norm)
    forward = jax.jit(lambda v: method.network().apply(v, batch, NOISE, mutable="state")[0])
    terms = method.loss(forward(variables), batch)

    p, inputs = variables["params"], batch.given
    draws = np.asarray(NOISE.fork("query").normal(3, 2, 8))[:, :, 1]
    single, multi = [], []
    for b, (rows, count) in enumerate(zip(LENGTHS, WORDS, strict=True)):
        video = dense(
            p["video"]["second"],
            np.maximum(dense(p["video"]["first"], np.asarray(batch.features[b, :rows])), 0),
        )
        video += p["video"]["position"][((np.arange(rows) + 0.5) / rows * 128).astype(int)]
        relation, modified = plain_phrases(
            p["sentence"], inputs["words"][b, :count], inputs["relation"][b, :count]
        )
        queries = [dense(p["single_query"], np.hstack([relation, modified]))]
        queries += [
            dense(p["multi_query"], np.hstack([relation, modified + draw])) for draw in draws[b]
        ]
        axis = 1 if norm == "channels" else None
        fused = [video * q / np.linalg.norm(video * q, axis=axis, keepdims=True) for q in queries]
        single.append(fused[0])
        multi += fused[1:]
    want = [
        plain_loss(o, inputs["moment"][b]) for b, o in enumerate(plain_branch(p["single"], single))
    ]
    assert_allclose(terms["regression"].value + terms["attention"].value, np.mean(want), rtol=1e-4)
    each = [
        plain_loss(o, inputs["moment"][i // 3])
        for i, o in enumerate(plain_branch(p["multi"], multi))
    ]
    reduce = np.min if min_loss else np.mean
    assert_allclose(
        terms["multi"].value, reduce(np.reshape(each, (3, 3)), axis=1).mean(), rtol=1e-4
    )
    assert terms["multi"].weight == 0.02


@pytest.mark.parametrize(
    ("changes", "gone"),
    [
        ({"shared_branch": True}, "['multi']"),
        ({"regress": "boundary"}, "centre_width"),
        ({"regress": "centre_width"}, "boundary"),
        ({"position": False, "decouple": False}, "position"),
    ],
)
def test_variants_drop_their_parts_and_still_answer(changes, gone):
    method, variables, batch = make(**changes)
    assert not any(
        gone in jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(variables)
    )
    encoded = batch.replace(features=np.zeros((4, 12, 8), "f4"))
    shapes = jax.eval_shape(lambda: method.network().apply(variables, encoded, method="answer"))
    assert shapes["centroids"].shape == (4, 5, 2)


def test_the_video_blind_control_sees_no_features():
    method, variables, batch = make(ExtendedMethod, video_blind=True)
    first, second = (
        method.network().apply(variables, b, method="encode")
        for b in (batch, batch.replace(features=-batch.features))
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("which", "want"), [("modified", [0, 2]), ("relation", [1, 0]), ("both", [1, 2])]
)
def test_the_gaussian_is_on_the_chosen_phrase(which, want):
    phrases = Phrases(np.zeros((1, 1)), np.zeros((1, 1)))
    assert perturb(phrases, np.array([[[1.0], [2.0]]]), which).joined()[0].tolist() == want


def test_a_moment_shorter_than_a_row_marks_the_nearest():
    inside = losses.snippets_inside(
        np.array([[0.51, 0.52], [0.99, 1.0]]), np.arange(6) < np.array([[4], [4]])
    )
    assert np.argwhere(inside).tolist() == [[0, 2], [1, 3]]


def test_centre_and_width_become_bounds():
    assert_allclose(Regression(None, np.array([0.1, 0.4]), None).moment(), [0, 0.3])


def test_clusters_match_scikit_learn():
    rng = np.random.default_rng(0)
    points = (
        np.repeat(rng.random((5, 2)), [80, 50, 40, 20, 10], axis=0) + rng.normal(0, 0.01, (200, 2))
    ).astype("f4")
    centres, shares = k_means(jax.numpy.asarray(points), 5)
    want = KMeans(5, n_init=10, random_state=0).fit(points).cluster_centers_
    assert_allclose(sorted(centres.tolist()), sorted(want.tolist()), atol=1e-5)
    assert_allclose(sorted(shares), [0.05, 0.1, 0.2, 0.25, 0.4], atol=1e-6)


def test_identical_points_leave_empty_clusters_in_place():
    centres, shares = k_means(jax.numpy.full((20, 2), 0.25, "f4"), 5)
    assert_allclose(centres, 0.25)
    assert shares.tolist() == [1, 0, 0, 0, 0]


def test_ranking_and_bounds():
    outputs = {
        "single": np.array([0.1, 0.3]),
        "centroids": np.array([[1.0, 1.0], [0.1, 0.4], [0.3, 0.5]]),
        "shares": np.array([0.5, 0.3, 0.2]),
    }
    answer = in_seconds(DeNetMethod(DeNetOptions()).decode(outputs, 10), 10.0, 10.0)
    assert_allclose(answer.ranked, [[1, 3, 0.3], [3, 5, 0.2], [9.99, 10, 0.5]])
    assert_allclose(answer.centroids[0], [1, 4, 0.3])


def test_long_videos_are_sampled_evenly():
    method = DeNetMethod(DeNetOptions())
    assert method.view(5).tolist() == [0, 1, 2, 3, 4]
    assert method.view(1280).tolist() == list(range(5, 1280, 10))
    rows, _ = method.example(1280, np.array([0.0, 1.0]), np.random.default_rng(0), 0)
    assert set(np.diff(rows)) == {10}


@given(st.integers(1, 2000), st.floats(0, 0.9), st.floats(0.01, 0.1))
def test_a_crop_keeps_the_moment_where_it_was(rows, start, length):
    method = ExtendedMethod(ExtendedOptions(crop=0.9, max_rows=2000))
    kept, moment = method.example(
        rows, np.array([start, start + length]), np.random.default_rng(rows), 0
    )
    assert_allclose(
        kept[0] + moment * len(kept), np.array([start, start + length]) * rows, atol=1e-6
    )


def test_an_anchor_stays_put_and_takes_a_cluster():
    points = jax.numpy.array([[0.1, 0.2], [0.1, 0.4], [0.5, 0.6], [0.5, 0.8], [0.8, 1.0]])
    centres, shares = anchored_k_means(points, 3, jax.numpy.array([0.45, 0.65]))
    assert_allclose(centres, [[0.1, 0.3], [0.45, 0.65], [0.8, 1.0]], atol=1e-6)
    assert_allclose(shares, [0.4, 0.4, 0.2])


def test_every_nth_example_is_spared_the_crop():
    method = ExtendedMethod(ExtendedOptions(crop=0.9, whole_every=2))
    rng = np.random.default_rng(0)
    drawn = [method.example(100, np.array([0.4, 0.6]), rng, index) for index in range(6)]
    assert [len(rows) == 100 for rows, _ in drawn] == [True, False] * 3
    assert [moment.tolist() == [0.4, 0.6] for _, moment in drawn] == [True, False] * 3


@pytest.mark.parametrize(("judge_all", "want"), [(False, 0.25), (True, (0.25 + 0.75) / 2)])
def test_weights_are_selected_by_the_first_answer_or_by_all(judge_all, want):
    single, centroids = np.array([0.0, 0.1]), np.array([[0.0, 0.1], [0.1, 0.4], [0.7, 0.9]])
    found = {"single": single, "centroids": centroids, "shares": np.ones(3) / 3}
    method = ExtendedMethod(ExtendedOptions(judge_all=judge_all))
    mean, _ = method.validate([found if judge_all else single], np.array([[0.0, 0.4]]), [10])
    assert_allclose(mean, want)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["feature_dropout", "word_dropout"])
def test_input_dropout_acts_only_in_training(name):
    def attention(noise, **changes):
        method, variables, batch = make(ExtendedMethod, **changes)
        apply = jax.jit(lambda v: method.network().apply(v, batch, noise, mutable="state")[0])
        return apply(variables).single.log_attention

    assert not np.allclose(attention(NOISE, **{name: 0.5}), attention(NOISE))
    assert_allclose(attention(Noise(), **{name: 0.5}), attention(Noise()))


def test_change_features_ignore_padding():
    method, variables, batch = make(ExtendedMethod, change=True)
    encode = jax.jit(lambda b: method.network().apply(variables, b, method="encode"))
    other = batch.replace(features=np.where(batch.valid[..., None], batch.features, 9))
    valid = np.asarray(batch.valid)
    assert variables["params"]["video"]["first"]["kernel"].shape == (6 + 7, 8)
    np.testing.assert_array_equal(encode(batch)[valid], encode(other)[valid])


@pytest.mark.slow
def test_the_extensions_are_off_by_default():
    def results(kind):
        method, variables, batch = make(kind, dropout=0.5)

        def run(variables):
            apply = functools.partial(method.network().apply, variables)
            encoded = batch.replace(features=apply(batch, method="encode"))
            terms = method.loss(apply(batch, NOISE, mutable="state")[0], batch)
            return terms, apply(encoded, method="answer")

        return jax.jit(run)(variables)

    jax.tree.map(
        functools.partial(assert_allclose, atol=1e-6), results(DeNetMethod), results(ExtendedMethod)
    )
