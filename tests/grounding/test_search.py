import csv
import json
import pathlib
import shutil
import sys

import av
import numpy as np
import pytest

from grounding_jax import Grounder, InputError, Library, search
from owtal_jax.core.annotations.sentences import read_sentences
from owtal_jax.core.encoders import batching, extraction, pretrained
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.features import clips
from owtal_jax.core.features.formats import video_files
from owtal_jax.core.retrieval import moments, store
from owtal_jax.core.retrieval.dual_encoder import DualEncoder, zero_shot_encoder
from owtal_jax.core.retrieval.embeddings import normalize
from owtal_jax.core.retrieval.index import ZeroShotIndex
from tests import videos
from tests.core.presentation.test_player import browser  # noqa: F401

RELEASED = pathlib.Path(__file__).parents[1] / "released/format1"
COLOURS = {"red": (250, 0, 0), "green": (0, 250, 0), "blue": (0, 0, 250), "white": (250, 250, 250)}


def picture(colour):
    return np.full((32, 32, 3), COLOURS[colour], np.uint8)


def film(path, colour=None, start_s=0, end_s=0):
    """Twenty seconds of blue, but for one stretch."""
    draw = lambda time: picture(colour if start_s <= time < end_s else "blue")  # noqa: E731
    return videos.write_video(path, draw, 20, fps=2)


def found(matches):
    return [(match.video, match.start_s, match.end_s) for match in matches if match.is_good]


@pytest.fixture(scope="module")
def model(tmp_path_factory, quick_compilation):
    """A tiny SigLIP whose text tower is replaced by one that knows the names of colours."""
    folder = videos.tiny_encoder(tmp_path_factory.mktemp("siglip"), "siglip", seed=15)
    encoder = pretrained.find(str(folder))
    seen = batching.frames(encoder)([encoder.squeezed(picture(c))[None] for c in COLOURS])[:, 0]
    # Each name's vector is at right angles to the other colours, and any other text's to them all.
    known = dict(zip(COLOURS, np.linalg.pinv(seen).T, strict=True))
    other = np.linalg.svd(seen)[2][-1]
    known["beach"] = known["blue"] + other * np.linalg.norm(known["blue"])  # An everyday rival.

    def read(self, texts):
        words = [text.split()[: self.max_tokens] for text in texts]
        return np.stack([next((known[w] for w in each if w in known), other) for each in words])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching.TextTower, "__call__", read)
        patch.setenv("OWTAL_CACHE", str(folder / "cache"))
        yield f"zero-shot:{folder}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    film(folder / "a.mp4", "green", 2, 8)
    film(folder / "b #1.mp4", "red", 12, 16)
    film(folder / "deep/c.mp4", "red", 4, 12)
    return folder


@pytest.fixture(scope="module")
def library(folder, model):
    return Library(folder, model)


@pytest.fixture
def run(model, monkeypatch, capsys):
    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["search", f"--model={model}", *map(str, flags)])
        search.main()
        return capsys.readouterr().out

    return run


def test_moments_of_all_videos_are_ranked_together(library):
    matches = library.search("red", top=6)
    assert found(matches) == [("deep/c", 4, 12), ("b #1", 12, 16)]
    assert len(matches) == 6
    assert [m.score for m in matches] == sorted((m.score for m in matches), reverse=True)
    assert library.search("red", top=1) == matches[:1]
    absent = library.search("white")
    assert absent and not found(absent)


def test_a_match_is_judged_by_how_well_everyday_sentences_fit_the_footage(model):
    index = ZeroShotIndex(DualEncoder(zero_shot_encoder(model), stride_s=1.0))
    words = ("red", "beach", "white", "else")  # Every everyday sentence reads as one of these.
    texts = np.vstack([index.queries.query(word).embeddings for word in words])
    (red, beach, *_), blank = np.linalg.pinv(texts).T, np.linalg.svd(texts)[2][-1]

    def search(fit, rival_fit):
        """The cosine of five frames with red, and of all with the beach."""
        rows = np.zeros((40, sum(index.features.source_widths)), np.float32)
        rows[:, : len(red)] = blank + rival_fit * beach
        rows[10:15, : len(red)] += fit * red
        index.add("a", clips.one_clip(rows, index.features, None, None))
        return index.search("red", 1)[0]

    faint, beaten, clear = search(0.03, 0.02), search(0.03, 0.06), search(0.1, 0.06)
    assert found([faint]) == found([clear]) == [("a", 10, 15)]
    assert not beaten.is_good


