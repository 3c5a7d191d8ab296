"""Actions by name and guessed names, with a text tower whose words mean known pictures."""

import csv
import json
import pathlib
import sys

import numpy as np
import pytest

import owtal_jax
from owtal_jax import InputError, Localizer, predict
from owtal_jax.core import annotations
from owtal_jax.core.encoders import batching, pretrained
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.features.clips import Inputs
from owtal_jax.core.features.formats import extracted
from owtal_jax.core.retrieval import embeddings
from owtal_jax.core.retrieval.text import TextEmbedder
from owtal_jax.core.storage import files
from owtal_jax.localization.predictor import predict_videos
from owtal_jax.localization.reporting import outputs
from owtal_jax.localization.zero_shot import model, names
from tests import helpers, videos

AXES = np.eye(videos.WIDTH, dtype=np.float32)
MEANINGS = {"jump rope": 0, "push ups": 1, "lunges": 2, "swimming": 3, "skipping": 0}
RELEASED = pathlib.Path(__file__).parents[1] / "released"


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return str(videos.tiny_encoder(tmp_path_factory.mktemp("xclip"), "xclip"))


@pytest.fixture(scope="module")
def meanings():
    """A few names each mean one axis, and all others something among the rest."""

    def read(_, texts):
        vectors = np.random.default_rng(0).normal(size=(len(texts), videos.WIDTH)).astype("f4")
        vectors[:, :5] = 0
        for row, text in enumerate(texts):
            vectors[row] = AXES[MEANINGS[text]] if text in MEANINGS else vectors[row]
        return embeddings.normalize(vectors)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TextEmbedder, "cached", read)
        yield


def rows_of(encoder, *spans, seed=0):
    """Twenty seconds of swimming, but for each (name, start_s, end_s)."""
    width = videos.WIDTH + Extractor.of(encoder, None).motion_width
    shown = np.full(40, MEANINGS["swimming"])
    for name, start_s, end_s in spans:
        shown[2 * start_s : 2 * end_s] = MEANINGS[name]
    rows = np.random.default_rng(seed).normal(0, 0.02, (40, width)).astype("f4")
    rows[np.arange(40), shown] += 1
    return rows


def beaten(encoder):
    """From 5 to 10 s, push ups fit almost as well as three other names."""
    rows = rows_of(encoder)
    rows[10:20] = 0
    rows[10:20, :4] = 1, 0.9, 1, 1.5
    return rows


def test_the_command_needs_no_labels_and_shares_the_cache_of_training(encoder, tmp_path):
    video = videos.write_video(tmp_path / "mine.mp4", videos.scene([("climb", 1, 3)]), 4)
    (tmp_path / "classes.txt").write_text("red square\r\n\r\nblue, square\r\n", "utf-16")
    flags = f"--model=zero-shot:{encoder}", f"--classes={tmp_path}/classes.txt", video
    helpers.command("owtal_jax.predict", *flags, "--all", f"--output={tmp_path}/found.json")
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["classes"] == ["red square", "blue, square"]
    assert found["videos"]["mine"]["duration_s"] == pytest.approx(4)
    cache = files.cache_dir() / "features" / Extractor.of(encoder, None).key
    assert any(cache.glob("*.npz"))


def test_short_batches_read_as_whole_sentences_do(encoder, monkeypatch):
    texts = ["a red square", "green", "blue moves"]
    whole = embeddings.normalize(batching.TextTower(pretrained.find(encoder))(texts))
    monkeypatch.setattr(batching, "_SHORT_TOKENS", 4)
    read = TextEmbedder(pretrained.find(encoder)).cached
    np.testing.assert_allclose(read(texts), whole, atol=1e-5)
    for file in (files.cache_dir() / "sentences").glob("*.npy"):
        file.write_bytes(file.read_bytes()[:50])
    np.testing.assert_allclose(read(texts), whole, atol=1e-5)
    with pytest.raises(InputError, match="longer than the 7 tokens"):
        read(["red " * 8])


def test_steadying_is_a_weighted_mean_of_near_and_alike_rows():
    rows = embeddings.normalize(np.random.default_rng(0).normal(size=(10, 3)))
    apart = np.subtract.outer(range(10), range(10))
    weights = np.exp(5 * (rows @ rows.T - 1) - apart**2 / 32)
    np.testing.assert_allclose(embeddings.smoothed(rows), embeddings.normalize(weights @ rows))


