"""cell_segment through the custom recipe, on generated videos whose truth is known."""

import json

import numpy as np
import pytest

from owtal_jax import InputError, Localizer, train_and_evaluate
from owtal_jax.core.features.synthetic import STRIDE_S, World
from owtal_jax.core.intervals import iou
from tests.helpers import recipe

WORLD = World("abcxy")


def train(folder, videos, **changes):
    database = {}
    (folder / "features").mkdir()
    for index, (subset, actions) in enumerate(videos):
        np.save(folder / f"features/v{index}", WORLD.video(actions)[0] if actions else quiet())
        database[f"v{index}"] = {"subset": subset, "labels": sorted(set(actions))}
    (folder / "tags.json").write_text(json.dumps({"database": database}))
    paths = {"data.features": folder / "features", "data.annotations": folder / "tags.json"}
    settings = {"method": "cell_segment", "data.stride_s": STRIDE_S, "train.steps": 300}
    settings |= paths | changes
    return train_and_evaluate(recipe("custom", settings), folder / "run")


def quiet():
    return np.concatenate([WORLD.video("")[0] for _ in range(3)])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("segment")
    videos = [("train", actions) for actions in ["a", "b", "c", "ab", "bc", ""] * 20]
    metrics = train(folder, videos + [("test", actions) for actions in ["ax", "y", "bc", ""] * 4])
    assert metrics["video_AP"]
    return folder / "run"


@pytest.fixture(scope="module")
def localizer(run):
    return Localizer.load(run)


def assert_finds(found, truth):
    found = sorted(found, key=lambda one: one.start_s)
    assert [one.label for one in found] == [label for label, *_ in truth]
    for one, (_, *bounds) in zip(found, truth, strict=True):
        assert iou([one.start_s, one.end_s], bounds) >= 0.6


def test_known_and_unknown_actions_of_one_video_get_their_own_bounds(localizer):
    rows, segments = WORLD.video("axb")
    truth = [(s.label.replace("x", "unknown"), s.start_s, s.end_s) for s in segments]
    assert_finds(localizer.predict(rows), truth)


def test_an_unknown_action_is_listed_once(localizer):
    for _ in range(20):
        found = [one for one in localizer.predict(WORLD.video("xy")[0]) if one.label == "unknown"]
        edges = np.ravel(sorted((one.start_s, one.end_s) for one in found))
        assert len(found) >= 2 and (np.diff(edges) >= 0).all()


def test_touching_actions_stay_apart(localizer):
    """A brief one can still look novel. Measured to their very ends, half of the pairs do."""
    world, listed_as_known = World("abcxy"), []
    for _ in range(60):
        rows, (first, second) = world.video("ac")
        gap = slice(round(first.end_s / STRIDE_S), round(second.start_s / STRIDE_S))
        rows, end_s = np.delete(rows, gap, axis=0), first.end_s + second.end_s - second.start_s
        truth = [("a", first.start_s, first.end_s), ("c", first.end_s, end_s)]
        ranking = localizer.predict(rows, all=True)
        assert_finds([next(one for one in ranking if one.label == name) for name in "ac"], truth)
        listed_as_known.append(sorted(one.label for one in localizer.predict(rows)) == ["a", "c"])
    assert np.mean(listed_as_known) >= 0.65


def test_a_video_with_no_action_gets_nothing(localizer):
    assert [localizer.predict(quiet()) for _ in range(5)] == [[]] * 5


def test_given_tags_are_all_that_is_localized(localizer):
    rows, (_, second) = WORLD.video("ab")
    assert_finds(localizer.predict(rows, labels=["b"]), [("b", second.start_s, second.end_s)])
    assert localizer.predict(rows, labels=[]) == []


def test_the_report_groups_the_two_unknown_classes(run):
    cards = (run / "report.html").read_text().split("<b>Group ")[1:]
    assert len(cards) == 2
    assert all("4 segments in 4 videos" in card for card in cards)


def test_one_row_and_a_constant_video_work(localizer):
    for rows in (quiet()[:1], np.zeros((40, 64))):
        assert all(np.isfinite(one.score) for one in localizer.predict(rows, all=True))


def test_two_videos_are_enough_to_train(tmp_path):
    train(tmp_path, [("train", "a"), ("train", "b"), ("test", "a")], **{"train.steps": 3})
    assert Localizer.load(tmp_path / "run").classes == ("a", "b")


def test_another_backbone_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs the backbone snippet"):
        train(tmp_path, [("train", "a"), ("test", "a")], backbone="co2net")
