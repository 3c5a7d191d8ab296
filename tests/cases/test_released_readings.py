"""Files that the release read rightly, and that look like a layout which it did not read."""

import json
import logging

import pytest

from owtal_jax.core.annotations import LabelOptions, read_queries, read_videos, units
from owtal_jax.core.annotations.records import Point, Segment, Video
from owtal_jax.core.errors import InputError
from tests.cases.test_misread_tables import merged
from tests.mappings import pasted


@pytest.fixture
def saved(tmp_path, caplog):
    caplog.set_level(logging.INFO)

    def save(content, name="t.csv"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return save


def ignoring(path, ignored, others=""):
    """A table that is refused with its headings, and then read with some of them ignored."""
    with pytest.raises(InputError, match="Headings found"):
        read_videos([path])
    return read_videos([path], options=LabelOptions.parse(f"ignore={ignored}{others}"))


@pytest.mark.parametrize(
    ("header", "first", "second", "duration"),
    [
        ("timestamp", "14:32:05", "09:15:44", None),
        ("timestamp", "14:32:05", "unknown", None),
        ("timestamp", "14:32:05", "00:10:04", 30),
        ("time", "14:32", "09:15", 30),
        ("timestamp", "20240301", "20240302", 30),
        ("timestamp", "2024-03-01 14:32:05", "2024-03-02T09:15:44Z", 30),
        ("started,ended", "14:30:00,14:30:30", "09:00:00,09:00:20", None),
        ("start_timestamp,end_timestamp", "1700000000,1700000030", "1700000100,1700000130", 30),
        ("timepoint", "1", "2", None),
        ("start position,end position", "3,1", "2,4", None),
        ("", "blurry", "", None),
        ("Unnamed: 2", "too dark", "sit", None),
        (",", ",sit", ",run", None),
    ],
)
def test_a_column_beside_tags_stops_until_it_is_ignored(saved, header, first, second, duration):
    length = duration or ""
    text = f"video,label,{header},duration\na,run,{first},{length}\nb,sit,{second},{length}"
    assert ignoring(saved(text), "#3+#4" if "," in header else "#3") == [
        Video("a", None, duration, ("run",)),
        Video("b", None, duration, ("sit",)),
    ]


def test_times_of_day_and_notes_beside_segments(saved):
    text = "video,timestamp,start,end,label,\na,14:32:05,1,2,run,dark\nb,09:15:44,,,sit,"
    assert ignoring(saved(text), "timestamp+#6") == [
        Video("a", labels=("run",), segments=(Segment(1, 2, "run"),)),
        Video("b", labels=("sit",)),
    ]


def test_clocks_within_the_videos_stay_points(saved):
    (video,) = read_videos([saved("video,timestamp,label,duration\na,05:00:00,run,06:00:00")])
    assert video.points == (Point(18000, "run"),)


def test_late_clocks_are_not_taken_for_frames_once_the_lengths_are_known(saved):
    videos = read_videos([saved("video,time,label\na,14:32,run")])
    units.check_within(videos, "", {"a": 30})
    assert videos[0].labels == ("run",)
    with pytest.raises(InputError, match="look like frames"):
        units.check_within(read_videos([saved("video,time,label\na,872,run")]), "", {"a": 30})


def test_whole_seconds_beside_a_rate_are_refused_only_if_the_video_is_far_shorter(saved):
    videos = pasted(saved("video,start,end,duration,label,fps\na,60,180,450,run,30"))
    assert videos[0].segments == (Segment(60, 180, "run"),)
    units.check_within(videos, "", {"a": 450})
    with pytest.raises(InputError, match="look like frames"):
        units.check_within(videos, "", {"a": 15})


def test_clocks_past_their_own_segments_length_are_no_times_of_day(saved):
    text = "video,label,start_timestamp,end_timestamp,duration\na,run,00:00:45,00:00:48,3"
    assert read_videos([saved(text)]) == [
        Video("a", labels=("run",), segments=(Segment(45, 48, "run"),))
    ]


@pytest.mark.parametrize("late", ["1:05", "5:00:00"])
def test_one_late_clock_does_not_cost_the_other_points(saved, late):
    text = f"video,time,label,duration\na,12.5,run,60\nb,40,run,60\nc,{late},run,60"
    assert [video.points for video in read_videos([saved(text)])][:2] == [
        (Point(12.5, "run"),),
        (Point(40, "run"),),
    ]


def test_notes_beside_sentences(saved):
    (query,) = pasted(saved("video,start,end,query,\na,1,2,he runs,blurry"), read=read_queries)
    assert query.text == "he runs"


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("fps", "variable", "30"),
        ("fps", "0", "30"),
        ("fps,FPS", "30,30", "30,30"),
        ("duration_ms", "300", "2000"),
        ("phase", "training", "test"),
    ],
)
def test_columns_that_only_describe_the_segments(saved, header, first, second):
    text = f"video,start,end,label,{header}\na,10,14,run,{first}\na,20,24,run,{second}"
    segments = Segment(10, 14, "run"), Segment(20, 24, "run")
    assert pasted(saved(text)) == [Video("a", labels=("run",), segments=segments)]


def test_headings_and_cells_merged_over_two_columns(tmp_path):
    rows = [["video", None, "label"], ["a", None, "run"], ["b", None, "sit"]]
    path = merged(tmp_path / "t.xlsx", rows, "A1:B1", "C1:D1", "A2:B2", "C2:D2")
    assert read_videos([path]) == [Video("a", labels=("run",)), Video("b", labels=("sit",))]


@pytest.mark.parametrize(
    "notes", [{"fps": 30, "frame_count": -1}, {"video_duration": "n/a"}, {"fps": 0}, {"fps": None}]
)
def test_json_keys_that_hold_no_length_or_rate(saved, notes):
    entry = {"timestamps": [[2.5, 40]], "sentences": ["he runs"], "labels": ["run"], **notes}
    path = saved({"a": entry}, "t.json")
    assert read_videos([path]) == [Video("a", labels=("run",))]
    queries = read_queries([path], options=LabelOptions(unit="seconds"))
    assert [(q.moments, q.duration_s) for q in queries] == [(((2.5, 40),), None)]


def test_a_log_beside_class_folders(saved):
    saved("a", "run/a.mp4"), saved("b", "sit/b.mp4")
    videos = read_videos([saved("ok\n" * 4, "log.txt").parent])
    assert videos == [Video("a", labels=("run",)), Video("b", labels=("sit",))]
