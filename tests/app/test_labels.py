"""The label file under edits, other writers and the user's own columns."""

import concurrent.futures
import csv
import io
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from owtal_jax import InputError
from owtal_jax.app import labels as label_file
from owtal_jax.app.folder import Folder
from owtal_jax.app.marks import Change, ConflictError, Mark, is_settled
from owtal_jax.app.proposals import Proposal, winners
from owtal_jax.core import annotations
from owtal_jax.core.annotations.options import DEFAULTS, LabelOptions
from owtal_jax.core.annotations.records import Point, Segment
from tests.test_released import RELEASED

FILES = {"a": "a.mp4", "b": "b.avi", "=c": "=c.mp4"}
JUMP = Mark(1.0, 2.5, "jump")


def opened(path, videos=FILES, options=DEFAULTS, folder=None):
    """On files that differ, and need be no videos."""
    folder = folder or path.parent / "videos"
    for name in videos.values():
        if not (file := folder / name).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(name)
    return label_file.Labels(path, Folder(folder), options)


def add(labels, video, *mark):
    labels.edit([Change(video, after=Mark(*mark))])


def test_train_reads_what_was_marked(tmp_path):
    labels = opened(path := tmp_path / "labels.csv", FILES)
    assert not path.exists()
    add(labels, "a", 1.234, 2.5, " =kick  é ")
    add(labels, "a", 4, None, "wave")
    add(labels, "a", 6, 7, "wave", True)
    labels.edit([Change("=c", checked=True)])
    assert "\n'=c.mp4" in (text := path.read_text("utf-8-sig")) and ",'=kick é," in text
    a, c = annotations.read_videos([path])
    assert (a.segments, a.points) == ((Segment(1.234, 2.5, "=kick é"),), (Point(4, "wave"),))
    assert a.is_partial and c.is_empty and c.id == "=c"
    assert opened(path, FILES).current().videos == labels.current().videos


