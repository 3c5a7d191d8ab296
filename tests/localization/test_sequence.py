"""Viterbi decoding, against a search of every segmentation and against worked examples."""

import itertools

import numpy as np
import pytest

from owtal_jax.localization.decoding.decoder import Decoder, with_listed
from owtal_jax.localization.decoding.sequence import SequenceModel, viterbi
from owtal_jax.localization.types import Detections


def marked(*rows):
    label, start, end = np.array(rows, float).T
    return Detections(label.astype(int), np.c_[start, end], np.ones(len(rows)))


def decoded(model, probabilities):
    (found,) = model.decode([np.array(probabilities, float)])
    return sorted((int(c), *map(round, b)) for c, b in zip(found.label, found.bounds, strict=True))


IN_TURN = SequenceModel.fit([marked((0, 10, 30), (1, 30, 50), (2, 60, 80))] * 20, [90] * 20, 3)


@pytest.mark.parametrize("rows", [1, 2, 6])
def test_viterbi_finds_the_best_of_all_segmentations(rows):
    rng = np.random.default_rng(0)
    for _ in range(20):
        evidence, opening = rng.normal(size=(rows, 3)), rng.normal(size=3)
        transitions, durations, cut_off = rng.normal(size=(3, 3, 3))
        np.fill_diagonal(transitions, -np.inf)
        totals = {}
        for by_row in itertools.product(range(3), repeat=rows):
            runs = [(state, len(list(run))) for state, run in itertools.groupby(by_row)]
            total = opening[by_row[0]] + evidence[range(rows), by_row].sum()
            total += sum(transitions[a, b] for (a, _), (b, _) in itertools.pairwise(runs))
            for index, (state, length) in enumerate(runs):
                lengths = cut_off if index in (0, len(runs) - 1) else durations
                total += lengths[min(length, 3) - 1, state]
            totals[by_row] = total
        batch = rng.normal(size=(9, 2, 3))  # Beside a longer video, and padded with anything.
        batch[:rows, 1] = evidence
        _, (states, edges) = viterbi(batch, [9, rows], opening, transitions, durations, cut_off)
        assert tuple(states.repeat(np.diff(edges))) == max(totals, key=totals.get)


def test_the_labels_give_the_order_and_the_lengths():
    assert (IN_TURN.transitions / 20).tolist() == [[0, 1, 0, 0], *[[0, 0, 0, 1]] * 2, [1, 0, 1, 0]]
    np.testing.assert_allclose(np.exp(IN_TURN.lengths[[0, 1, 3], 0]), [20, 20, 10], rtol=0.03)
    assert not IN_TURN.overlapping.any()


def test_a_flicker_does_not_split_an_action_and_the_order_settles_a_tie():
    probabilities = np.zeros((60, 3))
    probabilities[10:30, 0], probabilities[30:50, 1:] = 0.9, (0.44, 0.46)
    probabilities[19:21] = 0.2, 0, 0.7
    assert decoded(IN_TURN, probabilities) == [(0, 10, 30), (1, 30, 50)]


def test_classes_that_overlap_in_the_labels_are_decoded_apart():
    together = SequenceModel.fit([marked((0, 10, 30), (1, 20, 40))] * 20, [60] * 20, classes=2)
    probabilities = np.zeros((60, 2))
    probabilities[10:30, 0] = probabilities[20:40, 1] = 0.7
    assert decoded(together, probabilities) == [(0, 10, 30), (1, 20, 40)]


def test_an_action_or_a_silence_of_any_length_is_one_stretch():
    probabilities = np.zeros((3000, 3))
    assert decoded(IN_TURN, probabilities) == []
    probabilities[1000:2000, 1] = 0.9
    assert decoded(IN_TURN, probabilities) == [(1, 1000, 2000)]


def test_a_path_takes_the_places_of_the_ranked_segments_that_it_agrees_with():
    bounds = np.array([[0.0, 10], [1, 10], [0, 10]])
    ranking = Detections(np.array([0, 0, 1]), bounds, np.array([0.9, 0.1, 0.3]))
    found = with_listed(ranking, marked((0, 0, 9), (1, 20, 30)))
    assert found.bounds[found.listed].tolist() == [[0, 9], [20, 30]]
    assert found.score.tolist() == [0.9, 0.5, 0.1, 0.3]
    rough = with_listed(ranking, marked((0, 0, 9), (1, 0, 8), (1, 9, 12)), rough=(0, 1))
    assert rough.bounds[rough.listed].tolist() == [[0, 10], [0, 8], [9, 12]]


def test_a_video_is_decoded_in_company_as_it_is_alone():
    rng = np.random.default_rng(0)
    videos = [rng.dirichlet([0.2] * 4, rows).repeat(3, 0)[:, :3] for rows in (1, 30, 9, 31, 200)]
    videos += [np.zeros((40, 3)), np.ones((1, 3))]
    for decode in (IN_TURN.decode, Decoder(0.2, smoothing=0.7).each):
        together = decode(videos)
        assert sum(map(len, together)) > 20
        for video, found in zip(videos, together, strict=True):
            (alone,) = decode([video])
            assert found.label.tolist() == alone.label.tolist()
            np.testing.assert_allclose(found.bounds, alone.bounds, atol=1e-9)
            np.testing.assert_allclose(found.score, alone.score, atol=1e-9)
