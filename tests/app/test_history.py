"""Labels stay with their footage and outlive other programs' saves."""

import collections
import csv
import io
import os
import random
import shutil
import subprocess

import pytest

from owtal_jax.app.folder import Folder
from owtal_jax.app.labels import Labels
from owtal_jax.app.marks import Change, ConflictError, Mark
from owtal_jax.core import annotations
from owtal_jax.core.annotations.ids import IdIndex
from tests.test_released import RELEASED

JUMP = Mark(1.0, 2.5, "jump")


class Page:
    """The server's labels, on files whose whole content is a word."""

    def __init__(self, home, contents):
        self.path, self.videos = home / "labels.csv", home / "videos"
        for name, content in contents.items():
            self.put(name, content)
        self.restart()

    def restart(self):
        self.folder = Folder(self.videos)
        self.labels = Labels(self.path, self.folder)

    def put(self, name, content):
        (file := self.videos / name).parent.mkdir(parents=True, exist_ok=True)
        (new := self.videos / ".new").write_text(content)
        new.replace(file)

    def move(self, old, new):
        (self.videos / new).parent.mkdir(parents=True, exist_ok=True)
        (self.videos / old).rename(self.videos / new)

    def add(self, video, mark=JUMP):
        self.labels.edit([Change(video, after=mark)])

    @property
    def now(self):
        self.folder.look()
        return self.labels.current()

    @property
    def marks(self):
        return {name: list(own.marks) for name, own in self.now.videos.items() if own.marks}

    def trained_on(self):
        """What another command would take the label file to say, by each video's content."""
        files = {name: video.file for name, video in self.folder.videos.items()}
        index, said = IdIndex(files, files), collections.defaultdict(set)
        has_rows = self.path.exists() and len(self.path.read_text("utf-8-sig").splitlines()) > 1
        for video in annotations.read_videos([self.path], with_silent=True) if has_rows else ():
            if (name := index.find(video.id)) and video.segments:
                said[files[name].read_text()] |= {s.start_s for s in video.segments}
        return said


@pytest.mark.parametrize("written", ["day1/clip.mp4", "clip.mp4", "clip"])
def test_a_deleted_videos_labels_go_to_no_namesake(tmp_path, written):
    (tmp_path / "labels.csv").write_text(f"video,start,end,label\n{written},1,2.5,jump\n")
    page = Page(tmp_path, {"day1/clip.mp4": "one"})
    page.put("day2/clip.mp4", "two")
    assert page.marks == {"day1/clip": [JUMP]}
    (tmp_path / "videos/day1/clip.mp4").unlink()
    assert not page.now.videos and not page.trained_on()
    page.add("day2/clip", Mark(5, 6, "jump"))
    assert page.trained_on() == {"two": {5}}
    assert [(one.path, one.marks) for one in page.now.orphans] == [("day1/clip.mp4", 1)]
    page.put("found.mp4", "one")
    assert page.marks["found"] == [JUMP] and page.trained_on() == {"one": {1}, "two": {5}}


@pytest.mark.parametrize("while_stopped", [False, True])
def test_labels_follow_a_rename_a_swap_and_a_copy_that_is_finished(tmp_path, while_stopped):
    page = Page(tmp_path, {"a.mp4": "one", "b.mp4": "two", "day/c.mp4": "thr"})
    for at, video in enumerate(["a", "b", "day/c"]):
        page.add(video, Mark(at, 9, "jump"))
    for old, new in (("a.mp4", "x"), ("b.mp4", "a.mp4"), ("x", "b.mp4"), ("day", "night")):
        page.move(old, new)
    assert while_stopped or page.marks
    page.put("night/c.mp4", "three" if not while_stopped else "thr")
    if while_stopped:
        page.restart()
    assert {name: own[0].start for name, own in page.marks.items()} == {
        "b": 0,
        "a": 1,
        "night/c": 2,
    }
    assert sorted(page.trained_on().items())[0] == ("one", {0})
    assert not page.now.orphans and not page.now.lost
    page.labels.reverse()
    assert "night/c" not in page.marks