@pytest.mark.parametrize("name", ["=x", "'=x", "''-x", "' @x"])
def test_names_that_look_like_escaped_formulas_come_back_as_typed(tmp_path, name):
    add(opened(path := tmp_path / "labels.csv", {name: f"{name}.mp4"}), name, 1, 2, name)
    assert opened(path, {name: f"{name}.mp4"}).current().videos[name].marks == [Mark(1, 2, name)]
    (video,) = annotations.read_videos([path])
    assert (video.id, video.labels) == (name, (name,))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_users_rows_and_columns_are_kept(tmp_path, encoding):
    lines = ["Notes;File;Start (s);Stop;Behaviour;Duration", '"x; ""y""";a.mp4;1;2,5;jump;1,5']
    lines += ["elsewhere;gone.mp4;3;4;run;1", "ü;b;;;sit;"]
    (path := tmp_path / "labels.csv").write_text("\r\n".join(lines), encoding)
    path.chmod(0o640)
    labels = opened(path, FILES)
    assert labels.current().videos["b"][:2] == (
        [Mark(None, None, "sit", extra={"Notes": "ü"})],
        True,
    )
    (jump,) = labels.current().videos["a"].marks
    labels.edit([Change("a", jump, Mark(1, 4.25, "sit")), Change("a", after=Mark(7, 8, "jump"))])
    assert list(csv.reader(io.StringIO(path.read_text("utf-8-sig")), delimiter=";")) == [
        [*lines[0].split(";"), "time", "rejected", "fully_checked"],
        ['x; "y"', "a.mp4", "1,00", "4,25", "sit", "3,25", "", "", "yes"],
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
    labels = opened(path, FILES, options)
    labels.edit([Change("a", *labels.current().videos["a"].marks, Mark(1, 3, "hop"))])
    lines[2] += ",time,rejected,fully_checked"
    lines[4] += ",,,"
    lines[6:8] = ["a,1.00,3.00,hop,x,,,yes", "b,5,6,sit,,,,"]
    assert path.read_bytes().decode() == "\n".join(lines)
    assert opened(path, FILES, options).current().videos == labels.current().videos


@pytest.mark.parametrize(
    ("header", "before", "after"),
    [
        ("start,duration", "1,1.5", "61.25,2.75"),
        ("start_ms,end_ms", "1000,2500", "61250,64000"),
        ("start,end", "0:01,0:02.5", "0:01:01.25,0:01:04.00"),
        ("start,end", '"1,0","2,5"', '"61,25","64,00"'),
        ("start,end,start_frame,end_frame", "1,2.5,10,25", "61.25,64.00,,"),
    ],
)
def test_times_are_written_as_the_file_has_them(tmp_path, header, before, after):
    (path := tmp_path / "l.csv").write_text(f"video,label,{header}\na,jump,{before}\n")
    labels = opened(path, FILES)
    labels.edit([Change("a", JUMP, moved := Mark(61.25, 64, "jump"))])
    add(labels, "a", 70, None, "nod")
    assert f"a,jump,{after},," in path.read_text()
    assert opened(path, FILES).current().videos["a"].marks == [moved, Mark(70, None, "nod")]


def test_a_released_file_reads_as_it_did_and_an_undone_edit_restores_it(tmp_path):
    path = tmp_path / "l.csv"
    stored = shutil.copyfile(RELEASED / "labels1/review.csv", path).read_bytes()
    labels = opened(path, {v: f"{v}.mp4" for v in ("v0", "day 2/v1", "v2", "v3")})
    assert {name: own[:2] for name, own in labels.current().videos.items()} == {
        "v0": ([Mark(2.5, 6.5, "wave"), Mark(7, 8, "jump", True)], True),
        "day 2/v1": ([Mark(3.25, None, "=café")], False),
        "v2": ([Mark(None, None, "wave")], True),
        "v3": ([], True),
    }
    add(labels, "v0", 9, 10, "jump")
    labels.reverse()
    assert path.read_bytes() == stored


def test_a_path_from_the_table_names_its_video_in_the_copy_for_training(tmp_path):
    (tmp_path / "day2").mkdir()
    (path := tmp_path / "day2/l.csv").write_text("video,label\nclip.mp4,jump\n")
    videos = {f"{day}/clip": f"{day}/clip.mp4" for day in ("day1", "day2")}
    labels = opened(path, videos, folder=tmp_path)
    assert list(labels.current().videos) == ["day2/clip"]
    assert b"\nday2/clip.mp4,jump," in labels.for_training()


def test_a_removed_mark_leaves_its_note_to_no_other_mark(tmp_path):
    (path := tmp_path / "l.csv").write_text("video,start,end,label,note\na,1,2.5,jump,high\n")
    labels = opened(path, FILES)
    labels.edit([Change("a", *labels.current().videos["a"].marks)])
    assert "high" in path.read_text() and annotations.read_videos([path])[0].is_empty
    add(labels, "a", 5, 6, "run")
    labels.edit([Change("a", after=Mark(1, 2.5, "jump", extra={"note": "high"}))])
    marks = labels.current().videos["a"].marks
    assert {m.label: m.extra for m in marks} == {"jump": {"note": "high"}, "run": {}}
    assert path.read_text().count("high") == 1


def test_a_cell_of_several_labels_is_a_mark_for_each(tmp_path):
    (path := tmp_path / "l.csv").write_text("video,tags\na,jump; run\nb,jump|sit\n")
    labels = opened(path, FILES)
    jump, run = labels.current().videos["a"].marks
    assert (jump.label, run.label) == ("jump", "run")
    labels.edit([Change("a", jump, Mark(None, None, "sit"))])
    assert annotations.read_videos([path])[0].labels == ("run", "sit")
    assert "\nb,jump|sit," in path.read_text()


def test_a_first_match_of_a_tag_does_not_make_the_rest_background(tmp_path):
    def is_partial():
        return annotations.read_videos([path])[0].is_partial

    (path := tmp_path / "l.csv").write_text("video,label\na,jump\n")
    labels = opened(path, FILES)
    labels.edit([Change("a", after=JUMP)])
    assert is_partial()
    labels.reverse()
    assert not is_partial()
    labels.reverse(redo=True)
    assert is_partial()
    labels.edit([Change("a", checked=True)])
    labels.edit([Change("a", JUMP)])
    labels.reverse()
    add(labels, "a", 5, 6, "jump")
    assert not is_partial()


def test_a_duration_follows_a_segment_that_starts_at_zero(tmp_path):
    lines = ["video,start,end,label,duration", "a,0,2,jump,2", "a,5,8,jump,3"]
    (path := tmp_path / "l.csv").write_text("\n".join(lines))
    labels = opened(path, FILES)
    labels.edit([Change("a", labels.current().videos["a"].marks[0], Mark(0, 4, "jump"))])
    assert "\na,0.00,4.00,jump,4.00," in path.read_text()


def test_a_spreadsheets_change_is_noticed_and_never_overwritten(tmp_path):
    labels = opened(path := tmp_path / "labels.csv", FILES)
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
    servers = [opened(tmp_path / "labels.csv", FILES) for _ in range(2)]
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
        return {
            v: (sorted(map(repr, own.marks)), own.checked, [*own.again])
            for v, own in videos
            if any(own)
        }

    labels, history = opened(path := tmp_path_factory.mktemp("l") / "labels.csv", FILES), []
    for video, kind, mark in steps:
        before = state(labels)
        own = labels.current().videos.get(video)
        old = own.marks[0] if own and own.marks and kind >= 3 else None
        edit = Change(video, old, None if kind == 4 else mark)
        steps_before = len(labels.history.memory.done)
        labels.edit([edit if kind else Change(video, checked=mark.rejected)])
        history += [before] * (len(labels.history.memory.done) > steps_before)
        assert state(opened(path, FILES)) == state(labels)
    for before in reversed(history):
        labels.reverse()
        assert state(labels) == before


@pytest.mark.parametrize(
    "mark",
    [(1, 2, name) for name in ("", "none", "Unknown", "a\0", "x" * 201)]
    + [(2, 1, "a"), (1, 1.00001, "a"), (-1, 2, "a"), (None, 2, "a")],
)
def test_what_the_file_cannot_hold_is_refused(tmp_path, mark):
    with pytest.raises(InputError):
        add(opened(tmp_path / "labels.csv", FILES), "a", *mark)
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
        opened(tmp_path / name, FILES)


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
        (Mark(9, 16, "unknown", True), "jump", True),
        (Mark(11, 13, "unknown", True), "jump", False),
    ],
)
def test_which_marks_settle_a_proposal(mark, label, wanted):
    assert is_settled([mark], label, 10, 20) == wanted


