"""The grounding demo through the commands, as a user runs them."""

import json
import shutil

import numpy as np
import pytest

from grounding_jax import Grounder, InputError
from grounding_jax.grounding.config import Settings
from grounding_jax.grounding.data import load_dataset
from grounding_jax.grounding.task import train_and_evaluate
from owtal_jax.core.intervals import iou
from tests.helpers import as_flags, command, kill_when, recipe

QUICK = {"train.checkpoint_every": 50}
VIDEO = "data/features/test_000.npy"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    out, _ = command(
        "grounding_jax.train", "--config=demo_grounding", f"--workdir={folder}", *as_flags(QUICK)
    )
    assert "floor" in out
    return folder


@pytest.fixture(scope="module")
def grounder(run, tmp_path_factory):
    return Grounder.load(shutil.copytree(run / "model", tmp_path_factory.mktemp("moved") / "m"))


def test_the_model_beats_constant_intervals(run):
    model, floor = (json.loads((run / name).read_text()) for name in ("metrics.json", "floor.json"))
    assert model["R@1"]["0.5"] > floor["R@1"]["0.5"] + 40


def test_evaluate_gives_the_runs_metrics(run):
    flags = [f"--predictions={run}/predictions.jsonl", f"--annotations={run}/data/queries.jsonl"]
    out, _ = command("grounding_jax.evaluate", *flags, "--json")
    assert json.loads(out) == json.loads((run / "metrics.json").read_text())


def test_an_answer_is_the_same_alone_in_a_batch_and_in_the_run(run, grounder):
    lines = [json.loads(line) for line in (run / "predictions.jsonl").read_text().splitlines()[:3]]
    together = grounder.predict(run / VIDEO, [line["query"] for line in lines])
    for line, moments in zip(lines, together, strict=True):
        assert grounder.predict(run / VIDEO, line["query"]) == moments
        assert [[m.start_s, m.end_s, m.score] for m in moments] == line["pred_relevant_windows"]


@pytest.mark.parametrize(
    "query", ["very slowly", "jump " * 10_000, "一个人在跳", "zyzzyva's crème brûlée"], ids=range(4)
)
@pytest.mark.parametrize("rows", [1, 5000])
def test_odd_queries_and_lengths_get_answers_inside_the_video(run, grounder, query, rows):
    moments = grounder.predict(np.resize(np.load(run / VIDEO), (rows, 64)), query)
    assert 1 <= len(moments) <= 5
    assert all(0 <= m.start_s < m.end_s <= rows / 2 and 0 <= m.score <= 1 for m in moments)


def test_a_moment_of_seconds_is_found_in_an_hour(run, grounder):
    lines = [json.loads(line) for line in (run / "data/queries.jsonl").read_text().splitlines()]
    asked, clip = [line for line in lines if line["vid"] == "test_000"], np.load(run / VIDEO)
    # Every generated video opens with five rows of background.
    openings = np.vstack([np.load(path)[:5] for path in sorted(run.glob("data/features/*"))])
    hour = np.resize(openings, (7200, 64))
    hour[5000:][: len(clip)] = clip
    answers = grounder.predict(hour, [line["query"] for line in asked])
    for line, (first, *others) in zip(asked, answers, strict=True):
        wanted = 2500 + np.array(line["relevant_windows"][0])
        np.testing.assert_allclose([first.start_s, first.end_s], wanted, atol=0.5)
        assert first.score > 0.5 and len(others) == 4


@pytest.mark.slow
def test_denet_gives_five_moments_and_its_centroids(tmp_path):
    changes = {"method": "denet", "denet.samples": 20}
    scores = train_and_evaluate(recipe("demo_grounding", changes, "grounding_jax"), tmp_path)
    assert scores["R@1"]["0.5"] > scores["floor"]["R@1"]["0.5"] + 40 and "R@5_centroids" in scores
    grounder, clip = Grounder.load(tmp_path), np.load(tmp_path / VIDEO)
    for rows in (1, 5000):
        moments = grounder.predict(np.resize(clip, (rows, 64)), "very slowly")
        assert len(moments) == 5 and all(0 <= m.start_s < m.end_s <= rows / 2 for m in moments)


