"""`evaluate` finds a video's predictions as `train` finds its file, and drops none in silence."""

import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import grounding_jax
import owtal_jax
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.errors import InputError

SPELLINGS = [
    ("videos/a.mp4", "a"),
    ("a", "D:\\all\\a.MP4"),
    ("a.mxf", "features/a.npy"),
    ("v_a", "a"),
    ("a", "v_a.mp4"),
    ("café", unicodedata.normalize("NFD", "café")),
    (unicodedata.normalize("NFD", "café"), "café"),
]


def localization(folder, rows, predicted):
    (labels := folder / "labels.csv").write_text(
        "video,start,end,label\n" + "".join(f"{row},1,2,run\n" for row in rows), "utf-8"
    )
    results = {name: [{"label": "run", "score": 1, "segment": [1, 2]}] for name in predicted}
    (found := folder / "found.json").write_text(json.dumps({"results": results}))
    return owtal_jax.evaluate(found, labels)["mAP"]["avg"]


def grounding(folder, rows, predicted):
    (labels := folder / "labels.csv").write_text(
        "video,start,end,query\n" + "".join(f"{row},1,2,he runs\n" for row in rows), "utf-8"
    )
    line = {"query": "he runs", "pred_relevant_windows": [[1, 2, 1]]}
    lines = (json.dumps(line | {"qid": f"q{n}", "vid": vid}) for n, vid in enumerate(predicted))
    (found := folder / "found.jsonl").write_text("\n".join(lines))
    return grounding_jax.evaluate(found, labels)["R@1"]["0.5"]


both_tasks = pytest.mark.parametrize("score", [localization, grounding])


def test_ids_with_folders(reference):
    stem = reference / "cases/ids_with_folders"
    assert owtal_jax.evaluate(f"{stem}.predictions.json", f"{stem}.csv")["mAP"]["avg"] == 100


def test_a_repeated_key_is_refused(reference):
    cases = reference / "cases"
    with pytest.raises(InputError, match="has the key 'a' twice"):
        owtal_jax.evaluate(cases / "repeated_key.predictions.json", cases / "ids_with_folders.csv")


@both_tasks
@pytest.mark.parametrize(("row", "predicted"), SPELLINGS)
def test_every_spelling_is_matched(score, row, predicted, tmp_path):
    assert score(tmp_path, [row, "b"], [predicted, "b"]) == 100


@both_tasks
def test_folders_tell_videos_of_one_name_apart(score, tmp_path, caplog):
    assert score(tmp_path, ["x/1", "y/1"], ["all/x/1.mp4", "all/y/1.mp4"]) == 100
    assert "name one video" not in caplog.text
    assert score(tmp_path, ["x/1", "y/1"], ["x/1"]) == 50


@both_tasks
def test_a_bare_prediction_answers_only_one_row(score, tmp_path):
    assert score(tmp_path, ["a", "day1/a"], ["a"]) == 50
    with pytest.raises(InputError, match="could be 'x/a' or 'y/a'"):
        score(tmp_path, ["x/a", "y/a"], ["a"])


@both_tasks
def test_a_row_is_never_answered_from_another_folder(score, tmp_path):
    with pytest.raises(InputError, match=r"No predicted video|answers no query"):
        score(tmp_path, ["day1/clip.mp4"], ["day2/clip"])


def test_labels_match_in_either_unicode_form(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("video,start,end,label\na,1,2,café\n", "utf-8")
    entry = {"label": unicodedata.normalize("NFD", "café"), "score": 1, "segment": [1, 2]}
    (found := tmp_path / "found.json").write_text(json.dumps({"results": {"a": [entry]}}))
    assert owtal_jax.evaluate(found, labels)["mAP"]["avg"] == 100


PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map("/".join)


@given(st.sets(PATHS, max_size=12), PATHS)
def test_the_index_agrees_with_comparing_every_pair(known, asked):
    longer = [one for one in known if one.endswith(asked)]
    shorter = max((one for one in known if asked.endswith(one)), key=len, default=None)
    wanted = longer[0] if len(longer) == 1 else None if longer else shorter
    assert IdIndex(known).find(asked) == (asked if asked in known else wanted)