def test_the_everyday_list_is_long_and_has_no_repeats():
    assert len(names.checked(names.everyday(), "list")) >= 300


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ([], "is empty"),
        (["jump", " "], "empty name"),
        (["push ups", "Push-ups"], "repeats 'push ups'"),
        (["Unknown"], "stands for no class"),
        ("jump", "Give a list"),
        (None, "needs the names"),
    ],
)
def test_bad_classes_are_refused_before_any_download(classes, message):
    with pytest.raises(InputError, match=message):
        Localizer.load("zero-shot", classes=classes)


@pytest.mark.parametrize(
    ("text", "message"), [("jump rope; push ups", "commas between"), ("absent.csv", "as .txt")]
)
def test_a_mistaken_flag_is_not_taken_for_one_name(text, message):
    with pytest.raises(InputError, match=message):
        names.from_flag(text, "--classes")


def test_videos_to_group_need_names():
    with pytest.raises(InputError, match="under a name"):
        Localizer.load(RELEASED / "exemplar1/exemplar").group_unknown(["a.mp4", "b.mp4"])


def test_names_need_a_text_tower(tmp_path):
    blind = videos.tiny_encoder(tmp_path / "dinov2")
    with pytest.raises(InputError, match="cannot read sentences"):
        Localizer.load(f"zero-shot:{blind}", classes=["jump"])
    with pytest.raises(InputError, match="zero-shot alone"):
        Localizer.load(RELEASED / "exemplar1/exemplar", classes=["jump"])
    with pytest.raises(InputError, match="text tower"):
        Localizer.load(RELEASED / "exemplar1/exemplar").predict("never read", names=["jump"])