@pytest.mark.parametrize(
    "name", ["walk, fast", "trial 1 2", "می\u200cرود", "['a']", "#REF!", 'say "hi"', "a|b", "(x"]
)
def test_a_name_is_saved_as_typed(tmp_path, name):
    labels = opened(path := tmp_path / "l.csv")
    add(labels, "a", 1, 2, name)
    add(labels, "a", 5, 6, name, True)
    (video,) = annotations.read_videos([path], with_rejected=True)
    assert (video.segments, video.rejected) == ((Segment(1, 2, name),), (Segment(5, 6, name),))
    assert opened(path).current().videos["a"].marks == [Mark(1, 2, name), Mark(5, 6, name, True)]


def test_a_semicolon_file_of_whole_numbers_gets_decimal_commas(tmp_path):
    (path := tmp_path / "l.csv").write_text("video;start;end;label\na;1;3;jump\n")
    add(opened(path), "a", 4.5, 6.125, "jump")
    assert "a;4,50;6,1250;jump" in path.read_text()
    assert annotations.read_videos([path])[0].segments[1] == Segment(4.5, 6.125, "jump")


def test_milliseconds_are_rounded_into_their_frame_and_can_be_edited_at_once(tmp_path):
    (path := tmp_path / "l.csv").write_text("video,start_ms,end_ms,label\na,0,10,jump\n")
    labels = opened(path)
    add(labels, "a", 0.0334, 0.0668, "jump")
    assert "a,34,67,jump" in path.read_text()
    labels.edit([Change("a", Mark(0.0334, 0.0668, "jump"))])
    assert len(labels.current().videos["a"].marks) == 1


def test_any_row_of_the_users_is_edited_removed_and_brought_back(tmp_path):
    lines = ["a,2.133,5.467,jump,", "a,7,8,unknown,", "a,9,9,jump,", "a,1,2,sit,A", "a,1,2,sit,B"]
    lines += ["a,3,4,sit,"] * 2
    (path := tmp_path / "l.csv").write_text("\n".join(["video,start,end,label,animal", *lines]))
    labels = opened(path)
    before = labels.current().videos["a"].marks
    labels.edit([Change("a", before[4], Mark(1, 3, "sit", extra=before[4].extra))])
    assert "a,1,2,sit,A" in path.read_text() and "a,1.00,3.00,sit,B" in path.read_text()
    labels.edit([Change("a", before[0], Mark(2.133, 5.467, "hop"))])
    for mark in labels.current().videos["a"].marks:
        labels.edit([Change("a", mark)])
    assert not labels.current().videos["a"].marks
    while labels.reverse():
        pass
    assert sorted(opened(path).current().videos["a"].marks, key=repr) == sorted(before, key=repr)


def test_a_name_that_differs_only_in_how_it_is_typed_is_the_same_class(tmp_path):
    labels = opened(tmp_path / "l.csv")
    add(labels, "a", 1, 2, "push ups")
    add(labels, "b", 1, 2, "Push-Ups")
    assert labels.current().counts == {"push ups": 2}


