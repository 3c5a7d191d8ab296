"""The label file under edits, other writers and the user's own columns."""

import concurrent.futures
import csv
import io
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from owtal_jax import InputError
from owtal_jax.app.labels import Labels
from owtal_jax.app.marks import Change, ConflictError, Mark, is_settled
from owtal_jax.core import annotations
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Point, Segment
from tests.test_released import RELEASED

FILES = {"a": "a.mp4", "b": "deep/b.avi", "=c": "=c.mp4"}
JUMP = Mark(1.0, 2.5, "jump")


def add(labels, video, *mark):
    return labels.edit([Change(video, after=Mark(*mark))])


def test_train_reads_what_was_marked(tmp_path):
    labels = Labels(path := tmp_path / "labels.csv", FILES)
    assert not path.exists()
    add(labels, "a", 1.234, 2.5, " =kick  é ")
    add(labels, "a", 4, None, "wave")
    add(labels, "a", 6, 7, "wave", True)
    labels.edit([Change("=c", checked=True)])
    assert "\n'=c.mp4" in (text := path.read_text("utf-8-sig")) and ",'=kick é," in text
    a, c = annotations.read_videos([path])
    assert (a.segments, a.points) == ((Segment(1.23, 2.5, "=kick é"),), (Point(4, "wave"),))
    assert a.is_partial and c.is_empty and c.id == "=c"
    assert Labels(path, FILES).current().videos == labels.current().videos


@pytest.mark.parametrize("name", ["=x", "'=x", "''-x", "' @x"])
def test_names_that_look_like_escaped_formulas_come_back_as_typed(tmp_path, name):
    add(Labels(path := tmp_path / "labels.csv", {name: f"{name}.mp4"}), name, 1, 2, name)
    assert Labels(path, {name: f"{name}.mp4"}).current().videos[name].marks == [Mark(1, 2, name)]
    (video,) = annotations.read_videos([path])
    assert (video.id, video.labels) == (name, (name,))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_users_rows_and_columns_are_kept(tmp_path, encoding):
    lines = ["Notes;File;Start (s);Stop;Behaviour;Duration", '"x; ""y""";a.mp4;1;2,5;jump;1,5']
    lines += ["elsewhere;gone.mp4;3;4;run;1", "ü;b;;;sit;"]
    (path := tmp_path / "labels.csv").write_text("\r\n".join(lines), encoding)
    path.chmod(0o640)
    labels = Labels(path, FILES)
    assert labels.current().videos["b"] == ([Mark(None, None, "sit", extra={0: "ü"})], True)
    labels.edit([Change("a", JUMP, Mark(1, 4.25, "hop")), Change("a", after=Mark(7, 8, "jump"))])
    assert list(csv.reader(io.StringIO(path.read_text("utf-8-sig")), delimiter=";")) == [
        [*lines[0].split(";"), "time", "rejected", "fully_checked"],
        ['x; "y"', "a.mp4", "1,00", "4,25", "hop", "3,25", "", "", "yes"],
        ["", "a.mp4", "7,00", "8,00", "jump", "", "", "", "yes"],
        [*lines[2].split(";"), "", "", ""],
        [*lines[3].split(";"), "", "", ""],
    ]
    assert path.stat().st_mode & 0o777 == 0o640
    assert len(annotations.read_videos([path])) == 3


def test_an_edit_changes_no_other_line(tmp_path):
    lines = ["Cage 3", "", "Film,Von,Bis,Was,Notiz", '"gone", 3,4,run,"two', 'lines"', ",,,,"]
    lines += ["a,1,2.5,jump,x", "b,5,6,sit", "Total,,12.5", ""]
    (path := tmp_path / "l.csv").write_text("\n".join(lines))
    options = LabelOptions.parse("video=Film,start=Von,end=Bis,label=Was")
    labels = Labels(path, FILES, options)
    labels.edit([Change("a", JUMP, Mark(1, 3, "hop"))])
    lines[2] += ",time,rejected,fully_checked"
    lines[4] += ",,,"
    lines[6:8] = ["a,1.00,3.00,hop,x,,,yes", "b,5,6,sit,,,,"]
    assert path.read_bytes().decode() == "\n".join(lines)
    assert Labels(path, FILES, options).current().videos == labels.current().videos