def test_an_example_finds_its_like_and_not_itself(library, folder, tmp_path):
    for name in ("c", "c.mp4", folder / "deep/c.mp4"):
        assert found(library.like(name, 4, 12)) == [("b #1", 12, 16)]
    assert not found(library.like("a", 2, 8))
    namesake = film(tmp_path / "c.mp4", "green", 0, 5)
    assert found(library.like(namesake, 1.1, 1.2)) == [("a", 2, 8)]


@pytest.mark.parametrize("span", [(6, 9), (4, 6), (10, 12), (4, 12)])
def test_the_rest_of_the_example_s_own_moment_is_no_match(library, span):
    matches = library.like("c", *span, top=50)
    assert found(matches) == [("b #1", 12, 16)]
    assert not [m for m in matches if m.video == "deep/c" and m.start_s <= 12 and m.end_s >= 4]


def test_an_example_s_flanks_are_left_out_but_not_its_next_occurrence():
    logits = np.array([-4, -4, -2, -0.5, 2, 5, 5, 3, -0.5, -2, -4, -4, 3, 3, 3, -4, -4])
    spans = [moment[:2] for moment in moments.best(logits, -3.0, 1.0, 9, example=(5, 7))]
    assert spans[0] == (12, 15)
    assert all(start >= 12 for start, _ in spans)


def test_refresh_encodes_only_what_is_new_and_names_what_is_bad(tmp_path, model, monkeypatch):
    library, encoded, extract = Library(tmp_path, model), [], extraction.extract
    assert library.search("red") == []
    spy = lambda jobs, how: encoded.extend(j.path.stem for j in jobs) or extract(jobs, how)  # noqa: E731
    monkeypatch.setattr(extraction, "extract", spy)
    for at, name in enumerate(("kept", "changed", "removed")):
        film(tmp_path / f"{name}.mp4", "red", at, at + 6)
    (tmp_path / "bad.mp4").write_text("no video")
    library.refresh()
    assert len(found(library.search("red"))) == 3
    assert list(library.failures) == ["bad"]
    assert "bad.mp4 cannot be read" in library.failures["bad"]
    with pytest.raises(InputError, match=r"bad\.mp4 cannot be read"):
        library.like("bad", 0, 1)

    encoded.clear()
    film(tmp_path / "changed.mp4", "red", 10, 18)
    film(tmp_path / "bad.mp4")
    (tmp_path / "removed.mp4").unlink()
    library.refresh()
    assert sorted(found(library.search("red"))) == [("changed", 10, 18), ("kept", 0, 6)]
    assert Library(tmp_path, model).search("red") == library.search("red")
    assert (sorted(encoded), library.failures) == (["bad", "changed"], {})
    shutil.rmtree(tmp_path)
    library.refresh()
    assert library.search("red") == []


def test_an_index_is_as_if_it_had_never_held_what_was_removed_or_replaced(folder, model, library):
    index = ZeroShotIndex(DualEncoder(zero_shot_encoder(model), stride_s=1.0))
    files = {"deep/c": "deep/c.mp4", "b #1": "b #1.mp4", "a": "a.mp4"}
    for name, file in [("gone", "deep/c.mp4"), ("a", "b #1.mp4"), *files.items()]:
        index.add(name, clips.one_clip(folder / file, index.features, None, None))
    assert ("gone", 4, 12) in found(index.search("red", 9))
    index.remove("gone")
    assert index.search("red", 9) == library.search("red", 9)
    assert index.like("deep/c", 4, 12, 9) == library.like("c", 4, 12, 9)
    with pytest.raises(InputError, match="no longer"):
        index.like("gone", 4, 12, 9)


def test_the_end_of_a_long_sentence_is_read(library, caplog):
    assert found(library.search("a " * 20 + "green")) == [("a", 2, 8)]
    assert "too long" in caplog.text


def test_bad_questions(library, tmp_path):
    for words, ask in (
        ("no words", lambda: library.search(" ?")),
        ("one sentence", lambda: library.search(["red"])),
        ("at least 1", lambda: library.search("red", 0)),
        ("outside a, which lasts 20 s", lambda: library.like("a", 18, 25)),
        ("start < end", lambda: library.like("a", 5, 5)),
        ("start < end", lambda: library.like("a", float("nan"), 5)),
        ("neither a file nor in the library", lambda: library.like("z", 0, 1)),
        ("does not exist", lambda: Library(tmp_path / "missing")),
    ):
        with pytest.raises(InputError, match=words):
            ask()