@pytest.mark.parametrize(
    ("earlier", "later", "left"),
    [
        (Mark(4, 9, "jump"), Mark(4.5, 9.5, "jump", True), []),
        (Mark(4, 9, "jump", True), Mark(4.5, 9.5, "jump"), []),
        (Mark(4, 9, "jump"), Mark(3, 10, "unknown", True), []),
        (Mark(5, None, "jump"), Mark(3, 10, "jump", True), []),
        (Mark(0, 20, "jump"), Mark(8, 10, "jump", True), [(0, 8), (10, 20)]),
        (Mark(4, 9, "jump"), Mark(8.5, 12, "jump", True), [(4, 9)]),
        (Mark(4, 9, "jump"), Mark(4, 9, "run", True), [(4, 9)]),
    ],
)
def test_the_later_decision_holds(tmp_path, earlier, later, left):
    labels = opened(tmp_path / "l.csv")
    labels.edit([Change("a", after=earlier)])
    labels.edit([Change("a", after=later)])
    marks = labels.current().videos["a"].marks
    assert later in marks and sorted((m.start, m.end) for m in marks if m != later) == left
    labels.reverse()
    assert labels.current().videos["a"].marks == [earlier]


def test_of_two_rival_proposals_only_the_better_is_accepted(tmp_path):
    pending = [
        Proposal(1, 5, "run", 0.4),
        Proposal(1.2, 5, "jump", 0.7),
        Proposal(7, 9, "run", 0.3),
    ]
    assert winners(pending) == pending[1:]
    labels = opened(tmp_path / "l.csv")
    marks = [Mark(1.2, 5, "jump"), Mark(1, 5, "run")]
    labels.edit([Change("a", after=mark, unless_settled=True) for mark in marks])
    assert labels.current().videos["a"].marks == marks[:1]


def test_a_new_class_is_no_background_in_videos_that_were_checked_before(tmp_path):
    def partial():
        return [v.id for v in annotations.read_videos([path], with_silent=True) if v.is_partial]

    (path := tmp_path / "l.csv").write_text(
        "video,start,end,label\na,1,2,jump\nb,,,\n=c,1,2,jump\n"
    )
    labels = opened(path)
    add(labels, "a", 5, 6, "climb")
    assert partial() == ["b", "=c"] and labels.current().videos["b"].again == ["climb"]
    labels.edit([Change("=c", checked=True)])
    labels.rename_class("climb", "scale")
    assert partial() == ["b"] and opened(path).current().videos["b"].again == ["scale"]
    labels.rename_class("scale", "Jump")  # It was no new class after all.
    assert not partial() and labels.current().counts == {"jump": 3}
    labels.reverse()
    assert partial() == ["b"] and labels.current().counts == {"jump": 2, "scale": 1}


def test_a_class_keeps_its_key_when_others_come_and_go(tmp_path):
    labels = opened(path := tmp_path / "l.csv")
    labels.declare("walk")
    for at, name in enumerate(["run", "jump"]):
        add(labels, "a", at, at + 1, name)
    labels.edit([Change("a", Mark(0, 1, "run"))])
    assert opened(path).current().classes == ["walk", "", "jump"]
    add(labels, "a", 5, 6, "climb")
    labels.rename_class("walk", "stroll")
    assert labels.current().classes == ["stroll", "climb", "jump"]


def test_a_class_added_in_advance_asks_only_for_the_videos_checked_by_then(tmp_path):
    labels = opened(tmp_path / "l.csv")
    labels.edit([Change("=c", checked=True)])
    labels.declare("groom")
    labels.declare("walk")
    add(labels, "a", 1, 2, "groom")
    labels.edit([Change("a", checked=True)])
    add(labels, "b", 1, 2, "walk")
    videos = labels.current().videos
    assert videos["a"].checked and videos["=c"].again == ["groom", "walk"]


def test_undo_takes_back_an_added_or_renamed_class(tmp_path):
    labels = opened(tmp_path / "l.csv")
    labels.declare("rear")
    add(labels, "a", 1, 2, "rear")
    labels.rename_class("rear", "stand")
    labels.declare("typo")
    for classes in (["stand"], ["rear"]):
        labels.reverse()
        assert labels.current().classes == classes == list(labels.current().counts)
    labels.reverse(redo=True)
    assert labels.current().classes == ["stand"]


def test_a_models_class_keeps_its_new_name_until_another_model_knows_that(tmp_path):
    labels = opened(tmp_path / "l.csv")
    add(labels, "a", 1, 2, "slide")
    labels.use_model("1", ["slide"])
    labels.rename_class("slide", "glide")
    add(labels, "a", 3, 4, "slide")
    assert labels.current().renamed == {"slide": "glide"}
    labels.use_model("2", ["glide", "slide"])
    assert labels.current().renamed == {}


def test_a_merged_label_overrules_the_other_classs_rejection(tmp_path):
    labels = opened(tmp_path / "l.csv")
    marks = [Mark(1, 2.5, "jump"), Mark(1, 2.5, "hop", rejected=True), Mark(4, 5, "hop")]
    labels.edit([Change("a", after=mark) for mark in marks])
    labels.rename_class("hop", "jump")
    assert labels.current().videos["a"].marks == [marks[0], Mark(4, 5, "jump")]