@pytest.mark.usefixtures("meanings")
class TestWithMeanings:
    def test_named_actions_are_found_and_nothing_else(self, encoder):
        localizer = Localizer.load(f"zero-shot:{encoder}", classes=["skipping", "push_ups"])
        rows = rows_of(encoder, ("jump rope", 2, 6), ("lunges", 8, 11), ("push ups", 14, 19))
        found = sorted((one.start_s, one.end_s, one.label) for one in localizer.predict(rows))
        assert [label for *_, label in found] == ["skipping", "push_ups"]
        np.testing.assert_allclose([span for *span, _ in found], [[2, 6], [14, 19]], atol=0.3)
        assert localizer.predict(rows_of(encoder, ("lunges", 3, 9))) == []
        assert {one.label for one in localizer.predict(rows, labels=["skipping"])} == {"skipping"}
        with pytest.raises(InputError, match="cannot be taught"):
            localizer.teach([("a", 1, 2, "new")], {"a": rows})

    def test_a_faint_match_is_listed_as_doubtful_only_where_no_name_fits(
        self, encoder, monkeypatch
    ):
        monkeypatch.setattr(model, "_LOGITS_PER_GENERALITY", 0)  # Of random names, it is noise.
        localizer = Localizer.load(f"zero-shot:{encoder}", classes=["push ups"])
        unusual = np.zeros_like(rows_of(encoder))
        unusual[:, 4] = 1  # No name means this axis.
        unusual[10:20, MEANINGS["push ups"]] = 0.02
        (found,) = localizer.predict(unusual)
        assert found.doubtful and found.score < 0.2
        assert (found.start_s, found.end_s) == pytest.approx((5, 10), abs=1.5)  # It is smoothed.
        (clear,) = localizer.predict(rows_of(encoder, ("push ups", 5, 10)))
        assert not clear.doubtful
        assert localizer.predict(beaten(encoder)) == []

    def test_the_closest_is_shown_but_not_listed(
        self, encoder, tmp_path, monkeypatch, capsys, caplog
    ):
        localizer, rows = (
            Localizer.load(f"zero-shot:{encoder}", classes=["push ups"]),
            beaten(encoder),
        )
        assert localizer.predict(rows) == [] and "push ups (weak)" in caplog.text
        closest = localizer.predict(rows, threshold=0)[0]
        assert 5 <= closest.start_s < 7.5 < closest.end_s <= 10

        np.save(tmp_path / "near.npy", rows)
        np.save(tmp_path / "far.npy", rows_of(encoder))
        flags = [f"--model=zero-shot:{encoder}", "--classes=push ups", str(tmp_path)]
        monkeypatch.setattr(sys, "argv", ["predict", *flags])
        monkeypatch.setattr(predict, "keep_compiled_programs", lambda: None)
        predict.main()
        out, err = capsys.readouterr()
        assert out == "far: nothing found\nnear: nothing found\n"
        assert "far, near: no name fits well" in err and "Reword" in err
        assert f"score {closest.score:6.3f}  push ups (weak)  near" in err

    @pytest.fixture(scope="class")
    @classmethod
    def trained(cls, encoder, tmp_path_factory):
        """A model of two classes, and two videos with lunges, which it never saw."""
        folder, table = tmp_path_factory.mktemp("trained"), ["video,start,end,label"]
        record = extracted.Record(Extractor.of(encoder, None), 20.0, "")

        def write(name, *spans, seed):
            rows = np.split(rows_of(encoder, *spans, seed=seed), [videos.WIDTH], axis=1)
            extracted.write(folder / f"{name}.npz", record, *rows, np.array([0.0, 20.0]))

        for n in range(24):
            label, start_s = ("jump rope", "push ups")[n % 2], 2 + n % 7
            write(f"train/clip {'abcdefghijklmnopqrstuvwx'[n]}", (label, start_s, 14), seed=n)
            table.append(f"clip {'abcdefghijklmnopqrstuvwx'[n]},{start_s},14,{label}")
        write("new/one", ("lunges", 4, 10), seed=50)
        write("new/two", ("lunges", 9, 15), seed=51)
        (folder / "labels.csv").write_text("\n".join(table))
        settings = {"data.features": folder / "train", "data.annotations": folder / "labels.csv"}
        settings |= {"train.steps": 40, "snippet.width": 16, "train.batch_size": 8}
        owtal_jax.train_and_evaluate(helpers.recipe("custom", settings), folder / "run")
        return folder

    @pytest.mark.slow
    def test_unknown_segments_are_grouped_and_guessed_in_every_output(self, trained, tmp_path):
        localizer = Localizer.load(trained / "run")
        new = {name: trained / f"new/{name}.npz" for name in ("one", "two")}
        (group,) = localizer.group_unknown(new)
        assert group.guesses[0] == "lunges" and len(group.guesses) == 3
        assert {(video, found.guesses[0]) for video, found in group.members} == {
            ("one", "lunges"),
            ("two", "lunges"),
        }
        (own,) = localizer.group_unknown(new, names=["push ups", "swimming", "=lunges"])
        assert set(own.guesses) == {"swimming", "=lunges"}
        assert localizer.group_unknown(new, names=[])[0].guesses == ()

        predictions, media, _ = predict_videos(
            localizer, Inputs([str(trained / "new")]), None, False
        )
        assert "unknown (guesses: lunges, " in outputs.format_detections(predictions)
        assert "Unknown group 1: 2 alike (guesses: lunges" in outputs.format_detections(predictions)
        for extension in (".csv", ".json", ".html"):
            outputs.WRITERS[extension](f"{tmp_path}/found{extension}", predictions, media)
        with (tmp_path / "found.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["label"] == "unknown"]
        assert [(r["unknown_group"], r["guessed_names"][:7]) for r in rows] == [
            ("1", "lunges;")
        ] * 2
        (stored,) = json.loads((tmp_path / "found.json").read_text())["unknown_groups"]
        assert stored["guessed_names"] == list(group.guesses) and len(stored["members"]) == 2
        assert '"guesses": "lunges; ' in (tmp_path / "found.html").read_text()
        named = (tmp_path / "found.csv").read_text().replace(",unknown,", ",lunges,")
        (tmp_path / "named.csv").write_text(named)
        assert all("lunges" in v.labels for v in annotations.read_videos([tmp_path / "named.csv"]))

    @pytest.mark.slow
    def test_a_name_counts_as_an_example_only_if_it_fits(self, trained):
        localizer, scores = Localizer.load(trained / "run"), {}
        for name in ("lunges", "class 7"):
            taught = localizer.teach([("one", 4, 10, name)], trained / "new")
            (found,) = taught.predict(trained / "new/two.npz")
            assert found.label == name
            assert (found.start_s, found.end_s) == pytest.approx((9, 15), abs=0.5)
            scores[name] = taught._model.head.name_share[0]
        assert scores["lunges"] == pytest.approx(0.5, abs=0.03) and scores["class 7"] < 0.2
