"""The parts of `exemplar`, against worked examples and plain versions of their rules."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression

from owtal_jax.core.annotations.groups import guess_groups
from owtal_jax.localization.decoding import curves, listing
from owtal_jax.localization.decoding.sequence import SequenceModel
from owtal_jax.localization.models.base import Analysed, Analysis, Shape, Timing, TrainingSet
from owtal_jax.localization.models.exemplar import (
    bank,
    calibration,
    familiarity,
    folds,
    novelty,
    out_of_fold,
    pseudo_labels,
    scales,
)
from owtal_jax.localization.models.exemplar.ridge import RidgeClassifier, blend
from owtal_jax.localization.models.multiple_instance import SnippetOptions
from owtal_jax.localization.types import ANY_CLASS, Detections, Times


def test_crossings_lie_between_the_rows_centres():
    curve = np.array([0, 0.25, 1, 1, 0, 0.75])
    wanted = [[1.5 + 1 / 3, 4.0], [4.5 + 2 / 3, 6.0]]
    np.testing.assert_allclose(curves.crossings(curve, np.array([0.5])), wanted)


def test_a_level_curve_is_one_segment_and_a_rise_above_a_scene_is_found():
    level = curves.of_classes(np.full((8, 1), 0.7), 0.0, 0)
    assert (level.bounds.tolist(), level.score.tolist()) == ([[0, 8]], [0.7])
    best = curves.of_classes(np.repeat([[0.4], [0.9], [0.4]], 6, 0), 0.0, 0).ranked().bounds[0]
    np.testing.assert_allclose(best, [6, 12], atol=0.45)


def test_a_row_gets_the_share_of_it_that_a_segment_covers():
    times = Times(np.array([[0.5, 2.25]]), np.array([1]), ignored=np.array([[3.0, 4.0]]))
    marks = pseudo_labels.given(np.array([0, 1, 1]), times, 4)
    assert marks.dense(slice(None), 3).T.tolist() == [[0] * 4, [0.5, 1, 0.25, 0], [0] * 4]
    assert marks.weights.tolist() == [1, 1, 1, 0]


def test_a_rejection_says_what_is_absent_but_yields_to_a_mark():
    times = Times(
        np.array([[0.0, 2.0]]),
        np.array([0]),
        rejected=np.array([[1.0, 4.0], [9.0, 11.0]]),
        rejected_labels=np.array([1, ANY_CLASS]),
    )
    training = TrainingSet(np.array([12]), np.array([[1.0, 0]]), [None], [times], partial=[0])
    (marks,) = pseudo_labels.of_all(training)
    assert np.flatnonzero(marks.absent[:, 0]).tolist() == [9, 10]
    assert np.flatnonzero(marks.absent[:, 1]).tolist() == [2, 3, 9, 10]
    assert marks.shares[:2, 0].tolist() == marks.weights[9:11].tolist() == [1, 1]


def test_a_tag_marks_every_believed_stretch_and_a_point_only_its_own():
    logits = np.broadcast_to(np.repeat([-9.0, 9, -9, 9, -9], 6)[:, None, None], (30, 4, 1))
    point = Times(points=np.array([19.5]), point_labels=np.array([0]))
    for times, wanted in ((Times(), [0, 1, 0, 1, 0]), (point, [0, 0, 0, 1, 0])):
        marks = pseudo_labels.completed(np.ones(1), times, logits, fold=0)
        assert (marks.shares[:, 0] > 0.5).tolist() == np.repeat(wanted, 6).tolist()


def test_a_group_has_one_fold_and_every_member_still_sees_every_class():
    rng = np.random.default_rng(0)
    for _ in range(50):
        labels, groups = rng.random((30, 6)) < 0.15, rng.integers(9, size=30)
        groups = np.unique(groups, return_inverse=True)[1]
        fold = folds.assign(TrainingSet(np.ones(30), labels, (), (), groups.tolist()))
        assert len({*zip(groups, fold, strict=True)}) == len({*groups})
        for member in range(4):
            assert (labels[fold != member].any(axis=0) == labels.any(axis=0)).all()


def test_distances_are_those_to_the_ten_nearest_rows_of_other_groups_and_classes():
    rng = np.random.default_rng(0)
    rows, label, group = rng.normal(size=(300, 7)), rng.integers(3, size=300), np.arange(300) % 5
    index = bank.Index.of(rows, label, group, np.arange(300), (4, 3), classes=2)
    queries = rng.normal(size=(270, 7))
    found = index.distances(queries, group=1, without=0)
    for kind, kept in ((0, label != 0), (2, label == 2)):
        for stream, channels in enumerate((slice(4), slice(4, 7))):
            pair = queries[:, channels], rows[kept & (group != 1), channels]
            views = cdist(*pair) / pair[0].shape[1] ** 0.5, np.sqrt(2 * cdist(*pair, "cosine"))
            for view, apart in enumerate(views):
                wanted = np.log(np.sort(apart)[:, :10].mean(axis=1))
                np.testing.assert_allclose(found[:, kind, 2 * stream + view], wanted, atol=0.01)


def test_likeness_is_the_cosine_to_the_mean_directions_of_other_groups_and_classes():
    rng = np.random.default_rng(0)
    rows, label, group = rng.random((300, 7)), rng.integers(4, size=300), np.arange(300) % 5
    index = bank.Index.of(rows, label, group, np.arange(300), (4, 3), classes=3)
    found = index.likeness(queries := rng.random((20, 7)), group=1, without=0)
    own = rows[:, 4:] / np.linalg.norm(rows[:, 4:], axis=1, keepdims=True)
    means = [own[(label == one) & (group != 1)].mean(axis=0) for one in (1, 2, 3)]
    cosines = 1 - cdist(queries[:, 4:], means, "cosine")
    wanted = np.c_[cosines[:, :2].max(axis=1), cosines[:, :2].mean(axis=1), cosines[:, 2]]
    np.testing.assert_allclose(found[:, :, 1], wanted, atol=1e-3)


def test_the_banks_classifier_is_kernel_ridge_regression():
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(2, 80, 7)).astype("f4") * np.repeat([1, 30], [4, 3])
    shares, among = (rows[:, [0, 4]] > 0).astype("f4"), np.arange(80) < 60
    classifier = RidgeClassifier.fit(bank.Bank(rows, *[None] * 3), shares, among, (4, 3))
    spread = np.repeat([rows[:, :4].var(axis=0).sum(), rows[:, 4:].var(axis=0).sum()], [4, 3])
    plain = KernelRidge(alpha=0.15, kernel="rbf", gamma=0.25)
    plain.fit(rows[among] / spread**0.5, shares[among])
    wanted = np.clip(plain.predict(queries / spread**0.5), 0, 1)
    np.testing.assert_allclose(classifier.probabilities(queries), wanted, atol=1e-4)


def test_a_stream_that_never_varied_does_not_silence_the_classifier():
    rows = np.c_[np.linspace(-1, 1, 40), np.ones(40)].astype("f4")
    classifier = RidgeClassifier.fit(
        bank.Bank(rows, *[None] * 3), 1.0 * (rows[:, :1] > 0), np.ones(40, bool), (1, 1)
    )
    assert classifier.probabilities(np.array([[0.8, 1.01]])) > 0.9


def test_the_bank_settles_a_split_vote_and_leaves_two_actions_at_once_alone():
    network, ridge = np.array([[0.5, 0.5, 0], [0.8, 0, 0.9]]), np.array([[1.0, 0, 0], [0, 0, 0]])
    np.testing.assert_allclose(blend(network, ridge, 0.4), [[0.7, 0.3, 0], [0.8, 0, 0.9]])


def out_of_fold_predictions(rows):
    """Eight videos of one action in rows 8-15, which no member finds."""
    times = [Times(np.array([[8.0, 16]]), np.array([0]))] * 8
    logits = np.full((24, 4, 1), -9.0)
    training = TrainingSet(np.full(8, 24), np.ones((8, 1)), [logits] * 8, times, list(range(8)))
    heads = [{"members": logits, "input": own} for own in rows]
    analyses = [Analysis(24, np.zeros(24), np.zeros((24, 2)), np.zeros(2), head) for head in heads]
    return out_of_fold.predict(Analysed(training, analyses), Shape(("jump",), (8,), 24))


def test_an_out_of_fold_video_is_not_scored_from_its_own_rows():
    rows = np.zeros((8, 24, 8), "f4")
    rows[:, 8:16] = np.eye(8)[:, None]  # The action looks different in each video.
    videos, _, classifier = out_of_fold_predictions(rows)
    assert max(video.ridge.max() for video in videos) < 0.1
    assert classifier.probabilities(rows[0])[9:15].min() > 0.9
    rows[:, 8:16] = 1
    assert min(video.ridge[9:15].min() for video in out_of_fold_predictions(rows)[0]) > 0.9


def test_the_bank_has_weight_only_if_it_helps_and_only_segments_turn_smoothing_off():
    rows = np.zeros((8, 24, 8), "f4")
    rows[:, 8:16] = 1
    videos, *_ = out_of_fold_predictions(rows)
    assert calibration.blend_weight(videos) > 0
    videos = [video.blended(1) for video in videos]  # Now the network is right too.
    assert calibration.blend_weight(videos) == 0
    assert calibration.for_bounds(videos, has_segments=True)["smoothing"] == 0
    assert calibration.for_bounds(videos, has_segments=False)["smoothing"] > 1


def test_novelty_is_a_weighted_logistic_regression():
    rng = np.random.default_rng(0)
    known, label = rng.normal(size=(90, 3, 2)), np.repeat([0, 1, 2], [10, 30, 50])
    unknown = known + rng.normal(1, 1, known.shape)
    inputs = np.concatenate([known, unknown[:40]]).reshape(130, 6)
    inputs = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-3)
    weights = np.repeat([1 / 20, 1 / 60, 1 / 50, 1 / 20, 1 / 60], [10, 30, 50, 10, 30])
    plain = LogisticRegression(C=10, tol=1e-8).fit(inputs, np.arange(130) >= 90, weights)
    ours = novelty.logits(known, novelty.fit(known, unknown, label, background=2))
    np.testing.assert_allclose(ours, plain.decision_function(inputs[:90]), atol=0.01)


def test_a_segment_is_explained_by_known_ones_that_cover_half_of_it():
    bounds = np.array([[0.0, 4], [1, 10], [8, 12], [20, 21]])
    known = np.array([[1.0, 3], [2, 4], [9, 9.5]])
    assert listing.is_mostly_outside(bounds, known).tolist() == [False, True, True, True]
    assert listing.is_mostly_outside(bounds, known[:0]).all()


@pytest.mark.parametrize(
    ("pattern", "groups"),
    [("p{person}_{n}", 5), ("VID_{person}-{n}", 5), ("clip_{n}", 0), ("{label}/{n}", 0)],
)
def test_names_give_groups_unless_they_name_the_class(pattern, groups):
    labels = {pattern.format(person=n % 5, label=n % 4, n=n): [str(n % 4)] for n in range(40)}
    assert len(set(guess_groups(labels).values())) == groups


@pytest.mark.parametrize(
    ("timing", "wanted"),
    [
        (Timing(0.5, (6.0, 12.0), is_complete=True), (0, 1, 4, True)),
        (Timing(1 / 15, (30.0, 450.0), is_complete=True, overlaps=True), (0, 5, 6, False)),
        (Timing(0.25, (240.0,)), (750, 1, 6, False)),
        (Timing(1 / 15), (750, 3, 4, False)),
    ],
)
def test_the_labels_set_the_networks_scales_unless_the_user_does(timing, wanted):
    unset = SnippetOptions(teacher_steps=None, pool=None, depth=None, exclusive=None)
    fitted = scales.fitted(unset, timing)
    assert (fitted.teacher_steps, fitted.pool, fitted.depth, fitted.exclusive) == wanted
    assert scales.fitted(SnippetOptions(), timing) == SnippetOptions()


def test_strange_footage_needs_stronger_evidence():
    probabilities, beyond = np.array([[0.6, 0.9, 1.0]]), np.zeros((1, 4))
    np.testing.assert_allclose(familiarity.discounted(probabilities, beyond), probabilities)
    assert (familiarity.discounted(probabilities, beyond + 1.5) > 0.5).tolist() == [[0, 1, 1]]
    assert familiarity.discounted(probabilities, beyond + 9).max() < 0.01
    bold = [familiarity.discounted(probabilities, beyond + n, caution=0.1)[0, 0] for n in (0, 1)]
    np.testing.assert_allclose(bold, [0.6, 0.081], atol=1e-3)


def test_a_class_of_varied_scenes_does_not_let_foreign_footage_pass():
    label, rng = np.arange(3000) % 3, np.random.default_rng(0)
    measured = rng.normal(0, 0.2, (3000, 2))
    measured[label == 0, 0] *= 10
    beyond = familiarity.excess(np.tile([1.5, 0], (61, 1)), familiarity.fit(measured, label, 2))
    assert beyond.min() > 3


def test_an_action_far_shorter_than_usual_is_listed_if_it_is_sure():
    marked = Detections(np.array([0]), np.array([[30.0, 60]]), np.ones(1))
    sure = np.repeat([[0.0], [1], [0]], 30, axis=0)
    videos = [out_of_fold.Video(sure, sure, np.ones(90), np.zeros(90), marked, 0)] * 20
    model = SequenceModel(**calibration.for_sequence(videos)["sequence"])
    assert model.decode([np.delete(sure, range(37, 60), axis=0)])[0].bounds.round().tolist() == [
        [30, 37]
    ]


def test_training_says_when_it_saw_little_background(caplog):
    out_of_fold_predictions(np.zeros((8, 24, 8), "f4"))
    assert "only 128 of 192 snippets show no action" in caplog.text
