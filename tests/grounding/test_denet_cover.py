"""DeNet's later answers, chosen to cover the moments that its first one misses."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from grounding_jax.grounding.models.denet.extensions import cover
from grounding_jax.grounding.models.denet.extensions.method import ExtendedMethod, ExtendedOptions
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.intervals import iou
from tests.helpers import recipe, softmax

SLOTS = (np.arange(8)[:, None] / 8 + [0, 0.1]).astype("f4")
answers = jax.jit(cover.answers)


def test_with_zero_weights_the_commonest_other_moments_follow_the_single_output():
    moments = np.repeat(SLOTS, [9, 1, 7, 2, 8, 3, 4, 1], axis=0)
    found = answers(SLOTS[0], SLOTS[[0] * 5], moments, np.zeros(2))
    assert_allclose(found[:, :2], SLOTS[[0, 4, 2, 6, 5]])
    assert_allclose(found[:, 2], np.array([9 + 5, 8, 7, 4, 3]) / 40, rtol=1e-5)


def test_heavily_weighted_centroids_outweigh_common_moments():
    moments = np.repeat(SLOTS, [9, 1, 7, 2, 8, 3, 4, 1], axis=0)
    found = answers(SLOTS[0], SLOTS[[0, 1, 3, 5, 7]], moments, np.array([0, 6.0]))
    assert_allclose(sorted(found[:, :2].tolist()), SLOTS[[0, 1, 3, 5, 7]])


def test_later_rounds_undo_a_greedy_choice():
    """The middle moment hits the most at first, but the two beside it hit everything."""
    spans = np.array([0, 0.08, 0.16, 0.24, 0.32], "f4")[:, None] + np.array([0, 0.4], "f4")
    moments, single = np.repeat(spans, [2, 3, 3, 3, 2], axis=0), np.array([0.9, 1], "f4")
    hits = iou(spans[:, None], moments) >= 0.5
    assert hits.sum(axis=1).argmax() == 2 and not (hits[2] | hits).all(axis=1).any()
    found = answers(single, np.tile(single, (3, 1)), moments, np.zeros(2))
    assert (iou(found[:, None, :2], moments) >= 0.5).any(axis=0).all()


@pytest.mark.parametrize(("count", "clusters"), [(1, 1), (1, 5), (3, 5)])
def test_few_moments_and_empty_outputs_still_give_answers(count, clusters):
    found = answers(np.ones(2), np.ones((clusters, 2)), SLOTS[:count], cover.DEFAULT_BLEND)
    assert found.shape == (clusters, 3) and ((found >= 0) & (found <= 1)).all()


@pytest.mark.parametrize("blend", [(0, 0), (6, 0), (1, 4)])
def test_calibration_finds_the_blend_that_drew_the_moments(blend):
    rng = np.random.default_rng(0)
    moments, outputs = np.sort(rng.random((200, 2))), np.sort(rng.random((1500, 4, 2)))
    overlaps = iou(outputs[:, :, None], moments)
    logits = blend[0] * overlaps[:, 0] + blend[1] * overlaps[:, 1:].max(axis=1)
    truth = np.array([rng.choice(moments, p=softmax(row)) for row in logits])
    found = [{"single": one[0], "centroids": one[1:]} for one in outputs]
    method = ExtendedMethod(ExtendedOptions(cover=True))
    fitted = method.calibrate({"state": {}}, moments, truth, lambda _: found)
    assert_allclose(fitted["state"]["cover"]["trust"], blend, atol=0.4)


def test_many_moments_are_thinned_in_proportion():
    moments = np.random.default_rng(0).permutation(np.repeat(SLOTS[:2], [6000, 2000], axis=0))
    assert np.unique(cover.subsample(moments), axis=0, return_counts=True)[1].tolist() == [768, 256]


def test_only_the_custom_recipe_covers():
    def config(name):
        return flatten(recipe(f"configs/{name}", {"method": "denet"}, "grounding_jax"))

    assert config("custom_grounding.py")["denet.cover"]
    for name in ("charades.py", "activitynet_captions.py", "custom_grounding.py:diverse"):
        assert not config(name)["denet.cover"]
