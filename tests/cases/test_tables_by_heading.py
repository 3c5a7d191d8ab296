"""Tables whose columns take their roles from their headings, or from `data.columns`."""

import numpy as np
import pytest

from owtal_jax.core.annotations import read_queries, read_videos
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Point, Segment, Video
from owtal_jax.core.errors import InputError
from tests.cases.test_misread_tables import merged
from tests.mappings import pasted

GROOM, REAR = Segment(4, 9.5, "groom"), Segment(20, 24, "rear")


@pytest.fixture
def second(reference):
    return reference / "cases/second"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return save


def read(path, columns=None, **options):
    return read_videos([path], options=LabelOptions.parse(columns, **options))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("start_and_length.csv", (GROOM, REAR)),
        ("start_stop_rows.csv", (GROOM, REAR)),
        ("recording_heading.csv", (GROOM,)),
        ("last_frame_included.csv", (GROOM, Segment(20, 20.033333, "rear"))),
        ("numbers_in_a_name.csv", (Segment(4, 9.5, "combo 1 2"),)),
    ],
)
def test_the_cases_that_are_read(second, name, expected):
    video = read(second / name)[0]
    assert (video.id, video.segments, video.points) == ("clip_0", expected, ())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("other_rows_decide.csv", "'start', 'end' may be :frames or :s"),
        ("serial_numbers.csv", "'id', 'name' are two columns for the video"),
        ("filming_time.csv", "'20240101_100000' is not a time"),
        ("times_in_brackets.csv", "seems to hold times"),
        ("in_out.csv", "'In', 'Out' may hold times"),
        ("datavyu_codes.csv", "no column is the label"),
    ],
)
def test_the_cases_that_are_refused(second, name, cause):
    with pytest.raises(InputError, match=rf"(?s){cause}.*Headings found.*data\.columns="):
        read(second / name)


def test_the_refused_cases_are_read_with_a_mapping(second):
    assert pasted(second / "in_out.csv", "start", "end") == read(second / "truth.csv")
    assert pasted(second / "serial_numbers.csv", "ignore", "video")[0].id == "clip_0"
    video = read(
        second / "other_rows_decide.csv", "start=start:frames,end=end:frames,duration=duration:s"
    )[0]
    assert video.segments == (Segment(0.4, 2, "run"),)
    assert pasted(second / "times_in_brackets.csv")[0].segments[0] == Segment(1.9, 5, "Slip (back)")
    assert read(second / "filming_time.csv", "ignore=timestamp")[1] == Video(
        "clip_1", labels=("rear",)
    )
    video = read(second / "datavyu_codes.csv", "start=onset:ms,end=offset:ms,label=hand")[0]
    assert video.segments == (Segment(4, 9.5, "right"), Segment(20, 24, "left"))


def test_the_case_of_sessions(second):
    assert [(v.subset, len(v.labels)) for v in read(second / "session_column.csv")] == [
        (None, 1)
    ] * 3


@pytest.mark.parametrize("mark", [",", ";", "\t", "xlsx"])
@pytest.mark.parametrize(
    "header",
    [
        ["Aufnahme", "Anfang", "Ende", "Verhalten", "Ort"],
        ["Vidéo", "Début : s", "Fin = s", "L'action + objet", "$lieu"],
        ["動画", "開始", "終了", "行動", "場所"],
        ["वीडियो", "आरंभ", "अंत", "क्रिया", "स्थान"],
        ["Видео", "Время", "Время", "🏃", "?"],
    ],
)
def test_the_mapping_for_foreign_headings_works_once_it_is_filled_in(saved, tmp_path, header, mark):
    rows = [
        ["Studie 3"],
        header,
        ["a.mp4", "4", "9.5", "groom", "lab"],
        ["a.mp4", "20", "24", "rear", "x"],
    ]
    text = "\n".join(map(mark.join, rows))
    path = merged(tmp_path / "t.xlsx", rows) if mark == "xlsx" else saved(text)
    (video,) = pasted(path, "video", "start", "end", "label", cause=header[0])
    assert (video.id, video.segments) == ("a", (GROOM, REAR))
    queries = pasted(path, "video", "start", "end", "query", read=read_queries)
    assert [(q.text, q.moments) for q in queries] == [("groom", ((4, 9.5),)), ("rear", ((20, 24),))]