def train_on_ambiguous_queries(tmp_path, meant, settings):
    """Each sentence means one of two far-apart moments, and nothing in the video says which."""
    rng, sentences = np.random.default_rng(0), list(meant)
    (tmp_path / "features").mkdir()
    for subset, count in (("train", 200), ("test", 40)):
        lines = []
        for index in range(count):
            np.save(tmp_path / f"features/{subset}{index}.npy", np.ones((32, 4), "f4"))
            sentence = sentences[index % len(sentences)]
            start, end = rng.choice(meant[sentence])
            lines.append(f"{subset}{index} {start} {end}##{sentence}")
        (tmp_path / f"{subset}.txt").write_text("\n".join(lines))
    changes = {
        "data.features": tmp_path / "features",
        "data.annotations": tmp_path / "train.txt",
        "data.test_annotations": tmp_path / "test.txt",
        "data.stride_s": 1.0,
        "language.max_words": 2,
        "denet.width": 24,
        "denet.blocks": 1,
        "denet.crop": 0,
        "denet.word_dropout": 0,
        "denet.multi_stride": 2,
        "denet.train_samples": 4,
    }
    config = recipe("configs/custom_grounding.py:diverse", changes | settings, "grounding_jax")
    scores = train_and_evaluate(config, tmp_path / "run")
    lines = list(map(json.loads, (tmp_path / "run/predictions.jsonl").read_text().splitlines()))
    for line in lines:
        answers = np.array(line["pred_relevant_windows"])[:, None, :2]
        assert (iou(answers, meant[line["query"]]).max(axis=0) >= 0.5).all()
    assert scores["R@1"]["0.5"] < 70  # One answer cannot serve both meanings.
    return scores, lines


@pytest.mark.slow
def test_denets_five_answers_cover_an_ambiguous_query(tmp_path):
    meant = {
        f"someone {verb}": np.add.outer([8 * index, 8 * index + 16], [0, 8])
        for index, verb in enumerate(("jumps", "runs"))
    }
    train_on_ambiguous_queries(tmp_path, meant, {"train.steps": 400, "selection.held_out": 0})


@pytest.mark.slow
def test_denet_cover_follows_the_sentence_and_is_saved(tmp_path):
    """No interval hits two of the six moments, so five answers that ignore the sentence fail."""
    meant = {
        f"someone {verb}": np.add.outer([5.4 * index, 5.4 * index + 16.2], [0, 4.9])
        for index, verb in enumerate(("jumps", "runs", "sits"))
    }
    settings = {
        "train.steps": 600,
        "selection.every": 600,
        "denet.dropout": 0,
        "denet.feature_dropout": 0,
        "denet.samples": 50,
        "denet.judge_all": False,
        "denet.cover": True,
    }
    scores, (line, *_) = train_on_ambiguous_queries(tmp_path, meant, settings)
    assert scores["floor"]["R@5"]["0.5"] < 95
    saved = Grounder.load(tmp_path / "run").predict(np.ones((32, 4), "f4"), line["query"])
    assert [[m.start_s, m.end_s, m.score] for m in saved] == line["pred_relevant_windows"]


@pytest.mark.parametrize("query", ["", " ?! "])
def test_a_query_needs_a_word(run, grounder, query):
    with pytest.raises(InputError, match="no words"):
        grounder.predict(run / VIDEO, query)


def test_predict_writes_a_line_for_each_query(run, tmp_path):
    flags = [f"--model={run}", "--query=someone jumps", "--query=a kick", run / VIDEO]
    command("grounding_jax.predict", *flags, f"--output={tmp_path}/a.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert [(line["vid"], line["query"]) for line in lines] == [
        ("test_000", "someone jumps"),
        ("test_000", "a kick"),
    ]
    _, err = command("owtal_jax.predict", f"--model={run}", run / VIDEO, status=2)
    assert "grounding_jax.predict" in err


@pytest.mark.slow
def test_a_killed_run_resumes_exactly(run, tmp_path):
    flags = ["--config=demo_grounding", f"--workdir={tmp_path}", *as_flags(QUICK)]
    kill_when(tmp_path / "checkpoints/150", "grounding_jax.train", *flags)
    _, err = command("grounding_jax.train", *flags)
    assert "Resuming" in err
    for name in ("model/model.json", "predictions.jsonl"):
        assert (tmp_path / name).read_text() == (run / name).read_text()


def test_defects_are_counted_and_noise_moves_only_training_moments(run, tmp_path, caplog):
    lines = [
        "train_000 5 2##reversed",
        "train_001 2 999##too long",
        "train_002 4 8##fine",
        "train_003 1 2##?",
    ]
    (tmp_path / "train.txt").write_text("\n".join(lines))
    (tmp_path / "test.txt").write_text("test_000 4 8##fine")
    overrides = {
        "data.features": run / "data/features",
        "data.annotations": tmp_path / "train.txt",
        "data.test_annotations": tmp_path / "test.txt",
        "data.stride_s": 0.5,
        "data.boundary_noise": 0.5,
        "data.skip_unusable": True,
    }
    dataset = load_dataset(
        Settings.of(recipe("custom_grounding", overrides, "grounding_jax")), False
    )
    for words in (
        "1 training moments are empty",
        "1 training moments end past",
        "Queries with no words (1)",
    ):
        assert words in caplog.text
    assert 0 < np.abs(np.subtract(dataset.train.queries[2].moments[0], (4, 8))).max() <= 2
    assert dataset.test.queries[0].moments == ((4, 8),)


def test_check_and_missing_data(tmp_path):
    out, _ = command("grounding_jax.check", "--config=demo_grounding")
    assert "45 queries" in out
    _, err = command("grounding_jax.train", "--config=charades", cwd=tmp_path, status=2)
    assert "data/charades/features/<video id>.npy" in err
