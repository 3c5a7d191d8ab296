"""Teaching, on the models that releases stored and on plain features."""

import json
import pathlib
import shutil

import numpy as np
import pytest

from owtal_jax import InputError, Localizer, teach
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.localization.decoding import listing
from owtal_jax.localization.decoding.decoder import fused
from owtal_jax.localization.export import export
from owtal_jax.localization.few_shot import teaching
from owtal_jax.localization.few_shot.head import FewShotHead
from owtal_jax.localization.loading import load_saved
from owtal_jax.localization.types import Detections
from tests import helpers

RELEASED = pathlib.Path(__file__).parents[1] / "released"
EXEMPLAR = RELEASED / "exemplar1/exemplar"
MODELS = [
    file.parent / name
    for file in sorted(RELEASED.glob("*1/released.json"))
    for name, run in json.loads(file.read_text()).items()
    if run["task"] == "owtal_jax"
]


def video(model, seed, **actions):
    """A stored video, four times over, with a pattern for each action at its (start_s, end_s)."""
    rows = np.tile(np.load(model.parent / f"features/v{seed}.npy"), (4, 1)).astype("f4")
    size = rows.std()
    for name, (start_s, end_s) in actions.items():
        pattern = np.random.default_rng(len(name)).normal(size=rows.shape[1])
        rows[2 * start_s : 2 * end_s] = 0.3 * rows[2 * start_s : 2 * end_s] + 2.5 * size * pattern
    return rows


def spans(found, label):
    return [(one.start_s, one.end_s) for one in found if one.label == label]


@pytest.fixture(scope="module")
def old():
    return Localizer.load(EXEMPLAR)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[-1]], ids=lambda path: path.name)
def test_a_partly_checked_video_gives_examples_and_no_contrast(model, tmp_path):
    (table := tmp_path / "t.csv").write_text("video,start,end,label,fully_checked\na,10,16,spin,no")
    rows = video(model, 1, spin=(10, 16))
    taught = Localizer.load(model).teach(table, {"a": rows})
    stored = taught._model
    banked = (
        len(stored.trained.calibration["bank"]["rows"])
        if "bank" in stored.trained.calibration
        else 0
    )
    assert len(stored.head.rows) == min(banked, 1200) + 12
    found = spans(taught.predict(video(model, 2, spin=(20, 27))), "spin")
    np.testing.assert_allclose(found, [(20, 27)], atol=1)


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.name)
def test_every_released_model_learns_a_class_and_keeps_its_own(model):
    before = Localizer.load(model)
    taught = before.teach([("a", 10, 16, "spin")], {"a": video(model, 1, spin=(10, 16))})
    assert taught.classes == (*before.classes, "spin") and "spin" not in before.classes
    new = video(model, 2, spin=(20, 27))
    np.testing.assert_allclose(spans(taught.predict(new), "spin"), [(20, 27)], atol=0.6)
    kept = [one for one in taught.predict(new, all=True) if one.label != "spin"]
    assert kept == before.predict(new, all=True)
    assert {one.label for one in taught.predict(new, labels=["spin"])} == {"spin"}


def test_the_command_can_be_repeated_and_leaves_the_old_model_alone(tmp_path):
    model = shutil.copytree(EXEMPLAR / "model", tmp_path / "old")
    stored = {file: file.read_bytes() for file in model.iterdir()}
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/a.npy", video(EXEMPLAR, 1, spin=(10, 16)))
    (tmp_path / "in/unmarked.npy").write_text("never read")
    (tmp_path / "marks.csv").write_text("video,start,end,label\na,10,16,spin\n")
    flags = f"--annotations={tmp_path}/marks.csv", tmp_path / "in", f"--output={tmp_path}/new"
    out, err = helpers.command("owtal_jax.teach", f"--model={model}", *flags)
    assert out.endswith("spin.\n") and "unmarked" in err
    assert stored == {file: file.read_bytes() for file in model.iterdir()}

    shutil.rmtree(tmp_path / "in")
    shown = {"b": video(EXEMPLAR, 3, bow=(5, 8))}
    Localizer.load(tmp_path / "new").teach([("b", 6.5, "bow")], shown, output=tmp_path / "newer")
    found = Localizer.load(tmp_path / "newer").predict(
        video(EXEMPLAR, 2, spin=(3, 9), bow=(22, 28))
    )
    np.testing.assert_allclose(spans(found, "spin"), [(3, 9)], atol=0.6)
    np.testing.assert_allclose(spans(found, "bow"), [(22, 28)], atol=1)
    with pytest.raises(InputError, match="would lose what this model was taught"):
        export(load_saved(tmp_path / "newer"), tmp_path / "export", "stablehlo")


