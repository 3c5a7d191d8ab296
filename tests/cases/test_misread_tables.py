"""Tables that were once misread in silence, and others of the same kinds."""

import csv
import logging

import openpyxl
import pytest

from owtal_jax.core import annotations
from owtal_jax.core.annotations import LabelOptions, read_queries, read_videos
from owtal_jax.core.annotations.records import Point, Segment
from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation.outputs import Span, VideoSpans
from owtal_jax.core.presentation.outputs import table as written
from tests.mappings import pasted

JUMP = (Segment(2, 6, "jump"),)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return save


def tags(path):
    return {video.id: "+".join(video.labels) for video in read_videos([path])}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("merged_labels.xlsx", {"a": "run", "b": "run", "c": "run", "d": "jump"}),
        ("list_in_a_cell.csv", dict.fromkeys("abcd", "jump+run") | {"e": ""}),
        ("own_output.csv", {"v0": "jump, high", "v1": "none"}),
    ],
)
def test_the_cases_of_tags(reference, name, expected):
    assert tags(reference / "cases" / name) == expected


@pytest.mark.parametrize("name", ["timestamp_columns.csv", "timestamp_and_frame_columns.csv"])
def test_the_cases_of_timestamps(reference, name):
    videos = read_videos([reference / "cases" / name])
    assert [video.segments for video in videos] == [JUMP, (Segment(2, 6, "run"),)]


def test_the_case_of_segments_in_a_cell(reference):
    *_, last = read_videos([reference / "cases/segments_in_a_cell.csv"])
    assert last.segments == (Segment(2.1, 5.2, "c001"), Segment(2.5, 6, "c002"))
    assert (last.id, last.duration_s) == ("clip2", 15)


@pytest.mark.parametrize(
    ("read", "name", "message"),
    [
        (read_videos, "blank_headings.csv", "column 3, column 4 may hold labels under no heading"),
        (read_queries, "stray_quote.csv", "line 2 opens a quote"),
        (read_videos, "windows_1252.csv", "line 2: this is not UTF-8"),
    ],
)
def test_the_cases_that_are_refused(reference, read, name, message):
    with pytest.raises(InputError, match=message):
        read([reference / "cases" / name])


def test_charades_own_table(reference):
    path = reference / "data/annotations/charades_sta/Charades_v1_test.csv"
    with path.open() as file:
        rows = list(csv.DictReader(file))
    videos = read_videos([path])
    assert len({label for video in videos for label in video.labels}) == 157
    for video, row in zip(videos, rows, strict=True):
        listed = [action.split() for action in row["actions"].split(";") if action]
        assert set(video.segments) == {Segment(float(a), float(b), c) for c, a, b in listed}
        assert (video.id, video.duration_s) == (row["id"], float(row["length"]))
    with pytest.raises(InputError, match="Give Charades-STA's"):
        read_queries([path])


def test_epic_kitchens_gives_labels_and_queries(saved):
    path = saved(
        "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,"
        "start_frame,stop_frame,narration,verb,verb_class,noun,noun_class,all_nouns\n"
        "P9_1_0,P9,P9_1,00:00:02.5,00:00:02.00,00:00:06.00,120,360,jump rope,jump,1,rope,0,['rope']"
    )
    (video,), (query,) = (
        read_videos([path], options=LabelOptions(group_by="participant_id")),
        read_queries([path]),
    )
    assert (video.id, video.segments, video.points, video.group) == ("P9_1", JUMP, (), "P9")
    assert (query.video, query.text, query.moments) == ("P9_1", "jump rope", ((2, 6),))