def test_other_footage_under_a_name_is_unlabelled_until_the_labels_are_attached(tmp_path):
    (tmp_path / "labels.csv").write_text("video,start,end,label,note\na.mp4,1,2.5,jump,high\n")
    page = Page(tmp_path, {"a.mp4": "old"})
    stamp = page.folder.videos["a"].stamp
    page.put("a.mp4", "new")
    with pytest.raises(ConflictError, match="has changed"):  # The page still shows the old one.
        page.labels.edit([Change("a", after=Mark(15, 20, "jump"), stamp=stamp)])
    (orphan,) = page.now.orphans
    assert (orphan.namesake, page.marks, page.trained_on()) == ("a", {}, {})
    assert b"jump" not in page.labels.for_training()
    page.labels.attach({orphan.key: "a"})
    assert page.now.videos["a"][:2] == ([Mark(1, 2.5, "jump", extra={"note": "high"})], True)
    assert not page.now.orphans and page.path.read_text().count("high") == 1
    page.labels.reverse()
    assert page.now.orphans == [orphan] and not any(page.now.videos["a"])


@pytest.mark.parametrize("written", ["a.mov", "a"])
def test_a_twin_is_named_and_the_labelled_file_stays(tmp_path, written):
    (tmp_path / "labels.csv").write_text(f"video,start,end,label\n{written},1,2.5,jump\n")
    page = Page(tmp_path, {"a.mov": "one"})
    page.put("a.mp4", "two")
    for _ in range(2):
        assert page.marks == {"a": [JUMP]} and page.folder.videos["a"].path == "a.mov"
        assert page.folder.left_out[0].startswith("a.mp4 is left out, as a.mov has")
        page.restart()


def test_videos_are_in_natural_order(tmp_path):
    page = Page(tmp_path, {f"{name}.mp4": name for name in ("clip10", "Clip3", "clip2")})
    assert list(page.folder.videos) == ["clip2", "Clip3", "clip10"]


@pytest.mark.parametrize("while_stopped", [False, True])
def test_what_a_stale_save_removes_is_named_and_restored(tmp_path, while_stopped):
    page = Page(tmp_path, {"a.mp4": "one", "b.mp4": "two"})
    page.add("a")
    stale = page.path.read_text()
    page.labels.edit([Change("a", JUMP, moved := Mark(1, 3, "jump")), Change("a", checked=True)])
    page.add("b")
    page.path.write_text(stale + "b.mp4,7,8,,jump,,\n")
    if while_stopped:
        page.restart()
    assert {(c.video, c.after and c.after.end) for c in page.now.lost} == {
        ("a.mp4", 3),
        ("a.mp4", None),
        ("b.mp4", 2.5),
    }
    page.labels.restore()
    assert page.marks == {"a": [moved], "b": [Mark(7, 8, "jump"), JUMP]}
    assert page.now.videos["a"].checked and not page.now.lost
    assert len(list(page.labels.history.folder.glob("*.csv.gz"))) == 5


def test_a_stale_save_does_not_take_back_a_removal_a_move_or_an_unchecking(tmp_path):
    page = Page(tmp_path, {"a.mp4": "one", "b.mp4": "two"})
    page.labels.edit([Change("a", after=JUMP), Change("b", after=JUMP), Change("a", checked=True)])
    stale = page.path.read_text()
    page.labels.edit([Change("a", JUMP, moved := Mark(3, 4, "jump")), Change("a", checked=False)])
    page.labels.edit([Change("b", JUMP)])
    page.path.write_text(stale)
    assert len(page.now.lost) == 4
    page.labels.restore()
    assert page.marks == {"a": [moved]} and not (page.now.videos["a"].checked or page.now.lost)