def test_observers_event_log(saved):
    path = saved(
        "Date_dmy;Time_Absolute_hms;Time_Relative_hmsf;Time_Relative_sf;Duration_sf;Observation;"
        "Event_Log;Subject;Behavior;Event_Type\n"
        "01-02-2024;14:00:04;00:00:04.000;4;5,5;a;Event log;Ann;groom;State start\n"
        "01-02-2024;14:00:05;00:00:05.000;5;1;a;Event log;Bo;groom;State start\n"
        "01-02-2024;14:00:06;00:00:06.000;6;0;a;Event log;Bo;groom;State stop\n"
        "01-02-2024;14:00:07;00:00:07.000;7;0;a;Event log;Ann;bite;Point\n"
        "01-02-2024;14:00:09;00:00:09.500;9,5;0;a;Event log;Ann;groom;State stop\n"
    )
    columns = "video=Observation,time=Time_Relative_sf"
    with pytest.raises(InputError, match="several subjects"):
        read(path, columns)
    (video,) = read(path, f"{columns},subject=Ann")
    assert (video.segments, video.points) == ((GROOM,), (Point(7, "bite"),))
    assert read(path, f"{columns},subject=*")[0].segments == (Segment(5, 6, "groom"), GROOM)
    with pytest.raises(InputError, match="no subject 'Anna'"):
        read(path, f"{columns},subject=Anna")


@pytest.mark.parametrize("times", ["4000,9500", "00:00:04:000,00:00:09:500"])
def test_datavyus_export_for_each_video(saved, times):
    header = "act.ordinal,act.onset,act.offset,act.code01,\n"
    saved(f'{header}1,{times},"groom",\n', "codes/day1/a.csv")
    saved(f'{header}1,20000,24000,"rear",\n', "codes/day1/b.mp4.csv")
    folder = saved(header, "codes/day1/c.csv").parent.parent
    videos = read(folder, "start=act.onset:ms,end=act.offset:ms,label=act.code01")
    assert [(v.id, v.segments) for v in videos] == [
        ("day1/a", (GROOM,)),
        ("day1/b", (REAR,)),
        ("day1/c", ()),
    ]


def test_a_file_for_each_video(saved):
    paths = [saved(f"start,end,label\n4,9.5,{name}", f"l/{name}/clip.csv") for name in ("x", "y")]
    assert [(v.id, v.labels) for v in read(paths[0].parent.parent)] == [
        ("x/clip", ("x",)),
        ("y/clip", ("y",)),
    ]
    paths = [saved("start,end,label\n4,9.5,groom", name) for name in ("a.csv", "b.csv")]
    assert [(v.id, v.segments) for v in read_videos(paths)] == [("a", (GROOM,)), ("b", (GROOM,))]
    path = saved("Aufnahme,start,end,label\nb,4,9.5,groom")
    assert pasted(path, "video", cause="no column is the video")[0].id == "b"
    assert read(path, "video=*")[0].id == "t"


@pytest.mark.parametrize(
    ("code", "fps", "frame"),
    [
        ("00:00:04:12", 25, 112),
        ("00:01:00:00", 29.97, 1800),
        ("00:01:00;02", 29.97, 1800),
        ("00:10:00;00", 29.97, 17982),
    ],
)
def test_timecodes(saved, code, fps, frame):
    (video,) = read(saved(f"video,timecode,label,fps\na,{code},run,{fps}"))
    assert video.points[0].time_s == pytest.approx(frame / fps)


def test_frames_are_their_own_videos(saved):
    frames = {"a": np.arange(201) / 25, "b": np.arange(201) / 30, "c": np.arange(201) ** 2 / 2500}
    path = saved("video,start_frame,duration (frames),label\na,100,25,x\nb,120,30,x\nc,100,50,x")
    videos = read(path, frames_of=frames.get)
    assert [(v.segments[0].start_s, v.segments[0].end_s) for v in videos] == [
        (4, 5),
        (4, 5),
        (4, 9),
    ]
    path = saved("video,time,label\na,00:00:04:15,x\nb,00:00:04:15,x")
    assert [v.points[0].time_s for v in read(path, frames_of=frames.get)] == [4.6, 4.5]


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("video,time,label,status\na,1,run,start", None, "line 2 starts run, which never stops"),
        ("video,time,label,status\na,1,run,stop", None, "line 2 stops run, which has not started"),
        ("video,time,label,Art\na,1,run,START\na,2,run,STOP", None, "'Art' may hold the status"),
        ("video,label,Teil\na,run,train\nb,run,test", None, "'Teil' may hold the subset"),
        ("video,time,label,fps\na,00:00:01:25,run,25", None, "no timecode at 25"),
        ("video,label,Behavior\na,run,sit", "label=Behaviur", "Did you mean 'Behavior'"),
        ("video,label\na,run", "lable=label", "lable=label is no role"),
        ("video,Tat\na,run", "label=Tat,video=Tat", "has another role"),
        ("4,9.5,groom", None, "no header row"),
        ("4,9.5,groom\n20,24,rear", None, "no header row"),
        ("video,Tat\na,run", "ROLE=Tat", "replace ROLE"),
    ],
)
def test_a_refusal_names_its_cause(saved, text, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(text), columns)


