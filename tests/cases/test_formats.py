"""Times in frames are converted or refused, and the field's label formats are read."""

import json
import logging
import pathlib
import pickle
import re

import numpy as np
import pytest

import grounding_jax
import owtal_jax
from grounding_jax.grounding import config as grounding_config
from grounding_jax.grounding import predictions_file
from grounding_jax.grounding import summary as grounding_summary
from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations import LabelOptions, read_durations, read_queries, read_videos
from owtal_jax.core.annotations.records import Segment
from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation.outputs import webvtt
from owtal_jax.core.presentation.outputs.spans import Span, VideoSpans
from owtal_jax.localization import config, summary
from tests import videos
from tests.helpers import recipe

RELEASED = pathlib.Path(__file__).parents[1] / "released/format1"
LIKE_FRAMES = r"look like frames or milliseconds.*--config\.data\.fps=N.*--fps=N"


@pytest.fixture
def save(tmp_path):
    def saved(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    return saved


def segments(path, **options):
    return {
        video.id: [(part.label, part.start_s, part.end_s) for part in video.segments]
        for video in read_videos([path], options=LabelOptions.parse(**options))
    }


def moments(path, durations=None, **options):
    queries = read_queries([path], durations, LabelOptions.parse(**options))
    return [(q.video, q.text, *q.moments) for q in queries]


def actions(bounds, **more):
    return {"annotations": [{"segment": pair, "label": "run"} for pair in bounds], **more}


def captions(bounds, **more):
    return {"timestamps": bounds, "sentences": ["he runs"] * len(bounds), **more}


def test_frames_as_times(reference):
    with pytest.raises(InputError, match=f"frames_as_times.csv: 3 of 3.*{LIKE_FRAMES}"):
        read_videos([reference / "cases/frames_as_times.csv"])


def test_frames_with_fps(reference):
    queries = read_queries([reference / "cases/frames_with_fps.json"])
    assert [(q.moments, q.duration_s) for q in queries] == [(((2, 6),), 15), (((10, 14),), 15)]


def test_video_duration_key(reference):
    (query,) = read_queries([reference / "cases/video_duration_key.json"])
    assert (query.moments, query.duration_s) == (((6, 14),), 10)


@pytest.mark.parametrize(
    "stated", [{"video_duration": 10}, {"duration_second": "10"}, {"num_frames": 250, "fps": 25}]
)
def test_every_json_layout_takes_a_duration_under_other_names(save, stated):
    line = {"vid": "a", "query": "he runs", "relevant_windows": [[1.5, 2]], **stated}
    assert read_queries([save("a.jsonl", line)])[0].duration_s == 10
    assert read_queries([save("b.json", {"a": captions([[0, 15]], **stated)})])[0].duration_s == 10
    assert read_videos([save("c.json", {"a": actions([[1, 2]], **stated)})])[0].duration_s == 10
    assert read_durations(save("d.json", {"a": stated})) == {"a": 10}


@pytest.mark.parametrize(
    ("bounds", "stated", "given", "wanted"),
    [
        ([60, 180], {"duration": 15, "fps": 30}, {"columns": "unit=frames"}, (2, 6)),
        ([60, 180], {"duration": 15, "fps": 30}, {"fps": 10}, (2, 6)),
        ([2, 6], {"duration": 15, "fps": 30}, {}, (2, 6)),
        ([2.5, 6], {"num_frames": 450, "fps": 30}, {"columns": "unit=seconds"}, (2.5, 6)),
        ([2, 6], {"duration": 15, "fps": 0}, {}, (2, 6)),
        ([60, 180], {}, {"fps": 30}, (2, 6)),
        ([2500, 6000], {"duration": 15}, {"fps": 1000}, (2.5, 6)),
        ([2500.5, 6000], {"duration": 15}, {"columns": "unit=ms"}, (2.5005, 6)),
        ([2.5, 6], {}, {"fps": 30, "columns": "unit=seconds"}, (2.5, 6)),
        ([60, 180], {"duration": 15, "fps": 30}, {}, "unit=frames"),
        ([2.5, 6], {}, {"fps": 30}, "the time 2.5.*unit=seconds"),
    ],
)
def test_the_user_decides_the_unit_and_numbers_only_refuse(save, bounds, stated, given, wanted):
    line = {"vid": "a", "query": "he runs", "relevant_windows": [bounds], **stated}
    for read, path, expected in (
        (segments, save("a.json", {"a": actions([bounds], **stated)}), {"a": [("run", *wanted)]}),
        (moments, save("b.json", {"a": captions([bounds], **stated)}), [("a", "he runs", wanted)]),
        (moments, save("c.jsonl", line), [("a", "he runs", wanted)]),
    ):
        if isinstance(wanted, str):
            with pytest.raises(InputError, match=wanted):
                read(path, **given)
        else:
            assert read(path, **given) == expected


def test_tacos_has_a_rate_for_each_video(save):
    both = {"a": captions([[0, 10]], fps=10, num_frames=90), "b": captions([[0, 10]], fps=20)}
    assert [row[2] for row in moments(save("a.json", both))] == [(0, 1), (0, 0.5)]
    with pytest.raises(InputError, match="no frame rate, and video 'c'"):
        read_queries([save("a.json", both | {"c": captions([[0, 10]])})])
    with pytest.raises(InputError, match=r"TACoS's keys.*unit=seconds"):
        read_queries([save("a.json", {"a": captions([[2, 6]], fps=30)})])
    with pytest.raises(InputError, match="'b': 0 is not a frame rate"):
        read_queries([save("a.json", both | {"b": captions([[0, 10]], fps=0)})])


def test_text_formats_take_the_rate_and_a_file_of_durations_shows_the_need(save):
    text, lengths = save("q.txt", "a 0 180##he runs\na 0 90##he sits"), save("d.json", {"a": 15})
    with pytest.raises(InputError, match=LIKE_FRAMES):
        read_queries([text], lengths)
    assert moments(text, durations=lengths, fps=30)[0] == ("a", "he runs", (0, 6))
    assert segments(save("t/Run_val.txt", "a 60 180").parent, fps=30) == {"a": [("Run", 2, 6)]}


@pytest.mark.parametrize("fps", [0, -1, float("nan"), "fast", True])
def test_a_rate_must_be_one(save, fps):
    with pytest.raises(InputError, match="not a frame rate"):
        read_videos([save("a.json", {"a": actions([[1, 2]])})], options=LabelOptions(fps=fps))


def test_a_few_late_times_pass_and_so_do_any_where_only_tags_count(save):
    for bounds in ([[1, 2], [3, 4], [60, 180]], [[16, 18], [17, 19]], [[1, 99]]):
        assert read_videos([save("a.json", {"a": actions(bounds, duration=15)})])
    late = save("a.json", {"a": actions([[60, 180]], duration=15)})
    assert read_videos([late], only_tags=True)[0].labels == ("run",)


def checked(task, features, labels, **more):
    """What `check` prints. `train` loads its data by the same calls."""
    overrides = {"data.features": str(features), "data.annotations": str(labels)}
    overrides |= {f"data.{key}": value for key, value in more.items()}
    if task == "owtal_jax":
        return list(summary.summarise(config.Settings.of(recipe("custom", overrides))))
    settings = grounding_config.Settings.of(recipe("custom_grounding", overrides, task))
    return list(grounding_summary.summarise(settings))


LAYOUTS = [("owtal_jax", actions), ("grounding_jax", captions)]


@pytest.mark.parametrize(("task", "entry"), LAYOUTS)
def test_lengths_that_only_the_features_give(tmp_path, save, task, entry):
    (folder := tmp_path / "features").mkdir()
    for n in range(10):
        np.save(folder / f"v{n}.npy", np.random.default_rng(n).random((30, 4), np.float32))
    labels = save("a.json", {f"v{n}": entry([[60, 180]]) for n in range(10)})
    with pytest.raises(InputError, match=f"lasts 15 s.*{LIKE_FRAMES}.*data.stride_s=0.5"):
        checked(task, folder, labels, stride_s=0.5)


@pytest.mark.parametrize(("task", "entry"), LAYOUTS)
def test_lengths_that_only_the_video_files_give(tmp_path, save, task, entry):
    for n in range(5):
        videos.write_video(tmp_path / f"videos/v{n}.mp4", videos.scene([], n), 1)
    encoder = tmp_path / "encoder"
    videos.tiny_encoder(encoder)
    labels = save("a.json", {f"v{n}": entry([[200, 800]]) for n in range(5)})
    with pytest.raises(InputError, match=LIKE_FRAMES):
        checked(task, tmp_path / "videos", labels, extractor=str(encoder))
    lines = checked(task, tmp_path / "videos", labels, extractor=str(encoder), fps=1000.0)
    assert any(line.startswith("To extract: 5 videos") for line in lines)


def test_evaluating_actions_takes_lengths_from_the_run(save):
    truth = json.loads((RELEASED / "actions.json").read_text())
    for entry in truth.get("database", truth).values():
        entry.pop("duration", None)
        for mark in entry.get("annotations", []):
            mark["segment"] = [round(1000 * time) for time in mark["segment"]]
    found, labels = RELEASED / "cell_segment/predictions.json", save("a.json", truth)
    with pytest.raises(InputError, match=LIKE_FRAMES):
        owtal_jax.evaluate(found, labels)
    wanted = json.loads(found.with_name("metrics.json").read_text())["mAP"]
    assert owtal_jax.evaluate(found, labels, fps=1000)["mAP"] == pytest.approx(wanted)


def test_evaluating_queries_takes_lengths_and_the_rate_from_the_run(tmp_path, save):
    labels, found = save("q.txt", "a 60 180##he runs"), tmp_path / "found.jsonl"
    answers = {0: Answer(np.array([[2.0, 6.0, 1.0]]), None, 15.0)}
    predictions_file.write_predictions(found, read_queries([labels]), answers)
    with pytest.raises(InputError, match=LIKE_FRAMES):
        grounding_jax.evaluate(found, labels)
    assert grounding_jax.evaluate(found, labels, fps=30)["R@1"]["0.7"] == 100
    predictions_file.write_predictions(found, read_queries([labels]), answers, fps=30)
    assert grounding_jax.evaluate(found, labels)["R@1"]["0.7"] == 100


def test_teaching_takes_the_rate(save):
    localizer, video = owtal_jax.Localizer.load(RELEASED / "cell"), RELEASED / "features/v0.npy"
    marks = save("a.json", {"v0": actions([[1000, 3000]])})
    for given in (marks, [("v0", 1000, 3000, "run")]):
        with pytest.raises(InputError, match=LIKE_FRAMES):
            localizer.teach(given, video)
        assert "run" in localizer.teach(given, video, fps=1000).classes


def test_multithumos(tmp_path, save):
    save("annotations/Run.txt", "video_test_0000004 1.5 3.0\nvideo_validation_0000051 2 6\n")
    save("annotations/Sit.txt", "video_test_0000004 2.0 2.5\n")
    save("class_list.txt", "1 Run\n2 Sit\n")
    for path in (tmp_path, tmp_path / "annotations"):
        test, validation = read_videos([path])
        assert (test.subset, validation.subset) == ("test", "validation")
        assert test.segments == (Segment(1.5, 3, "Run"), Segment(2, 2.5, "Sit"))
    listed = {"a": {"subset": "training", "duration": 9, "actions": [[12.0, 1.5, 3]]}}
    assert segments(save("multithumos.json", listed)) == {"a": [("12", 1.5, 3)]}


def test_one_label_a_frame(tmp_path, save):
    save("groundTruth/a.txt", "background\n" * 2 + "take\n" * 4 + "pour\n" * 2)
    save("groundTruth/b.txt", "SIL\nSIL\nSIL\n")
    save("features/a.npy", "")
    wanted = {"a": [("take", 1, 3), ("pour", 3, 4)]}
    for path in (tmp_path, tmp_path / "groundTruth"):
        assert segments(path, fps=2) == wanted | {"b": []}
    for path in (tmp_path / "groundTruth/a.txt", save("splits/test.split1.bundle", "a.txt\n")):
        assert segments(path, fps=2) == wanted
        assert read_videos([path], options=LabelOptions(fps=2))[0].duration_s == 4
    with pytest.raises(InputError, match=r"no frame rate.*data\.fps"):
        read_videos([tmp_path])
    save("groundTruth/c.txt", "take\n\ntake\n")
    with pytest.raises(InputError, match=r"c\.txt, line 2 is blank"):
        read_videos([tmp_path], options=LabelOptions(fps=2))


def test_a_table_of_repeated_rows_is_no_list_of_frames(save):
    assert segments(save("a.txt", "video,start,end,label\n" + "a,1,2,run\n" * 9)) == {
        "a": [("run", 1, 2)]
    }


def test_deepethogram(tmp_path, save):
    header = ",background,groom,rear\n"
    one = save("DATA/a/a_labels.csv", header + "0,1,0,0\n1,0,1,0\n2,0,1,1\n3,0,0,1\n")
    save("DATA/b/b_labels.csv", header + "0,0,1,0\n1,-1,-1,-1\n")
    save("DATA/a/a.mp4", "")
    save("DATA/b/b.mp4", "")
    wanted = {"a": [("groom", 0.5, 1.5), ("rear", 1, 2)]}
    assert segments(one, fps=2) == wanted
    for path in (tmp_path, tmp_path / "DATA"):
        assert segments(path, fps=2) == wanted | {"b": [("groom", 0, 0.5)]}
    found = read_videos([tmp_path], options=LabelOptions(fps=2))
    assert [(video.is_partial, video.duration_s) for video in found] == [(False, 2), (True, 1)]
    with pytest.raises(InputError, match="no frame rate"):
        read_videos([one])
    for row, message in (("2,0,1,0", "frame '2', not 1"), ("1,0,0.7,0", "'0.7' under 'groom'")):
        with pytest.raises(InputError, match=f"line 3.*{message}"):
            read_videos([save("c.csv", f"{header}0,1,0,0\n{row}\n")], options=LabelOptions(fps=2))


@pytest.mark.parametrize("order", [(3, 2, 1, 0), (0, 2, 1, 3), (2, 3, 1)])
def test_deepethogram_with_moved_columns(save, order):
    rows = [["", "background", "groom", "rear"], "0100", "1010", "2011", "3001"]
    path = save("a_labels.csv", "\n".join(",".join(row[at] for at in order) for row in rows))
    assert sorted(segments(path, fps=2)["a"]) == [("groom", 0.5, 1.5), ("rear", 1, 2)]


def test_deepethogram_with_remarks(save, caplog):
    path = save("a_labels.csv", ",background,groom,Remarks\n0,1,0,dark\n1,0,1,\n")
    assert segments(path, fps=2) == {"a": [("groom", 0.5, 1)]}
    assert "'Remarks' holds no numbers" in caplog.text


@pytest.mark.parametrize("order", [(4, 3, 2, 1, 0), (0, 2, 3, 1, 4)])
@pytest.mark.parametrize("mark", ["", "# CSV_HEADER = "])
def test_via_with_moved_columns(save, order, mark):
    ends = ["temporal_segment_start", "temporal_segment_end"]
    header = [f"{mark}metadata_id", "file_list", *ends, "metadata"]
    row = ["m", '"[""a.mp4""]"', "2", "6", '"{""act"": ""jump""}"']
    path = save("v.csv", "\n".join(",".join(line[at] for at in order) for line in (header, row)))
    assert segments(path) == {"a": [("jump", 2, 6)]}


@pytest.mark.parametrize("read", [read_videos, read_queries])
@pytest.mark.parametrize("name", ["a.ass", "a.txt"])
def test_substation_subtitles_are_no_table(save, read, name):
    text = "[Script Info]\n\n[Events]\nFormat: Layer, Start, End, Name, Text\n"
    with pytest.raises(InputError, match=r"SubStation Alpha.*Convert them to SRT"):
        read([save(name, f"{text}Dialogue: 0,0:00:02.00,0:00:06.00,Ana,he runs")])


SRT = "1\n00:00:02,000 --> 00:00:06,500\n<i>pours\ntea</i>\n\n2\n01:00:00,000 --> 01:00:01,000\n7\n"
VTT = (
    "WEBVTT - a title\nKind: captions\n\nNOTE by Ana\n\nSTYLE\n::cue { color: red }\n\n"
    "first\n00:02.000 --> 00:06.500 align:start\n \n<v Ana>pours&nbsp;tea\n\n"
    "01:00:00.000 --> 01:00:01.000\n7\n"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.srt", SRT), ("a.mp4.SRT", SRT.replace("\n\n", "\n")), ("a.txt", SRT), ("a.en.vtt", VTT)],
)
def test_subtitles(save, name, text):
    path = save(name, text)
    assert segments(path) == {"a": [("pours tea", 2, 6.5), ("7", 3600, 3601)]}
    assert moments(path) == [("a", "pours tea", (2, 6.5)), ("a", "7", (3600, 3601))]


def test_faults_in_subtitles_are_named(tmp_path, save, caplog):
    with caplog.at_level(logging.WARNING):
        assert len(moments(save("a.srt", SRT.removesuffix("7\n")))) == 1
    assert re.search(r"no text.*line 7", caplog.text)
    with pytest.raises(InputError, match=r"line 2.*is not a cue's times"):
        read_videos([save("a.srt", SRT.replace("06,500", "6s"))])
    with pytest.raises(InputError, match="line 10: 'stray' is in no cue"):
        read_videos([save("a.srt", SRT + "\nstray\n")])
    save("a.srt", SRT)
    save("a.vtt", VTT)
    with pytest.raises(InputError, match="both tracks of 'a'"):
        read_videos([tmp_path])


def test_our_own_tracks_read_back(tmp_path):
    wanted = {"day/<1>": [("a --> b & c (2)", 1.5, 2), ("NOTE", 3, 4)], "empty": []}
    tracks = [
        VideoSpans(video, [Span(start, end, label, 1e-5, {}) for label, start, end in spans], 9)
        for video, spans in wanted.items()
    ]
    webvtt.write(tmp_path / "found.vtt", tracks)
    assert segments(tmp_path) == wanted
    assert moments(tmp_path)[0] == ("day/<1>", "a --> b & c (2)", (1.5, 2))


def test_class_folders_stay_so_beside_other_files(tmp_path, save):
    for name in ("run/a.mp4", "sit/b.mp4", "notes.txt", "run/a.srt", "a.srt"):
        save(name, SRT)
    assert [video.labels for video in read_videos([tmp_path])] == [("run",), ("sit",)]


@pytest.mark.parametrize("read", [read_videos, read_queries])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("coco.json", '{"info": {"year": 1}, "images": [], "annotations": [{"id": 1}]}'),
        ("nested.json", '{"videos": [{"clips": [{"query": "where is it"}]}]}'),
        ("list.json", '[{"video": "a.mp4", "description": "he runs", "times": [[0, 1]]}]'),
        ("notes.md", "# Labels\n\n## Day one\n"),
        ("a.xml", "<dataset><clip/></dataset>"),
        ("a.yaml", "keys: [fps, video, size]\nclips:\n  - [a, 2, 6, run]\n"),
        ("a.npz", b"PK\x03\x04" + bytes(40)),
        ("a.pkl", pickle.dumps({"a": [1, 2]})),
        ("folder/a.txt", "run 1.0 2.0\nsit 3.0 4.0\n"),
    ],
)
def test_an_unknown_format_gets_no_advice_for_another(tmp_path, read, name, content):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError, match="no annotations of a known format"):
        read([tmp_path / name.partition("/")[0]])


def test_broken_json_is_called_so(save):
    with pytest.raises(InputError, match="not valid JSON"):
        read_videos([save("a.json", '// Day one\n{"a": {"labels": []}}')])


def test_the_other_tasks_file_is_called_so(save):
    line = json.dumps({"vid": "a", "query": "he runs", "relevant_windows": [[1, 2]]})
    for content in (f"{line}\n{line}", "a 1 2##he runs", {"a": captions([[1, 2]])}):
        with pytest.raises(InputError, match="sentences, which are for grounding_jax"):
            read_videos([save("a", content)])
