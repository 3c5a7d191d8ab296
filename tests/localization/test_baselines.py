import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import spatial, stats

from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.asmloc import warping
from owtal_jax.localization.models.base import Analysis, Shape, Snippets
from owtal_jax.localization.models.baselines.arpl import Arpl
from owtal_jax.localization.models.baselines.openmax import OpenMax, fit_weibull
from owtal_jax.localization.models.baselines.plain import SoftMax, Trivial
from owtal_jax.localization.models.co2net import CO2NetBackbone, CO2NetOptions
from tests.helpers import analysed, batch_of, softmax

BACKBONE = CO2NetBackbone(CO2NetOptions(), Shape(("a", "b"), (2, 2), 4))


def analysis(logits, **head):
    return Analysis(
        4, np.array([0.0, 0.9, 0.9, 0.0]), np.ones((4, 3)), np.array(logits, float), head
    )


@pytest.mark.parametrize(("shift", "spread"), [(0, 3.0), (10_000, 5.0), (10_000, 0.05)])
def test_the_weibull_fit_is_scipys(shift, spread):
    values = shift + spread * np.random.default_rng(0).weibull(1.5, 20)
    shape, scale = fit_weibull(values)
    # The logarithms of Weibull values are Gumbel, which SciPy fits well at any shape.
    location, width = stats.gumbel_l.fit(1e6 * np.log(values / values.max()))
    assert_allclose(shape, 1e6 / width, rtol=1e-6)
    assert_allclose(np.log(scale / values.max()), location / 1e6, rtol=1e-5)
    if spread > 1:
        want = stats.weibull_min(
            *stats.weibull_min.fit(values, shape / 2, floc=0, scale=values.mean())
        )
        assert_allclose(
            stats.weibull_min.cdf(values, shape, scale=scale), want.cdf(values), atol=1e-3
        )


def test_openmax_moves_part_of_the_best_logit_to_unknown():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(1, 1, (31, 6)), np.eye(2)[[0] * 30 + [1]]
    method = OpenMax(None, BACKBONE)
    fitted = method.fit([analysis([0, 0, 0], pooled=f) for f in features], labels)

    mean = features[:30].mean(axis=0)
    distances = np.array(
        [
            spatial.distance.euclidean(f, mean) / 200 + spatial.distance.cosine(f, mean)
            for f in features
        ]
    )
    tail = np.sort(distances[:30])[10:]
    shape, scale = fit_weibull(tail - tail[0] + 10_000)
    share = stats.weibull_min.cdf(distances[3] - tail[0] + 10_000, shape, scale=scale)
    want = softmax(np.array([3 * (1 - share), 1, 3 * share]))[-1]
    assert method.novelty(analysis([3, 1, 9], pooled=features[3]), fitted) == pytest.approx(want)
    # A class with one video knows that video alone.
    assert method.novelty(analysis([1, 3, 0], pooled=features[0]), fitted) == pytest.approx(
        softmax(np.array([1.0, 0, 3]))[-1]
    )


def test_arpl_matches_its_definition():
    rng = np.random.default_rng(0)
    x, attention = rng.normal(size=(3, 8, 5)).astype("f4"), rng.random((3, 8), "f4")
    labels, points = np.array([[1, 0], [1, 1], [0, 1]], "f4"), rng.normal(size=(2, 5)).astype("f4")
    method, batch = Arpl(None, BACKBONE), batch_of(x, labels=labels)
    snippets = Snippets(x, attention, np.zeros((3, 8, 3)), None, {})
    with jax.default_matmul_precision("highest"):
        head = method.head().apply(
            {"params": {"points": points, "radius": np.float32(2)}}, snippets, batch, None, Noise()
        )
    terms = method.loss(head, batch)

    video = np.array(
        [rows[np.argsort(-a)[:2]].mean(axis=0) for rows, a in zip(x, attention, strict=True)]
    )
    distances = spatial.distance.cdist(video, points, "sqeuclidean") / 5
    target = labels / labels.sum(axis=1, keepdims=True)
    losses = -np.log(softmax(distances - video @ points.T)) + 0.1 * np.maximum(distances - 2 + 1, 0)
    assert_allclose(
        sum(t.weight * t.value for t in terms.values()),
        (target * losses).sum(axis=1).mean(),
        rtol=1e-5,
    )
    assert [method.unknown_bonus(u) for u in (-1e9, 1, 1e9)] == pytest.approx(
        [0, 1 / (1 + np.exp(-1)), 1]
    )


def test_the_threshold_comes_from_held_out_videos_when_there_are_some():
    method, sure, unsure = (
        SoftMax(None, BACKBONE),
        analysis(np.log([8, 1, 1])),
        analysis(np.log([4, 3, 3])),
    )
    trained = method.calibrate(analysed([sure] * 5), analysed([]))
    assert trained["threshold"] == pytest.approx(0.2)
    assert method.decode(unsure, trained).chosen == (2,)
    assert method.decode(
        unsure, method.calibrate(analysed([sure] * 5), analysed([unsure]))
    ).chosen == (
        0,
        1,
    )


def test_trivial_always_adds_unknown():
    prediction = Trivial(None, BACKBONE).decode(analysis([5, 0, 0]), {})
    assert set(prediction.detections.label) == {0, 2}
    assert prediction.novelty is None


@pytest.mark.parametrize("rows", [1, 2, 31, 32, 33, 500])
def test_asmloc_resamples_any_length_in_order(rows):
    warp = warping.Warp.of(rows, np.zeros((0, 4)))
    sources, weights = warping.training_taps(warp, 32, np.random.default_rng(0))
    positions = (sources * weights).sum(axis=1)
    assert (np.diff(positions) >= 0).all()
    assert np.abs(positions - np.linspace(0, rows - 1, 32)).max() <= (
        rows / 32 + 1 if rows > 32 else 1e-9
    )


def test_asmloc_keeps_the_best_segments_on_overflow():
    proposals = np.array(
        [[0, 10 * i + 2, 10 * i + 4, score] for i, score in enumerate([1, 3, 2])], float
    )
    listed = warping.segment_list(proposals, warping.Warp.of(30, None), 30, limit=2)
    assert listed.tolist() == [[11, 15], [21, 25]]