def test_own_words_for_start_and_stop(saved):
    path = saved("video,time,label,Art\na,4,groom,an\na,9.5,groom,aus")
    assert read(path, "status=Art:an/aus")[0].segments == (GROOM,)


def test_one_mapping_serves_a_foreign_table_and_a_plain_one(saved):
    paths = [saved("video,In,Out,Tat\na,4,9.5,groom"), saved("video,label\nb,rear", "tags.csv")]
    videos = read_videos(paths, options=LabelOptions.parse("start=In,end=Out,label=Tat"))
    assert [video.labels for video in videos] == [("groom",), ("rear",)]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("start,end,duration", "0,2,2", "4,9.5,5.5"),
        ("start,end,length", "0:00,0:02,0:02", "0:04,0:09.5,0:05.5"),
        ("start_ms,end_ms,duration", "0,2000,2000", "4000,9500,5500"),
        ("start_frame,end_frame,fps,duration", "0,20,10,20", "40,95,10,55"),
        ("start_frame,end_frame,fps,n_frames", "0,20,10,20", "40,95,10,55"),
        ("start_frame,fps,num_frames", "0,10,20", "40,10,55"),
    ],
)
def test_a_duration_that_repeats_the_times_is_not_the_videos(saved, header, first, second):
    videos = read(saved(f"video,{header},label\na,{first},rear\nb,{second},groom"))
    assert [(v.duration_s, *v.segments) for v in videos] == [
        (None, Segment(0, 2, "rear")),
        (None, GROOM),
    ]


def test_a_duration_that_may_be_either_is_asked_about(saved):
    whole = "video,start,end,duration,label\na,0,60,60,rear"
    assert pasted(saved(whole), cause="may be each video's")[0].duration_s == 60
    assert [v.duration_s for v in read(saved(f"{whole}\nb,4,9.5,30,groom"))] == [60, 30]
    (video,) = read(saved("start,end,duration,label\n0,2,2,rear", "each/a.csv").parent)
    assert (video.duration_s, video.segments) == (None, (Segment(0, 2, "rear"),))
    mixed = saved(f"{whole}\nb,4,9.5,30,groom\nc,4,9.5,5.5,groom")
    assert {v.duration_s for v in pasted(mixed, cause="on every row")} == {None}


@pytest.mark.parametrize(
    ("text", "roles", "cause"),
    [
        ("id,movie,start,end,label\n1,a.mp4,4,9.5,groom", ("ignore", "video"), "may be the video"),
        ("video,start_ms,duration,label\na,4000,5500,groom", (), "in the same unit"),
        ("video,time,label,state\na,4,groom,on\na,9.5,groom,off", ("status",), "hold the status"),
        ("video,start,end,label,start2,end2\na,4,9.5,groom,20,24", (), "may hold times"),
    ],
)
def test_the_printed_mapping_settles_a_doubt(saved, text, roles, cause):
    assert pasted(saved(text), *roles, cause=cause) == [
        Video("a", labels=("groom",), segments=(GROOM,))
    ]


def test_a_row_of_classes_that_are_named_like_headings(saved):
    path = saved("file,label 1,label 2,remarks\na,activity,end,dark")
    assert pasted(path, cause="both look like the header")[0].labels == ("activity", "end")


def test_a_misspelt_unit_is_not_passed_over(saved):
    with pytest.raises(InputError, match=":frame, which is no unit of start"):
        read(saved("video,start,end,label\na,100,125,run"), "start=start:frame,end=end:frame")
