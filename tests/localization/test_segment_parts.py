"""The parts of cell_segment, against NumPy, scikit-learn and worked examples."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import NearestNeighbors

from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.decoding.curves import whole_snippet_segments
from owtal_jax.localization.models import multiple_instance
from owtal_jax.localization.models.base import Analysis, Shape, TrainingSet
from owtal_jax.localization.models.cell_segment import backbone as snippet
from owtal_jax.localization.models.cell_segment import novelty
from owtal_jax.localization.models.cell_segment.backbone import snippet_loss
from owtal_jax.localization.models.cell_segment.method import CellSegment, presence
from owtal_jax.localization.unknowns import group_alike
from tests.helpers import analysed, batch_of, softmax

RNG = np.random.default_rng(0)


def backbone(**options):
    return snippet.SnippetBackbone(
        multiple_instance.SnippetOptions(**options), Shape(("a", "b"), (3, 3), 9)
    )


def test_the_loss_is_its_equations_whatever_the_padding(exact_products):
    features = RNG.normal(size=(1, 7, 6)).astype("f4")
    tags = {"labels": [[1.0, 0.0]], "ratios": [[4.0, 0.0]], "has_action": [[1.0]]}
    padded = np.pad(features, ((0, 0), (0, 5), (0, 0)), constant_values=50)
    batch = batch_of(padded, [7], **{name: np.array(value) for name, value in tags.items()})
    network = backbone(width=4).network(0)
    variables = jax.eval_shape(network.init, jax.random.key(0), batch, Noise())
    variables = jax.tree.map(lambda x: RNG.normal(size=x.shape).astype("f4") / 2, variables)
    terms = jax.jit(lambda: snippet_loss(network.apply(variables, batch, Noise()), batch))()

    w = variables["state"]["average"]
    hidden = np.maximum(features[0] @ w["hidden"] + w["hidden_bias"], 0)
    near = np.abs(np.arange(7)[:, None] - np.arange(7)) <= 1
    smoothing = np.linalg.matrix_power(near / near.sum(axis=1, keepdims=True), 2)
    beliefs = softmax(np.c_[smoothing @ (hidden @ w["evidence"] + w["evidence_bias"]), np.zeros(7)])
    present = 1 / (1 + np.exp(-smoothing @ (hidden @ w["presence"] + w["presence_bias"])))
    pooled = (beliefs**2).sum(axis=0) / beliefs.sum(axis=0)
    assert {name: float(term.value) for name, term in terms.items()} == pytest.approx(
        {
            "rows": -np.log(4 * beliefs[:, 0] + 1.5 * beliefs[:, 2]).mean(),
            "tags": -np.log(pooled[0]) - np.log(1 - pooled[1]),
            "presence": -np.log((present**2).sum() / present.sum()),
        },
        abs=1e-4,
    )


def test_empty_videos_fill_a_quarter_of_the_batches_and_ratios_average_one():
    labels = np.array([[1, 0]] * 30 + [[1, 1]] * 9 + [[0, 0]], "f4")
    sampler = backbone().sampler(TrainingSet(np.full(40, 9), labels, [None] * 40), 16, 0, 0)
    examples = [example for step in range(300) for example in sampler(step)]
    assert np.mean([example.video == 39 for example in examples]) == pytest.approx(0.25, abs=0.02)
    assert np.mean([example.targets["ratios"] for example in examples], axis=0) == pytest.approx(
        1, abs=0.08
    )


@given(st.integers(1, 5000), st.integers(16, 300))
def test_a_long_video_is_sampled_in_order_from_end_to_end(rows, length):
    picked = multiple_instance.chunks(rows, length, RNG)
    assert len(picked) == (rows if rows <= length else length // 16 * 16)
    assert picked[0] >= 0 and picked[-1] < rows and (np.diff(picked) > 0).all()
    assert np.diff([0, *picked, rows]).max() <= 2 * rows / (length // 16) + 1


@pytest.mark.parametrize(
    ("curve", "best"),
    [
        ([0] * 10 + [0.9] * 8 + [0] * 10, [10, 18]),
        ([0.3] * 10 + [0.9] * 8 + [0.3] * 10, [10, 18]),
        ([0.9] * 12, [0, 12]),
        (0.9 + 0.01 * RNG.normal(size=30), [0, 30]),
        ([0.9], [0, 1]),
    ],
)
def test_the_best_run_of_a_curve_is_within_a_row(curve, best):
    found = whole_snippet_segments(np.array(curve, float), 0).ranked()
    assert found.bounds[0] == pytest.approx(best, abs=1)


def test_no_belief_gives_no_run():
    assert not len(whole_snippet_segments(np.zeros(9), 0))


def test_the_bank_is_bounded_and_finds_neighbours_in_other_videos(monkeypatch):
    monkeypatch.setattr(novelty, "MAX_SEGMENTS", 50)
    label, owner = np.arange(600) % 2, np.arange(600) // 6
    segments = RNG.normal(size=(600, 4)) * [1, 10, 3, 1] + 100 * label[:, None]
    fitted = novelty.Bank.fit(segments, label, owner)
    assert fitted.points.shape == (50, 4)
    within = np.cov((segments[label == 0] @ fitted.whitening).T)
    assert np.linalg.eigvalsh(within) == pytest.approx(0.8, abs=0.3)  # From a ratio of 100.

    others = NearestNeighbors(n_neighbors=3).fit(fitted.points[fitted.owner != 0])
    wanted = others.kneighbors(fitted.embed(segments))[0].clip(0.01).mean(axis=1)
    np.testing.assert_allclose(fitted.distances(segments, np.zeros(600))[0], wanted, atol=1e-4)


@pytest.mark.parametrize("count", [2, 5, 50])
def test_one_in_twenty_new_videos_exceeds_the_novelty_threshold(count):
    draws = np.random.default_rng(count).normal(3, 2, size=(4000, count + 1))
    exceeded = [new > novelty.novelty_threshold(np.array(known)) for new, *known in draws]
    assert np.mean(exceeded) == pytest.approx(0.05, abs=0.01)


def analysis(attention):
    """A video whose rows 5-10 are of the first class, if its presence lets them count."""
    activations = np.tile([-6.0, -6.0, 0.0], (20, 1))
    activations[5:11, 0] = 6
    views = {view: RNG.normal(size=(20, 4)) for view in ("hidden", "input")}
    return Analysis(20, np.full(20, attention), activations, np.zeros(3), views)


def test_held_out_videos_in_which_nothing_is_found_leave_a_usable_model():
    method, tags = CellSegment(None, backbone()), np.array([[1, 0], [1, 0], [0, 0]])
    trained = [analysis(0.9), analysis(0.9), analysis(1e-4)]
    calibration = method.calibrate(analysed(trained, tags), analysed([analysis(1e-4)], tags[:1]))
    found = method.decode(trained[0], calibration).detections
    assert np.isfinite(found.novelty).all() and np.isfinite(found.score).all()
    assert found[found.listed].bounds.ravel() == pytest.approx([5, 11], abs=1)


@pytest.mark.parametrize(("count", "warns"), [(1, True), (3, True), (4, False)])
def test_a_threshold_from_few_videos_comes_with_a_warning(count, warns, caplog):
    videos, tags = [analysis(0.9) for _ in range(2 + count)], np.tile([1, 0], (2 + count, 1))
    CellSegment(None, backbone()).calibrate(
        analysed(videos[:2], tags[:2]), analysed(videos[2:], tags[2:])
    )
    assert (f"too few videos ({count})" in caplog.text) == warns


def test_a_model_that_finds_nothing_at_all_is_refused():
    method, tags = CellSegment(None, backbone()), np.array([[1, 0], [0, 0]])
    with pytest.raises(InputError, match="finds nothing in its own training videos"):
        method.calibrate(analysed([analysis(1e-4), analysis(1e-4)], tags), analysed([], tags[:0]))


def test_a_longer_video_does_not_dilute_presence():
    short, long = (np.pad(np.full(8, 0.95), rows, constant_values=0.02) for rows in (100, 10_000))
    assert presence(long) == pytest.approx(presence(short))
    assert presence(long) > 1


def test_groups_span_videos_and_lead_with_the_most_typical():
    angles = np.radians([0, 20, 10, 120, 125, 240, 245])
    members = [(video, at, at + 1, 1.0) for at, video in enumerate("abcabdd")]
    groups = group_alike(members, np.c_[np.cos(angles), np.sin(angles)])
    assert [{start for _, start, *_ in group} for group in groups] == [{0, 1, 2}, {3, 4}]
    assert groups[0][0][1] == 2