@pytest.mark.parametrize(
    ("header", "before", "after"),
    [
        ("start,duration", "1,1.5", "61.25,2.75"),
        ("start_ms,end_ms", "1000,2500", "61250,64000"),
        ("start,end", "0:01,0:02.5", "0:01:01.25,0:01:04.00"),
        ("start,end,start_frame,end_frame", "1,2.5,10,25", "61.25,64.00,,"),
    ],
)
def test_times_are_written_as_the_file_has_them(tmp_path, header, before, after):
    (path := tmp_path / "l.csv").write_text(f"video,label,{header}\na,jump,{before}\n")
    labels = Labels(path, FILES)
    labels.edit([Change("a", JUMP, moved := Mark(61.25, 64, "jump"))])
    add(labels, "a", 70, None, "nod")
    assert f"a,jump,{after},," in path.read_text()
    assert Labels(path, FILES).current().videos["a"].marks == [moved, Mark(70, None, "nod")]


def test_a_released_file_reads_as_it_did_and_an_undone_edit_restores_it(tmp_path):
    path = tmp_path / "l.csv"
    stored = shutil.copyfile(RELEASED / "labels1/review.csv", path).read_bytes()
    labels = Labels(path, {v: f"{v}.mp4" for v in ("v0", "day 2/v1", "v2", "v3")})
    assert labels.current().videos == {
        "v0": ([Mark(2.5, 6.5, "wave"), Mark(7, 8, "jump", True)], True),
        "day 2/v1": ([Mark(3.25, None, "=café")], False),
        "v2": ([Mark(None, None, "wave")], True),
        "v3": ([], True),
    }
    labels.edit(add(labels, "v0", 9, 10, "jump"))
    assert path.read_bytes() == stored


def test_a_path_from_the_table_names_its_video_in_the_copy_for_training(tmp_path):
    (tmp_path / "day2").mkdir()
    (path := tmp_path / "day2/l.csv").write_text("video,label\nclip.mp4,jump\n")
    videos = {f"{day}/clip": f"{day}/clip.mp4" for day in ("day1", "day2")}
    labels = Labels(path, videos, folder=tmp_path)
    assert list(labels.current().videos) == ["day2/clip"]
    assert b"\nday2/clip.mp4,jump," in labels.copy()


def test_a_removed_mark_leaves_its_note_to_no_other_mark(tmp_path):
    (path := tmp_path / "l.csv").write_text("video,start,end,label,note\na,1,2.5,jump,high\n")
    labels = Labels(path, FILES)
    undo = labels.edit([Change("a", JUMP)])
    assert "high" in path.read_text() and annotations.read_videos([path])[0].is_empty
    add(labels, "a", 5, 6, "run")
    labels.edit(undo)
    marks = labels.current().videos["a"].marks
    assert {m.label: m.extra for m in marks} == {"jump": {4: "high"}, "run": {}}
    assert path.read_text().count("high") == 1


def test_a_cell_of_several_labels_is_a_mark_for_each(tmp_path):
    (path := tmp_path / "l.csv").write_text("video,tags\na,jump; run\nb,jump|sit\n")
    labels = Labels(path, FILES)
    jump, run = labels.current().videos["a"].marks
    assert (jump.label, run.label) == ("jump", "run")
    labels.edit([Change("a", jump, Mark(None, None, "hop"))])
    assert annotations.read_videos([path])[0].labels == ("hop", "run")
    assert "\nb,jump|sit," in path.read_text()


def test_a_first_match_of_a_tag_does_not_make_the_rest_background(tmp_path):
    def is_partial():
        return annotations.read_videos([path])[0].is_partial

    (path := tmp_path / "l.csv").write_text("video,label\na,jump\n")
    labels = Labels(path, FILES)
    undo = labels.edit([Change("a", after=JUMP)])
    assert is_partial()
    redo = labels.edit(undo)
    assert not is_partial()
    labels.edit(redo)
    assert is_partial()
    labels.edit([Change("a", checked=True)])
    labels.edit(labels.edit([Change("a", JUMP)]))
    add(labels, "a", 5, 6, "jump")
    assert not is_partial()


def test_a_duration_follows_a_segment_that_starts_at_zero(tmp_path):
    lines = ["video,start,end,label,duration", "a,0,2,jump,2", "a,5,8,jump,3"]
    (path := tmp_path / "l.csv").write_text("\n".join(lines))
    Labels(path, FILES).edit([Change("a", Mark(0, 2, "jump"), Mark(0, 4, "jump"))])
    assert "\na,0.00,4.00,jump,4.00," in path.read_text()