def test_wrong_encoders(folder, model, tmp_path):
    with pytest.raises(InputError, match="cannot read sentences"):
        Library(folder, f"zero-shot:{videos.tiny_encoder(tmp_path / 'dinov2')}")
    other = Extractor.of(str(videos.tiny_encoder(tmp_path / "other", "siglip", seed=1)), 1.0)
    dict(video_files.extract_missing({tmp_path / "x.npz": folder / "a.mp4"}, other))
    library = Library([folder, tmp_path / "x.npz"], Grounder.load(model))
    assert "but the model expects those of" in library.failures["x"]
    assert found(library.search("green")) == [("a", 2, 8)]


def test_x_clip_shares_its_features_with_training(tmp_path, model):
    encoder = str(videos.tiny_encoder(tmp_path / "xclip", "xclip"))
    (tmp_path / "none").mkdir()
    library = Library(tmp_path / "none", f"zero-shot:{encoder}")
    assert library._index.features.extractor == Extractor.of(encoder, None)


def test_a_trained_model_answers_for_every_video():
    grounder, text = Grounder.load(RELEASED / "denet_span"), "someone waves"
    paths = [RELEASED / f"features/v{at}.npy" for at in (0, 1)]
    library = Library(paths, grounder)
    matches = library.search(text, top=50)
    assert [m.score for m in matches] == sorted((m.score for m in matches), reverse=True)
    for path in paths:
        best = max(grounder.predict(path, text), key=lambda moment: moment.score)
        first = next(match for match in matches if match.video == path.stem)
        assert (first.start_s, first.end_s, first.score) == (best.start_s, best.end_s, best.score)
    assert {match.video for match in library.like(paths[0], 0, 2, top=50)} == {"v0", "v1"}
    library._index.remove("v0")
    assert library.search(text, top=50) == [match for match in matches if match.video == "v1"]


def test_a_large_library_is_read_only_in_part_and_gives_the_same(tmp_path, model, monkeypatch):
    generator = np.random.default_rng(0)
    width = sum(Grounder.load(model)._model.features.source_widths)
    rows, sought = generator.normal(size=(3, 4001, width)), 4 * generator.normal(size=width)
    rows[0, 50:70] += sought  # Across two sections.
    rows[1, 3990:] += sought
    rows[2, 100:110] += sought
    for at, video in enumerate(rows):
        np.save(tmp_path / f"v{at}.npy", video.astype(np.float32))
    monkeypatch.setattr(store, "_IN_MEMORY_BYTES", 1000)
    library, read, real = Library(tmp_path, model), [], store.Store.read
    monkeypatch.setattr(store, "MIN_SECTIONS", 1000)
    exact = library.like("v2", 100, 110, top=2)
    assert found(exact) == [("v0", 50, 70), ("v1", 3990, 4001)]
    monkeypatch.setattr(store, "MIN_SECTIONS", 4)
    monkeypatch.setattr(store.Store, "read", lambda *a: read.append(a[3] - a[2]) or real(*a))
    assert found(library.like("v2", 100, 110, top=2)) == found(exact)
    assert sum(read) < 1000


@pytest.mark.parametrize("steps", [1, 5, 30])
def test_smoothing_is_a_weighted_mean_of_near_and_alike_steps(steps):
    generator = np.random.default_rng(0)
    frames, logits = normalize(generator.normal(size=(steps, 3))), generator.normal(size=steps)
    apart_s = 0.5 * np.abs(np.subtract.outer(range(steps), range(steps)))
    weights = np.exp((frames @ frames.T - 1) / (0.4 * 0.9) - apart_s / 2) * (apart_s <= 6)
    wanted = weights @ logits / weights.sum(axis=1)
    np.testing.assert_allclose(moments.smoothed(logits, frames, 0.5, 0.9), wanted)


def test_a_moment_bridges_a_dip_and_outranks_one_frame():
    scores = np.zeros(40)
    scores[5] = scores[20:30] = 4
    scores[24] = 1
    ranked = sorted(moments.best(scores, 0.0, 1.0, 2), key=lambda moment: -moment[2])
    assert [moment[:2] for moment in ranked] == [(20, 30), (5, 6)]