@pytest.mark.parametrize("sibling", ["", "a.mp4,7,8,jump\n"])
def test_a_row_edited_in_a_stale_spreadsheet_stays_with_its_footage(tmp_path, sibling):
    stale = f"video,start,end,label\na.mp4,1,2.5,jump\nb.mp4,4,5,walk\n{sibling}"
    (tmp_path / "labels.csv").write_text(stale)
    page = Page(tmp_path, {"a.mp4": "one", "b.mp4": "two"})
    for old, new in (("a.mp4", "x"), ("b.mp4", "a.mp4"), ("x", "b.mp4")):
        page.move(old, new)
    assert page.marks["b"][0] == JUMP
    page.path.write_text(stale.replace("2.5", "2.7"))
    assert (page.marks["a"], page.marks["b"][0]) == ([Mark(4, 5, "walk")], Mark(1, 2.7, "jump"))


@pytest.mark.parametrize("spoilt", [None, "", "video,start,end,label\na.mp4,soon,2,jump\n"])
def test_a_file_that_was_deleted_or_spoilt_is_restored_whole(tmp_path, spoilt):
    (tmp_path / "labels.csv").write_text("video,start,end,label,note\na.mp4,1,2.5,jump,high\n")
    page = Page(tmp_path, {"a.mp4": "one"})
    page.add("a", Mark(4, 5, "jump"))
    whole = page.path.read_bytes()
    page.path.unlink() if spoilt is None else page.path.write_text(spoilt)
    assert page.now.lost or page.now.error
    page.labels.restore()
    assert page.path.read_bytes() == whole and not (page.now.lost or page.now.error)


def test_undo_outlives_a_restart_and_a_new_column(tmp_path):
    (tmp_path / "labels.csv").write_text("video,start,end,label,note\na.mp4,1,2.5,jump,high\n")
    page = Page(tmp_path, {"a.mp4": "one"})
    page.labels.edit([Change("a", *page.marks["a"])])
    page.add("a", Mark(4, 5, "run"))
    header, *rows = page.path.read_text().splitlines()
    page.path.write_text("\n".join([f"animal,{header}", *(f"rat,{row}" for row in rows)]))
    page.restart()
    assert not page.now.lost
    page.labels.reverse()
    page.labels.reverse()
    assert page.marks == {"a": [Mark(1, 2.5, "jump", extra={"animal": "rat", "note": "high"})]}


def test_a_row_typed_for_an_untouched_video_leaves_it_partly_checked(tmp_path):
    (tmp_path / "labels.csv").write_text("video,start,end,label\na.mp4,1,2.5,jump\n")
    page = Page(tmp_path, {"a.mp4": "one", "b.mp4": "two"})
    page.path.write_text(page.path.read_text() + "b.mp4,1,2,jump\n")
    assert [own.checked for own in page.now.videos.values()] == [True, False]
    assert [video.is_partial for video in annotations.read_videos([page.path])] == [False, True]


def test_a_damaged_memory_loses_no_label(tmp_path, caplog):
    page = Page(tmp_path, {"a.mp4": "one"})
    page.add("a")
    (tmp_path / "labels_history/memory.json").write_text('{"format_ver')
    page.restart()
    assert page.marks == {"a": [JUMP]} and "is damaged" in caplog.text


def test_the_first_format_of_the_history_opens(tmp_path):
    shutil.copytree(RELEASED / "history1", tmp_path, dirs_exist_ok=True)
    page = Page(tmp_path, {"renamed.mp4": "one"})
    assert (page.marks, page.now.classes) == ({"renamed": [JUMP]}, ["walk", "jump"])
    page.labels.reverse()
    assert len(page.marks["renamed"]) == 2


