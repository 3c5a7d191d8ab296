"""`denet_span`'s parts against sums over every span."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from grounding_jax.grounding.models.change import local_mean
from grounding_jax.grounding.models.span import losses
from grounding_jax.grounding.models.span.calibration import fit_blend
from grounding_jax.grounding.models.span.method import SpanMethod
from grounding_jax.grounding.models.span.network import SpanOptions
from grounding_jax.grounding.models.span.scores import LENGTHS, Logits, SpanDistribution
from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.noise import Noise
from tests.helpers import batch_of, recipe

pytestmark = pytest.mark.usefixtures("exact_products", "quick_compilation")

METHOD = SpanMethod(SpanOptions(width=4, blocks=2, members=2))


def random_logits(rows, lengths=LENGTHS, seed=0):
    rng = np.random.default_rng(seed)
    return Logits(*rng.normal(size=(3, rows)), rng.normal(size=lengths))


def every_span(logits):
    """All spans, and the log probability of each."""
    start, end, inside, length = logits
    spans = np.column_stack(np.triu_indices(len(start) + 1, k=1))
    scores = [
        start[a] + end[b - 1] + inside[a:b].sum() + length[min(b - a, len(length)) - 1]
        for a, b in spans
    ]
    return spans, log_softmax(scores)


@pytest.mark.parametrize(("rows", "lengths"), [(1, 4), (4, 4), (5, 4), (12, 4), (12, 40)])
def test_the_distribution_and_the_loss_are_a_softmax_over_every_span(rows, lengths):
    logits, moment = random_logits(rows, lengths), np.array([0.32, 0.8]) * rows
    spans, wanted = every_span(logits)
    assert_allclose(SpanDistribution(logits).log_probability(spans), wanted, atol=1e-9)

    nearest = np.square(spans - moment).sum(axis=1).argmin()
    padded = Logits(*(np.resize(part, (1, 13)) for part in logits[:3]), logits.length[None])
    loss = jax.jit(losses.span_loss)(padded, moment[None], np.arange(13)[None] < rows)
    assert_allclose(loss, -wanted[nearest], atol=1e-4)


def test_uniform_shares_draw_each_span_as_often_as_it_is_likely():
    logits = random_logits(7, 3)
    spans, wanted = every_span(logits)
    drawn = SpanDistribution(logits).quantiles(np.random.default_rng(0).random((40_000, 2)))
    assert_allclose((drawn[:, None] == spans).all(-1).mean(axis=0), np.exp(wanted), atol=0.01)


def peaks(rows, probabilities):
    """Logits that give these spans, all of one length, these probabilities."""
    start, end = np.full((2, rows), -30.0)
    length = np.full(LENGTHS, -60.0)
    for (first, stop), probability in probabilities.items():
        start[first], end[stop - 1], length[stop - first - 1] = np.log(probability), 0, 0
    return {"start": start, "end": end, "inside": np.zeros(rows), "length": length}


def test_answers_go_where_most_hits_are_and_say_how_likely_they_are():
    """The likeliest single span comes second, after three that nearly coincide."""
    cluster = {(first, first + 20): 0.2 for first in (100, 101, 102)}
    ranked = METHOD.decode(peaks(9000, cluster | {(8000, 8020): 0.3, (40, 60): 0.1}), 9000).ranked
    assert_allclose(ranked[:3, :2] * 9000, [[101, 121], [8000, 8020], [40, 60]], atol=1)
    assert_allclose(ranked[:3, 2], [0.6, 0.3, 0.1], atol=0.03)


def test_outputs_that_are_not_finite_are_an_error():
    with pytest.raises(InputError, match="not finite"):
        METHOD.decode(peaks(5, {(1, 3): np.nan}), 5)


def test_the_blend_undoes_overconfidence_and_ignores_noise():
    rng, experts, moments = np.random.default_rng(0), [], []
    for seed in range(150):
        true, noise = random_logits(8, 8, seed), random_logits(8, 8, 1000 + seed)
        spans, log_probabilities = every_span(true)
        moments.append(rng.choice(spans, p=np.exp(log_probabilities)) / 8)
        experts.append(Logits(*(np.stack([4 * a, b]) for a, b in zip(true, noise, strict=True))))
    assert_allclose(fit_blend(experts, np.array(moments))[0], [0.25, 0], atol=0.06)


@given(st.integers(1, 20_000), st.floats(0, 0.99), st.floats(1e-5, 1), st.integers(0, 9))
def test_an_example_is_short_and_keeps_the_moments_ends(rows, start, share, seed):
    moment = np.array([start, start + share * (1 - start)])
    kept, shares = METHOD.example(rows, moment, np.random.default_rng(seed), 0)
    assert len(kept) <= LENGTHS + 160 and 0 <= kept[0] <= kept[-1] < rows
    assert rows > 160 or len(kept) == rows
    edges = np.append(kept, kept[-1] + 1)
    assert_allclose(
        np.interp(shares * len(kept), range(len(edges)), edges), moment * rows, atol=1e-6
    )


@pytest.mark.parametrize("rows", [65, 66, 200])
def test_the_local_mean_spans_64_rows_each_way(rows):
    x = np.random.default_rng(0).normal(size=(rows, 2)).astype("f4")
    wanted = [x[:-1][max(t - 64, 0) : t + 65].mean(axis=0) for t in range(rows - 1)]
    found = jax.jit(local_mean)(x[None], np.arange(rows)[None] < rows - 1)
    assert_allclose(found[0, :-1], wanted, atol=1e-5)


def test_padding_and_fillers_change_no_loss_and_the_blind_control_sees_no_video():
    rng = np.random.default_rng(0)
    features, word_mask = rng.normal(size=(3, 70, 5)).astype("f4"), np.arange(3) < np.c_[[3, 1, 2]]
    words = {"words": rng.normal(size=(3, 3, 4)), "word_mask": word_mask, "relation": word_mask}
    words["moment"] = np.array([[0.2, 0.7], [0, 1], [0.5, 0.6]])

    def inputs(features, size):
        given = {name: array[:size] for name, array in words.items()}
        batch = batch_of(features[:size], [9, 1, 4][:size], np.arange(size) < 2, **given)
        return batch, Noise.at(np.array([1, 2], np.uint32), 0, np.arange(size))

    shapes = jax.eval_shape(METHOD.network().init, jax.random.key(0), *inputs(features, 2))
    variables = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype("f4"), shapes)

    def loss_of(method):
        apply = method.network().apply
        terms = jax.jit(lambda batch, noise: method.loss(apply(variables, batch, noise), batch))
        return lambda *given: [term.value for term in terms(*inputs(*given)).values()]

    loss = loss_of(METHOD)
    assert_allclose(loss(features[:, :9], 2), loss(features, 3), rtol=1e-5)
    assert not np.allclose(loss(features, 3), loss(features[::-1], 3))
    blind = loss_of(SpanMethod(SpanOptions(width=4, blocks=2, members=2, video_blind=True)))
    assert blind(features, 3) == blind(features[::-1], 3)


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [({}, None), ({"method": "denet"}, 2400), ({"train.steps": 7, "method": "denet"}, 7)],
)
def test_each_method_has_its_own_number_of_steps(overrides, steps):
    assert recipe("custom_grounding", overrides, "grounding_jax").train.steps == steps