def test_an_example_of_a_known_class_improves_it(old):
    name, new = old.classes[0], video(EXEMPLAR, 2, spin=(20, 27))
    taught = old.teach([("a", 10, 16, name)], {"a": video(EXEMPLAR, 1, spin=(10, 16))})
    assert taught.classes == old.classes
    assert spans(old.predict(new, all=True), name)[0] != pytest.approx((20, 27), abs=0.6)
    assert spans(taught.predict(new), name)[0] == pytest.approx((20, 27), abs=0.6)


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ([], "no segment or point"),
        ([("a", 30, 50, "spin")], "outside the video, which lasts 38 s"),
        ([("a", -1, "spin")], "outside the video"),
        ([("a", 5, 5, "spin")], "does not end after it starts"),
        ([("a", 1, 2, "")], "empty name"),
        ([("a", 1, 2, "unknown")], "stands for no class"),
        ([("a", 1, 2, "spin"), ("a", 3, 4, "Spin")], "repeats"),
        ([("a", 1, 2, "Jump")], "nearly the model's 'jump'"),
        ([("a", "1", 2, "spin")], "is neither"),
        ([("a", float("nan"), "spin")], "is neither"),
        ([("b", 1, 2, "spin")], "The examples are in b"),
        ([("wide", 1, 2, "spin")], "the model expects"),
    ],
)
def test_bad_examples_are_refused_and_nothing_is_written(old, marks, message, tmp_path):
    given = {"a": video(EXEMPLAR, 1), "wide": np.ones((9, 77))}
    with pytest.raises(InputError, match=message):
        old.teach(marks, given, output=tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_tags_and_taken_folders_are_refused(old, tmp_path):
    (tmp_path / "tags.csv").write_text("video,label\na,spin\n")
    with pytest.raises(InputError, match="'spin' with no time"):
        old.teach(tmp_path / "tags.csv", {})
    for folder in (tmp_path, EXEMPLAR, EXEMPLAR / "model/more"):
        with pytest.raises(InputError, match=r"is taken|inside a saved model"):
            old.teach([("a", 1, "spin")], {}, output=folder)


def test_spaces_around_a_label_are_dropped_as_in_a_file(old):
    marks = [("a", 10, 16, " spin"), ("a", 20, "jump ")]
    assert old.teach(marks, {"a": video(EXEMPLAR, 1)}).classes == (*old.classes, "spin")


def test_an_array_needs_a_name(old):
    with pytest.raises(InputError, match="under its video's name"):
        old.teach([("a", 1, 2, "spin")], video(EXEMPLAR, 1))


def test_the_command_says_that_zero_shot_cannot_be_taught(monkeypatch):
    flags = "--model=zero-shot --annotations=marks.csv videos --output=new"
    monkeypatch.setattr("sys.argv", ["teach", *flags.split()])
    with pytest.raises(InputError, match="cannot be taught"):
        teach.main()


def test_the_fit_is_kernel_ridge_regression():
    rng = np.random.default_rng(0)
    rows, label = rng.normal(100, 3, (30, 5)).astype("f4"), rng.integers(-1, 2, 30)
    fitted = FewShotHead.fit(rows, label, np.array([0, 2]), spec := FeatureSpec((5,)), None)
    new, scale = rows[:1].repeat(4, axis=0) + 1, rows.var(axis=0).sum()

    def kernel(some):
        return np.exp(-0.5 * np.square(some[:, None] - rows).sum(axis=2) / scale)

    wanted = kernel(new) @ np.linalg.solve(kernel(rows) + 0.15 * np.eye(30), label == 1)
    (found,) = fitted.probabilities([new], spec)
    np.testing.assert_allclose(found[:, 0], wanted.clip(0, 1), atol=1e-4)


def test_a_taught_segment_replaces_unknown_and_weaker_ones_on_the_short_list():
    def listed(*rows):
        label, start, end, score = np.array(rows, float).T
        return Detections(label.astype(int), np.c_[start, end], score, listed=score > 0)

    own = listed((2, 0, 4, 0.9), (0, 10, 14, 0.2), (0, 20, 24, 0.8), (2, 30, 34, 0.1))
    both = fused(own, listed((1, 0, 4, 0.5), (1, 10, 14, 0.5), (1, 20, 24, 0.5)), 2)
    assert both.listed.tolist() == [False, False, True, True, True, True, True]
    rivals = listed((0, 0, 4, 0.6), (1, 1, 4, 0.2), (2, 0, 4, 0.5), (3, 3, 9, 0.2))
    assert listing.cross_class_nms(rivals, rivals.listed).listed.tolist() == [
        True,
        False,
        True,
        True,
    ]


def test_many_rows_are_thinned_from_the_commonest_labels():
    label = np.repeat([-1, 0, 1], [9000, 3000, 5])
    kept = teaching._capped(np.zeros((len(label), 1)), label).label
    assert 3500 < len(kept) <= 4000 and (kept == 1).sum() == 5