@pytest.mark.parametrize(
    ("header", "row", "fps"),
    [
        ("segment_start,segment_end", "2,6", None),
        ("Time in,Time out", "0:02,0:06", None),
        ("start (ms),end (ms)", "2000,6000", 25),
        ("start,end", "2000 ms,6000 ms", None),
        ("start_frame,end_frame", "50,150", 25),
        ("first frame,last frame,Frame rate", "60,179,30 fps", 25),
        ("frame_start,frame_end,fps", "25,75,25/2", None),
        ("start,end", "50,150", 25),
        ("start,end,fps", "2000,6000,30", 1000),
        ("start,end", "0:02,0:06", 25),
        ("start (s),end (s)", "2,6", 25),
        ("start,end,start_frame,end_frame", "2,6,50,150", 25),
        ("start,end,start_frame,end_frame", ",,50,150", 25),
        ("start,end,fps", "2,0:06,30", None),
        ("start,duration", "2,4", None),
        ("start (ms),length (ms)", "2000,4000", None),
        ("start_frame,duration (frames)", "50,100", 25),
        ("start,end", "00:00:02:00,00:00:06:00", 25),
    ],
)
def test_times_under_other_headings_and_in_other_units(saved, header, row, fps):
    assert (
        read_videos([saved(f"video,label,{header}\na,jump,{row}")], options=LabelOptions(fps=fps))[
            0
        ].segments
        == JUMP
    )
    (query,) = read_queries(
        [saved(f"video,query,{header}\na,jump,{row}")], options=LabelOptions(fps=fps)
    )
    assert query.moments == ((2, 6),)


def test_points_and_durations_in_other_units(saved):
    text = "video,frame,label,fps,num_frames\na,50,jump,25,500\na,75,run,,"
    (video,) = read_videos([saved(text)])
    assert (video.points, video.duration_s) == ((Point(2, "jump"), Point(3, "run")), 20)
    (video,) = read_videos([saved("video,time_ms,label,duration_ms\na,1500,jump,9000")])
    assert (video.points, video.duration_s) == ((Point(1.5, "jump"),), 9)
    (video,) = read_videos(
        [saved("video,start,end,duration,label\na,50,150,101,jump")],
        options=LabelOptions.parse("ignore=duration", fps=25),
    )
    assert (video.segments, video.duration_s) == (JUMP, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("video,label,notes\na,run,\nb,name,event of note", "run"),
        ("video,label,verified\na,1,yes\nb,0,no", "1"),
        ('video,label\na,"[""caf\\u00e9"", ""a, b""]"', "a, b+café"),
        ('video,label\na,"c(""run"", ""sit"")"', "run+sit"),
        ("video,label\na,[run]\nb,[sit]", "run"),
        ("video,label\na,[3 14]", "14+3"),
        ('video,label\na,"(left) lift, drop (right)"', "(left) lift+drop (right)"),
        ('video,label\na,"""a, b""; ""none""; 12"""', '12"+a, b+none'),
        ('video,label\na,"run, hop\nsit, lie"', "hop+lie+run+sit"),
        ("video,label\na,ages 3-5", "ages 3-5"),
    ],
)
def test_tags_that_could_be_taken_for_something_else(saved, text, expected):
    assert tags(saved(text))["a"] == expected


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [("split", "Train", "test"), ("is_test", "0", "1"), ("is_train", "x", "")],
)
def test_subsets_under_other_headings(saved, header, first, second):
    videos = read_videos([saved(f"video,run,{header}\na,1,{first}\nb,0,{second}")])
    assert [(v.subset, v.labels) for v in videos] == [("train", ("run",)), ("test", ())]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "File,Category\nmine.xlsx,sport\nvideo,label\na,run",
            "line 3 and .*line 1 both look like",
        ),
        ("video,label\nclip,event\nb,run", "line 2 and .*line 1 both look like"),
        ("video,run,,sit\na,1,1,0", "column 3 may hold labels under no heading"),
        ("video,label,Unnamed: 2\na,run,sit\nb,sit,", "labels under no heading"),
        ("video,run,class\na,1,1\nb,1,0", "'class' holds only ticks"),
        ("video,start,stop,turn\na,0,1,1", "'start', 'stop' holds only ticks"),
        ('video,label\na,"run\nb,sit\nc,hop"', "line 2 opens a quote"),
        ('video,label\na,run\nb,"\nc,"\nd,sit', "line 3 opens a quote"),
        ('video,label\n"a,run\nb",sit', "line 2 opens a quote"),
        ('video,label\na,run"', "stray quote"),
        ("video,label,notes\na,[run,sit]", "stray quote or bracket"),
        ("video,label\na,{'run': 1}", "not a plain list"),
        ("video,label\na,\"[['run', 1, 2]]\"", "not a plain list"),
        ("video,label\na,c1 0.5 2.0\nb,c1 0.5", "line 3.*seems to hold times"),
        ("video,start_frame,end_frame,label\na,1,9,run", "states no frame rate"),
        ("video,start,end,label,fps\na,60,180,run,30", "may be :frames or :s"),
        ("video,start_frame,end_frame,length,label,fps\na,60,180,450,run,30", "'length' may be"),
        ("video,start_frame,end_frame,label,fps\na,1,9,run,fast", "not a frame rate"),
        (
            "video,start_frame,end_frame,label,fps\na,1,9,run,25\na,1,9,sit,30",
            "several frame rates",
        ),
        ("video,start_ms,end_ms,label\na,500,1.500,run", "thousands"),
        ("video,label,timestamp\na,run,1699999999", "under 'timestamp' is past any video's end"),
        ("video,start_ms,end,label\na,500,2,run", "in the same unit"),
        ("video,start_min,start_sec,end_min,end_sec,label\na,1,5,1,9,run", "not in seconds"),
    ],
)
def test_what_is_unclear_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_videos([saved(text)])