def as_a_spreadsheet_saves(text):
    """With the shortest numbers, and text in quotes."""

    def typed(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    rows = ([typed(cell) for cell in row] for row in csv.reader(io.StringIO(text)))
    csv.writer(saved := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return saved.getvalue()


@pytest.mark.parametrize("seed", range(30))
def test_no_mix_of_events_loses_a_label_or_moves_one(tmp_path, seed):
    """A mark's start tells the content that it was made on."""
    rng, names = random.Random(seed), ["a.mp4", "b.mp4", "x/a.mp4", "y/a.mp4", "x/c.mov", "d.mp4"]
    page = Page(tmp_path, {name: f"video{at}" for at, name in enumerate(names[:4])})
    made_on, wanted, undone, away, spreadsheet = {}, set(), [], [], None

    def present():
        return {v.path: v.file.read_text() for v in page.folder.videos.values()}

    for step in range(60):
        event = rng.choice(["add"] * 4 + ["remove", "undo", "move", "move", "away", "open", "save"])
        here, marks = present(), page.marks
        if event == "add" and here:
            video = rng.choice(list(page.folder.videos))
            made_on[start := step + 0.0334] = page.folder.videos[video].file.read_text()
            page.add(video, Mark(start, start + 0.5, rng.choice(["jump", "run"])))
            undone.append(set(wanted))
            wanted.add(start)
        elif event == "remove" and marks:
            mark = rng.choice(marks[video := rng.choice(list(marks))])
            page.labels.edit([Change(video, mark)])
            undone.append(set(wanted))
            wanted.discard(mark.start)
        elif event == "undo" and undone:
            page.labels.reverse()
            wanted = undone.pop()
        elif event == "move" and here:  # Onto another file's name, it is a swap.
            old, new = rng.choice(list(here)), rng.choice(names)
            page.move(old, ".moving")
            if new in here and new != old:
                page.move(new, old)
            page.move(".moving", new)
        elif event == "away" and here:  # Another file takes its name, perhaps one from before.
            old = rng.choice(list(here))
            back = away.pop(0) if away and rng.random() < 0.6 else f"later{step:02}"
            away.append(here[old])
            page.put(old, back)
        elif event == "open" and page.path.exists():
            spreadsheet = page.path.read_text()
        elif event == "save" and spreadsheet:
            page.path.write_text(as_a_spreadsheet_saves(spreadsheet))
            if rng.random() < 0.5:
                page.restart()
            page.labels.restore()
            undone.clear()
        if rng.random() < 0.2:
            page.restart()

        shown = collections.defaultdict(set)
        for video, own in page.marks.items():
            shown[page.folder.videos[video].file.read_text()] |= {mark.start for mark in own}
        assert all(made_on[start] == content for content in shown for start in shown[content])
        assert page.trained_on() == shown
        for start in wanted:
            assert start in shown[made_on[start]] or made_on[start] not in present().values()
            assert f"{start:.4f}" in page.path.read_text()
        wanted |= set().union(*shown.values())  # Past undo's reach, a stale save revives rows.


@pytest.mark.slow
def test_a_save_by_libreoffice_loses_nothing(tmp_path):
    if not (program := shutil.which("soffice")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("LibreOffice is not installed")

    def save_as_libreoffice(text):
        (tmp_path / "open").mkdir(exist_ok=True)
        (source := tmp_path / "open/labels.csv").write_bytes(text)
        command = [
            program,
            f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
            "--headless",
        ]
        command += ["--infilter=CSV:44,34,76", "--convert-to"]
        command += ["csv:Text - txt - csv (StarCalc):44,34,76", "--outdir", tmp_path, source]
        subprocess.run(command, check=True, capture_output=True, timeout=120)

    page = Page(tmp_path, {"a.mp4": "one", "=b.mp4": "two"})
    page.add("a", Mark(2.1334, 5.5, "walk, fast"))
    page.add("=b", Mark(0.0334, None, "=café"))
    page.labels.edit([Change("=b", after=Mark(3, 4, "unknown", True)), Change("a", checked=True)])
    opened, before = page.path.read_bytes(), page.now.videos
    save_as_libreoffice(opened)
    assert page.path.read_bytes() != opened
    assert page.now.videos == before and not page.now.lost
    for start in (10, 12, 14):
        page.add("a", Mark(start, start + 1, "walk, fast"))
    before = page.now.videos
    save_as_libreoffice(opened)
    assert len(page.now.lost) == 3
    page.labels.restore()
    assert page.now.videos == before