def test_the_command_prints_and_writes(run, folder, tmp_path):
    red, white = run(folder, "--query=red", "--query=white", "--top=2").split("\n\n")
    assert [line.split()[0] for line in red.splitlines()] == ["red", "deep/c", "b"]
    assert "Nothing matches well" in white and "Nothing" not in red

    (tmp_path / "q.txt").write_text("red\ngreen\nred\n")
    asked = (folder, f"--queries={tmp_path}/q.txt", "--like=c@0:04-0:12", "--top=2")
    for name in ("o.csv", "o.jsonl", "o.vtt", "o.labelstudio.json"):
        run(*asked, f"--output={tmp_path / name}")
    header, *rows = csv.reader((tmp_path / "o.csv").read_text().splitlines())
    assert header == ["video", "start", "end", "query", "score", "rank"]
    queries = ("red", "green", "like c@0:04-0:12")
    assert [row[3::2] for row in rows] == [[query, rank] for query in queries for rank in "12"]
    assert [row[:3] for row in rows[:2]] == [["deep/c", "4.0", "12.0"], ["b #1", "12.0", "16.0"]]
    line = json.loads((tmp_path / "o.jsonl").read_text().splitlines()[0])
    assert (line["vid"], line["pred_relevant_windows"][0][:2]) == ("deep/c", [4, 12])
    assert "00:00:04.000 --> 00:00:12.000\nred" in (tmp_path / "o.deep%2Fc.vtt").read_text()
    assert len(json.loads((tmp_path / "o.labelstudio.json").read_text())) == 3

    run(folder, "--query=green", "--top=1", f"--clips={tmp_path}/clips")
    with av.open(tmp_path / "clips/a_0002.00-0008.00_green.mp4") as clip:
        assert {f.to_ndarray(format="rgb24")[0, 0].argmax() for f in clip.decode()} == {1}


def test_the_command_refuses_mistakes_and_goes_on_past_a_bad_video(run, folder, tmp_path):
    (queries := tmp_path / "q.csv").write_text("query\nred\n")
    (tmp_path / "empty").mkdir()
    for words, *flags in (
        ("VIDEO@START-END", folder, "--like=a@3"),
        ("start < end", folder, "--like=a@3-1"),
        ("would overwrite", folder, f"--queries={queries}", f"--output={queries}"),
        ("holds no features or videos", tmp_path / "empty", "--query=red"),
    ):
        with pytest.raises(InputError, match=words):
            run(*flags)
    (bad := tmp_path / "bad.mp4").touch()
    with pytest.raises(InputError, match=r"bad\.mp4 cannot be read"):
        run(bad, "--query=red")
    with pytest.raises(InputError, match="1 of 4 videos failed: bad"):
        run(folder, bad, "--query=red", f"--output={tmp_path}/o.csv")
    assert "c,4.0,12.0,red" in (tmp_path / "o.csv").read_text()


def test_the_page_shows_pictures_and_plays_at_the_moment(run, folder, tmp_path, browser):  # noqa: F811
    run(folder, "--query=red <i>", "--query=white", "--top=2", f"--output={tmp_path}/o.html")
    page = browser.new_page()
    page.goto((tmp_path / "o.html").as_uri())
    red, white = page.locator("section").all()
    assert red.locator("h2").inner_text() == "red <i>"
    assert "Nothing matches" in white.inner_text() and "Nothing" not in red.inner_text()
    assert page.eval_on_selector_all("img", "all => all.map(i => i.naturalWidth)") == [32] * 4
    red.locator("a").nth(1).click()
    page.wait_for_function("document.querySelector('video').played.length")
    assert page.eval_on_selector("video", "v => v.played.start(0)") == pytest.approx(12, abs=0.5)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "\ufeffa dog, text\r\n\r\n  two  cats\r\n"),
        ("q.txt", "Query\na dog, text\ntwo cats"),
        ("q.txt", "id\tquery\n1\ta dog, text\n2\ttwo cats\n"),
        ("q.csv", 'query\n"a dog, text"\ntwo cats\n'),
        ("q.csv", "query\na dog, text\ntwo cats\n"),
        ("q.csv", 'query,\n"a dog, text",\ntwo cats,\n'),
        ("q.csv", "My queries\nvideo;Query\nv;a dog, text\nv;\nv;two cats\n"),
    ],
)
def test_files_of_sentences(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    assert read_sentences(tmp_path / name) == ["a dog, text", "two cats"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("q.txt", "\n", "holds no sentence"),
        ("q.txt", "a dog\n???\n", "line 2"),
        ("q.csv", "video,label\nv,dog\n", "no header row"),
    ],
)
def test_bad_files_of_sentences(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=words):
        read_sentences(tmp_path / name)


def test_an_encoder_with_no_text_tower_is_refused_before_its_weights_are_needed(tmp_path):
    blind = videos.tiny_encoder(tmp_path / "dinov2")
    (tmp_path / "dinov2/model.safetensors").unlink()
    with pytest.raises(InputError, match="cannot read sentences"):
        Library([], f"zero-shot:{blind}")