def test_a_spreadsheets_change_is_noticed_and_never_overwritten(tmp_path):
    labels = Labels(path := tmp_path / "labels.csv", FILES)
    labels.edit([Change("a", after=JUMP)])
    seen = labels.current().version
    path.write_text(theirs := path.read_text().replace("jump", "leap"))
    with pytest.raises(ConflictError, match="changed in another tab or program"):
        labels.edit([Change("b", after=JUMP), Change("a", JUMP)])
    assert path.read_text() == theirs and labels.current().version > seen
    add(labels, "a", 5, 6, "run")
    assert annotations.read_videos([path])[0].labels == ("leap", "run")

    path.write_text(broken := theirs.replace("2.50", "soon"))
    with pytest.raises(ConflictError, match="line 2: 'soon' is not a time"):
        add(labels, "a", 8, 9, "run")
    assert path.read_text() == broken and len(labels.current().videos["a"].marks) == 2
    path.write_text(theirs)
    assert labels.current().error is None


def test_two_servers_lose_no_edit(tmp_path):
    servers = [Labels(tmp_path / "labels.csv", FILES) for _ in range(2)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add(servers[n % 2], "a", n, n + 1, "jump"), range(40)))
    assert len(annotations.read_videos([tmp_path / "labels.csv"])[0].segments) == 40


MARKS = st.builds(
    lambda start, length, label, rejected: Mark(start, length and start + length, label, rejected),
    st.integers(0, 3).map(float),
    st.sampled_from([None, 0.5]),
    st.sampled_from(["jump", "-x", 'a "b"']),
    st.booleans(),
)


@given(st.lists(st.tuples(st.sampled_from(list(FILES)), st.integers(0, 4), MARKS), max_size=8))
def test_the_file_holds_every_edit_and_undo_takes_each_back(tmp_path_factory, steps):
    def state(labels):
        videos = labels.current().videos.items()
        return {v: (sorted(map(repr, own.marks)), own.checked) for v, own in videos if any(own)}

    labels, history = Labels(path := tmp_path_factory.mktemp("l") / "labels.csv", FILES), []
    for video, kind, mark in steps:
        before = state(labels)
        own = labels.current().videos.get(video)
        old = own.marks[0] if own and own.marks and kind >= 3 else None
        edit = Change(video, old, None if kind == 4 else mark)
        history.append(
            (before, labels.edit([edit if kind else Change(video, checked=mark.rejected)]))
        )
        assert state(Labels(path, FILES)) == state(labels)
    for before, undo in reversed(history):
        labels.edit(undo)
        assert state(labels) == before


@pytest.mark.parametrize(
    "mark",
    [(1, 2, name) for name in ("", "none", "Unknown", "a,b", "['a']", "a\0", "#REF!", "x" * 201)]
    + [(2, 1, "a"), (1, 1.001, "a"), (-1, 2, "a"), (None, 2, "a")],
)
def test_what_the_file_cannot_hold_is_refused(tmp_path, mark):
    with pytest.raises(InputError):
        add(Labels(tmp_path / "labels.csv", FILES), "a", *mark)
    assert not (tmp_path / "labels.csv").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("ticks.csv", "video,jump\na,1\n", "one column of labels"),
        ("f.csv", "video,start_frame,end_frame,label,fps\na,10,90,jump,25\n", "times in seconds"),
        ("s.csv", "video,time,status,label\na,1,start,x\na,2,stop,x\n", "one row for each"),
        ("st.csv", "video,start,duration,label,status\na,1,2,x,ok\n", "read otherwise"),
        ("de.csv", "Film,Verhalten\na,jump\n", "--columns"),
        ("two.csv", "video,label,label 2\na,jump,run\n", "one column of labels"),
        ("charades.csv", "id,actions\na,c001 1.5 3.5\n", "one row for each"),
        ("labels.xlsx", "", "must be a .csv"),
        ("wide.csv", "video,label\na,jump,high\n", "has 3 cells"),
    ],
)
def test_a_table_that_cannot_be_edited_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        Labels(tmp_path / name, FILES)


@pytest.mark.parametrize(
    ("mark", "label", "wanted"),
    [
        (Mark(11, 13, "jump"), "jump", True),
        (Mark(12, None, "jump"), "jump", True),
        (Mark(19, 30, "jump"), "jump", False),
        (Mark(10, 19, "run"), "jump", True),
        (Mark(12, None, "run"), "jump", False),
        (Mark(10, 20, "jump", True), "jump", True),
        (Mark(10, 20, "run", True), "jump", False),
        (Mark(11, 13, "run"), "unknown", True),
        (Mark(None, None, "jump"), "jump", False),
    ],
)
def test_which_marks_settle_a_proposal(mark, label, wanted):
    assert is_settled([mark], label, 10, 20) == wanted
