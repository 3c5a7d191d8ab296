import collections
import json

import numpy as np
import pytest

from owtal_jax.core.annotations import describe_defects, read_durations, read_videos, select
from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.core.errors import InputError


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def annotated(segment, label="run"):
    return {"a": {"annotations": [{"segment": segment, "label": label}]}}


@pytest.mark.parametrize("wrapped", [True, False])
def test_activitynet_json(tmp_path, wrapped):
    annotations = [
        {"segment": ["5", 2], "label": "run"},
        {"segment": [8, 12], "label": "jump"},
        {"segment": [0, 1], "label": "Ambiguous"},
    ]
    database = {
        "a": {"subset": "Test", "duration": "10", "annotations": annotations},
        "b": {"labels": ["run", "jump", "run"]},
    }
    videos = read_videos([write(tmp_path / "a", {"database": database} if wrapped else database)])
    segments = (Segment(5, 2, "run"), Segment(8, 12, "jump"))
    assert videos == [
        Video("a", "test", 10, ("jump", "run"), segments, ((0, 1),)),
        Video("b", labels=("jump", "run")),
    ]
    assert describe_defects(videos) == [
        "1 segment is empty or reversed (in a).",
        "1 segment ends past the end of its video (in a).",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (annotated([0, float("nan")]), "'a', annotation 1: nan is not a time"),
        (annotated([0, "inf"]), "not a time"),
        (annotated([0, True]), "not a time"),
        (annotated([0]), "not a segment"),
        (annotated([0, 1], " "), "not a name"),
        ({"a": {"annotations": [{"label": "run"}]}}, 'needs "segment"'),
        ({"a": {"labels": "run"}}, "must be a list"),
        ({"a": {"labels": [], "duration": -1}}, "negative"),
        ('{"a": {"labels": []}, "a": {"labels": []}}', "'a' twice"),
        ({"database": {"a": []}}, "no video with"),
        ({"results": {"a": []}}, "known format"),
        ('{"a": ', "not valid JSON"),
        ("", "known format"),
    ],
)
def test_mistakes_name_the_file(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"gt\.json.*{message}"):
        read_videos([write(tmp_path / "gt.json", content)])


def test_a_video_may_repeat_only_unchanged(tmp_path):
    def file(subset, label):
        return write(tmp_path / (subset + label), {"a": {"subset": subset, "labels": [label]}})

    assert len(read_videos([file("train", "x"), file("training", "x")])) == 1
    with pytest.raises(InputError, match="two subsets, train and test"):
        read_videos([file("train", "x"), file("test", "x")])
    with pytest.raises(InputError, match="two ways"):
        read_videos([file("train", "x"), file("train", "y")])


def test_thumos_text_folders(tmp_path):
    write(tmp_path / "val/High_Jump_val.txt", "a  1.0 2.0\r\n\n")
    write(tmp_path / "val/._High_Jump_val.txt", "\0")
    write(tmp_path / "val/detclasslist.txt", "7 High_Jump")
    write(tmp_path / "test/Run_test.txt", "b\t3 4")
    write(tmp_path / "test/Ambiguous_test.txt", "b 5 6")
    lengths = write(tmp_path / "lengths.json", {"a.mp4": 9})
    a = Video("a", "validation", 9, ("High_Jump",), (Segment(1, 2, "High_Jump"),))
    b = Video("b", "test", None, ("Run",), (Segment(3, 4, "Run"),), ((5, 6),))
    assert read_videos([tmp_path], lengths) == [a, b]
    assert read_videos([tmp_path / "test"]) == [b]
    write(tmp_path / "test/Run_test.txt", "b 3 4\nb 5")
    with pytest.raises(InputError, match=r"Run_test\.txt, line 2"):
        read_videos([tmp_path])