@pytest.mark.parametrize(
    ("header", "row", "fps"),
    [
        ("start (frames),end (frames),duration (frames),fps", "60,180,450,30", None),
        ("start,end,duration (frames)", "60,180,450", 30),
        ("start,end,duration (s)", "60,180,15", 30),
        ("start (s),end (s),duration,fps", "2,6,15,30", None),
    ],
)
def test_a_duration_beside_a_rate(saved, header, row, fps):
    (video,) = read_videos(
        [saved(f"video,label,{header}\na,jump,{row}")], options=LabelOptions(fps=fps)
    )
    assert (video.segments, video.duration_s) == (JUMP, 15)


def test_a_fraction_is_no_frame(saved):
    with pytest.raises(InputError, match=r"2\.5 is not a whole one"):
        read_videos(
            [saved("video,start_frame,end_frame,label\na,2.5,6,run")], options=LabelOptions(fps=25)
        )


def merged(path, rows, *ranges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def test_merged_titles_headings_videos_and_ticks(tmp_path):
    rows = [["Video"], ["video", "Time", None, "Tags"], [None, "start", "end", "jump", "run"]]
    rows += [["a", 2, 6, "x"], [None, 7, 8, "x"]]
    path = merged(tmp_path / "t.xlsx", rows, "A1:H1", "A2:A3", "B2:C2", "D2:E2", "A4:A5", "D5:E5")
    assert read_videos([path])[0].segments == (*JUMP, Segment(7, 8, "jump"), Segment(7, 8, "run"))


def test_each_column_is_named_once_with_a_sample_row(saved, caplog):
    caplog.set_level(logging.INFO)
    extra = [f"extra {letter}" for letter in "abcdefghijkl"]
    header = ["file", "begin", "stop", "action", "split", *extra]
    read_videos([saved(",".join(header) + "\nidle.mp4,,,,test\na.mp4,0:02,0:06,jump,train")])
    assert [caplog.text.count(repr(heading)) for heading in header] == [1] * len(header)
    assert "'begin' as start:s" in caplog.text
    assert "line 3 is read as: video 'a', 'jump', 2 s to 6 s, train." in caplog.text


@pytest.mark.parametrize("details", [{}, {"novelty": 1.0}])
def test_our_own_table_reads_back(tmp_path, details):
    names = ["jump, high", "none", "-", "a;b", "[a]", "('a',)", '"a"', 'a"', "'=1", "=1", "#N/A"]
    names += ["c1 0.5 2.0", "1", "x", "'a'"]
    for own in [names, *([name] for name in names)]:
        videos = [VideoSpans("a", [Span(2, 6, name, 1.0, details) for name in own])]
        written.write(tmp_path / "t.csv", videos)
        written.write_summary(tmp_path / "s.csv", videos)
        assert read_videos([tmp_path / "t.csv"])[0].segments == tuple(Segment(2, 6, n) for n in own)
        assert read_videos([tmp_path / "s.csv"])[0].labels == tuple(sorted(own))


@pytest.mark.parametrize(
    "text",
    [
        "# video, label, times in s\nvideo,start,end,label\na,2,6,jump",
        "Name:,Anna,Activity:,Gym\nvideo,start,end,label\na,2,6,jump",
        "Project,Name,Category,Date,Version\nvideo,start,end,label\na,2,6,jump",
        "Study,Category,Date,Name\nvideo,start,end,label,\na,2,6,jump",
        "Video,Labels,Draft,2024\n\nfile,start,end,label\na,2,6,jump",
        "Name,Anna,Year,2024\nvideo,start,end,jump\na,2,6,1",
        "Video,Draft,Year,Tags\nvideo,start,end,jump\na,2,6,1",
        "File,Action,Draft,\nvideo,start,end,label\na,2,6,jump",
        "| video | start | end | label |\n|:--|---|---| --: |\n| a | 2 | 6 | jump |",
    ],
)
def test_lines_around_the_header_are_no_videos(saved, text):
    assert [video.segments for video in read_videos([saved(text)])] == [JUMP]


@pytest.mark.parametrize(
    "text", ["video,label\nclip,run", "video,run\nclip,x", "video,label,kind\nclip,run,file"]
)
def test_a_video_may_be_called_like_a_heading(saved, text):
    assert tags(saved(text)) == {"clip": "run"}


def test_captions_in_whole_seconds_may_state_a_rate(tmp_path):
    path = tmp_path / "captions.json"
    path.write_text('{"a": {"fps": 30, "timestamps": [[2, 7]], "sentences": ["a dog runs"]}}')
    with pytest.raises(InputError, match="unit=seconds"):
        read_queries([path])
    assert read_queries([path], options=LabelOptions.parse("unit=seconds"))[0].moments == ((2, 7),)


def test_classes_called_0_and_1_stay_classes_beside_other_digits(tmp_path):
    (tmp_path / "t.csv").write_text("video,label,fold\na,0,1\nb,1,0\n")
    assert [v.labels for v in annotations.read_videos([tmp_path / "t.csv"])] == [("0",), ("1",)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tag_named_activity.csv", ["activity+rest", "activity+feeding", "rest"]),
        ("tags_named_start_stop.csv", ["start+stop", "stop+turn", "start"]),
    ],
)
def test_the_cases_of_tags_that_are_called_like_roles(reference, name, expected):
    videos = pasted(reference / "cases" / name, cause="may be a tag")
    assert ["+".join(video.labels) for video in videos] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("video,event,set,length,name,note\na,1,1,1,1,1", "event+length+name+note+set"),
        ("video,time in ms,stop\na,500,1", "stop"),
        ("video,rest,activity\na,x,\nb,,", "rest"),
        ("video,time out,🏃\na,1,1\nb,0,1", "time out+🏃"),
        ("video,run,train,test\na,1,1,0\nb,1,0,1", "run"),
        ("video,run,sit,notes,place\na,TRUE,yes,dark,gym\nb,FALSE,NA,,park", "run+sit"),
        ("video,label\na,[noise]\nb,sit", "noise"),
    ],
)
def test_the_printed_mapping_settles_what_may_be_a_tag(saved, text, expected):
    assert "+".join(pasted(saved(text))[0].labels) == expected