def test_thumos_reduced_folder(tmp_path, caplog):
    folder = tmp_path / "Thumos14reduced-Annotations"
    folder.mkdir()
    columns = {
        "videoname": np.array([b"a", b"b"]),
        "subset": np.array([b"validation", b"test"]),
        "duration": np.array([[9.0], [8.0]]),
        "labels_all": np.fromiter([["Run", "Hop"], []], object),
        "labels": np.fromiter([["Run"], [b"Hop"]], object),
        "segments": np.fromiter([[[1, 2]], np.array([[3.0, 4.0]])], object),
    }
    for name, column in columns.items():
        np.save(folder / name, column)
    assert read_videos([tmp_path]) == [
        Video("a", "validation", 9, ("Hop", "Run"), (Segment(1, 2, "Run"),)),
        Video("b", "test", 8, (), (Segment(3, 4, "Hop"),)),
    ]
    assert "Ambiguous_test.txt is missing" in caplog.text
    np.save(folder / "subset", [b"test"])
    with pytest.raises(InputError, match=r"subset\.npy has 1 entries"):
        read_videos([folder])


def test_select():
    a, b = videos = [Video("a", "training"), Video("b", "val")]
    assert select(videos, ["Train"], "gt") == [a]
    assert select(videos, ["validation"], "gt") == [b]
    assert select([Video("c")], ["test"], "gt") == [Video("c")]
    with pytest.raises(InputError, match=r"gt has no subset 'traning'.*mean 'training'"):
        select(videos, ["val", "traning"], "gt")


@pytest.mark.parametrize(
    "content",
    [
        {"a": 1.5, "007": {"duration": "2.125"}},
        'id,text,length\na,"x,\ny",1.5\n007,,2.125\nc,,\n',
        "\ufeffMy videos\n\nVideo ID;Duration (s)\r\na;1,5\r\n;\r\n007;2,125\r\n",
        "LENGTH\tvideo\n0:01.5\t a \n2.125\t007",
    ],
)
def test_durations_however_saved(tmp_path, content):
    assert read_durations(write(tmp_path / "lengths", content)) == {"a": 1.5, "007": 2.125}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id;length\na;1,234", "line 2.*thousands"),
        ("id;length\na;1,5\nb;1.234", "line 3.*thousands"),
        ("id,length\na,1,5", "line 2 has 3 cells"),
        ("id,length\na,1\na,2", "duration 2.0, but earlier 1.0"),
        ("id,length,length\na,1,2", "two columns"),
        ("id,length\na,1:75", "not a time"),
        ("id,length", "no durations"),
        ("a,1", "no column is the duration"),
    ],
)
def test_unclear_durations_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_durations(write(tmp_path / "lengths.csv", content))


def test_the_real_thumos_layouts_agree(reference):
    def read(*names):
        paths = [reference / "data/annotations/thumos14" / name for name in names]
        return {video.id: video for video in read_videos(paths)}

    reduced, official = read("Thumos14reduced-Annotations"), read("val", "test")
    for subset, counts in {"val": (200, 3007, 8), "test": (212, 3358, 20)}.items():
        videos = select(list(reduced.values()), [subset], "")
        relabelled = sum(set(v.labels) != {s.label for s in v.segments} for v in videos)
        assert (len(videos), sum(len(v.segments) for v in videos), relabelled) == counts
    assert official.keys() - reduced.keys() == {"video_test_0001292"}
    assert len(read("gt_210.json")) == 410
    for layout in (reduced, read("gt_210.json"), read("gt_212.json")):
        for key, video in layout.items():
            assert collections.Counter(video.segments) == collections.Counter(
                official[key].segments
            )
    tests = select(list(official.values()), ["test"], "")
    ambiguous = [len(video.ambiguous) for video in tests if video.ambiguous]
    assert (sum(ambiguous), len(ambiguous)) == (99, 37)
    assert all(v.ambiguous == reduced[v.id].ambiguous for v in tests if v.id in reduced)


def test_real_activitynet_defects_and_charades_durations(reference):
    folder = reference / "data/annotations"
    sentences = describe_defects(read_videos([folder / "activitynet/v1-3.json"]))
    assert [sentence.split()[0] for sentence in sentences] == ["12", "215"]
    lengths = read_durations(folder / "charades_sta/Charades_v1_test.csv")
    assert (len(lengths), lengths["YSKX3"]) == (1863, 16.62)