@pytest.mark.parametrize(
    ("header", "row"), [("Anfang,Ende", "2,6"), ("when", "0:02"), ("span", "2-6"), (",x", "hi,")]
)
def test_an_unused_column_that_may_matter_stops_until_it_is_ignored(saved, header, row):
    (video,) = pasted(saved(f"label,video,{header}\njump,a,{row}"), cause="but has no role")
    assert video.labels == ("jump",)


def test_a_tag_may_be_called_like_a_second_end(saved):
    (video,) = pasted(saved("video,start,end,stop\na,2,6,1"), "end", "tags", cause="two columns")
    assert video.segments == (Segment(2, 6, "stop"),)


def test_times_in_a_name_are_read_only_if_asked(saved):
    path = saved("video,label\na,speed 0.5-1.0")
    assert pasted(path, cause="seems to hold times")[0].segments == (Segment(0.5, 1, "speed"),)
    (video,) = read_videos([path], options=LabelOptions.parse("label=label:text"))
    assert (video.labels, video.segments) == (("speed 0.5-1.0",), ())


def test_an_events_duration_is_not_its_videos(saved):
    path = saved("video,time,duration,label\na,2,4,run\nb,10,3,jump\n")
    found = pasted(path, cause="seems to be each action's")
    assert [(v.points[0].time_s, v.duration_s) for v in found] == [(2, None), (10, None)]
    found = read_videos([path], options=LabelOptions.parse("start=time"))
    assert [v.segments for v in found] == [(Segment(2, 6, "run"),), (Segment(10, 13, "jump"),)]
