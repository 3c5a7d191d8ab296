import collections
import hashlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grounding_jax.grounding.config
import grounding_jax.grounding.data
from owtal_jax import InputError
from owtal_jax.core.features.splits import hold_out
from owtal_jax.core.storage.guards import run_record
from owtal_jax.localization.config import Settings
from owtal_jax.localization.data import load_dataset
from owtal_jax.localization.models.cell.method import Cell
from owtal_jax.localization.summary import summarise
from tests.helpers import recipe
from tests.test_released import RELEASED

HEADER = "video,start,end,time,label"
NAMES = [f"p{person}_{take}" for person in range(5) for take in range(4)]
UNTESTED = {"data.test_subsets": ""}
SKIPPING = UNTESTED | {"data.skip_unusable": True}


@pytest.fixture
def flags(tmp_path, monkeypatch):
    """Settings for a table's rows. Each video has 10 rows of 0.5 s."""
    monkeypatch.setattr(Cell, "learns_from_times", True)
    (tmp_path / "features").mkdir()
    for at, name in enumerate(NAMES):
        np.save(tmp_path / "features" / name, np.random.default_rng(at).random((10, 6)))

    def flags(rows, changes=None, header=HEADER):
        (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
        paths = {"data.features": tmp_path / "features", "data.annotations": tmp_path / "t.csv"}
        return paths | {"data.stride_s": 0.5} | (changes or {})

    return flags


@pytest.fixture
def settings(flags):
    usual = {"method": "cell", "data.supervision": "auto", "calibration.held_out": 0}
    return lambda *args, **named: Settings.of(recipe("custom", usual | flags(*args, **named)))


@pytest.fixture
def load(settings):
    return lambda *args, **named: load_dataset(settings(*args, **named), use_shards=False)


def plain(dataset):
    """Without the columns of rejections."""
    return [[part.tolist() for part in own[:5]] for own in dataset.train.times(dataset.classes)]


MIXED = [
    *("p0_0,1,2.25,,sit", "p0_0,,,4,run", "p0_0,,,,wave", "p0_0,3,4,,Ambiguous", "p0_0,0,1,,new"),
    *("p0_1,,,,run", "p0_2,,,5,sit"),
]
OPEN = UNTESTED | {"data.unknown": "new", "data.keep_mixed": True}


def test_times_arrive_in_rows(load):
    dataset = load(MIXED, OPEN)
    assert dataset.classes == ("run", "sit", "wave")
    assert plain(dataset) == [
        [[[2, 4.5]], [1], [8], [0], [[0, 2], [6, 8]]],
        [[], [], [], [], []],
        [[], [], [pytest.approx(9.999)], [1], []],
    ]
    assert dataset.describe_supervision() == "Training uses 2 tags, 2 points and 1 segment."
    assert dataset.training_set([None] * 3).groups == [0, 1, 2]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"data.supervision": "tags"}, "data.supervision is tags"),
        ({"method": "softmax"}, "softmax"),
    ],
)
def test_unused_times_are_named_and_leave_the_identity_alone(load, settings, change, reason):
    printed = "\n".join(summarise(settings(MIXED, OPEN | change)))
    assert "5 tags, 0 points and 0 segments. The times of 2 points and 2 segments" in printed
    assert reason in printed
    dataset = load(MIXED, OPEN | change)
    assert plain(dataset) == [[[]] * 5] * 3
    tags = np.float32([[1, 1, 1], [1, 0, 0], [0, 1, 0]]).tobytes()
    assert dataset.identity()["training_labels"] == hashlib.sha256(tags).hexdigest()[:16]


def test_each_change_of_a_used_time_is_another_run(load):
    rows = (",,", "1,2,", "1,3,", ",,1", ",,2")
    identities = [load([f"p0_0,{times},run"], UNTESTED).identity() for times in rows]
    assert len({identity["training_labels"] for identity in identities}) == len(rows)
    assert (
        load(["p0_0,,,,run"], UNTESTED | {"data.supervision": "tags"}).identity() == identities[0]
    )


def test_flawed_times_that_the_user_skips_count_as_tags(load, caplog):
    rows = ["2,2,,a", "3,1,,b", "6,9,,c", ",,5.5,d", ",,-1,e", "4,8,,f"]
    dataset = load([f"p0_0,{row}" for row in rows], SKIPPING)
    assert plain(dataset) == [[[[8, 10]], [5], [], [], []]]
    assert "5 tags, 0 points and 1 segment" in dataset.describe_supervision()
    for words in ("(a, 2 to 2", "(b, 3 to 1", "(c, 6 to 9 s of 5 s)", "(d, at 5.5", "(e,", "(f,"):
        assert words in caplog.text


def test_only_a_video_with_times_needs_a_timebase(load, caplog):
    rows = ["p0_0,,,,run,", "p0_1,1,2,,run,20", "p0_2,1,2,,run,"]
    dataset = load(rows, SKIPPING | {"data.stride_s": None}, header=f"{HEADER},duration")
    assert [own[0] for own in plain(dataset)] == [[], [[0.5, 1]], []]
    assert "nor a duration (1): p0_2" in caplog.text


def test_test_points_are_named(load, caplog):
    load(["p0_0,,,1,run,train", "p0_1,,,1,run,test"], header=f"{HEADER},subset")
    assert "1 point cannot be scored in time" in caplog.text and "(in p0_1)" in caplog.text


@pytest.mark.parametrize(
    ("timed", "supervision", "tested"),
    [(3, "tags", 3), (9, "tags", 4), (1, "auto", 0), (4, "auto", 2), (12, "auto", 4)],
)
def test_the_drawn_test_set_prefers_segments(load, timed, supervision, tested):
    rows = [f"{name},{'1,2' if at < timed else ','},,run" for at, name in enumerate(NAMES)]
    for seed in range(3):
        changes = {"data.supervision": supervision, "seed": seed, "calibration.held_out": 0.5}
        dataset = load(rows, changes)
        assert len(dataset.test.videos) == 4
        assert sum(bool(video.segments) for video in dataset.test.videos) == tested
        assert supervision == "tags" or any(video.segments for video in dataset.train.videos)


def test_an_earlier_run_keeps_its_draw_and_its_tags(load):
    stored = run_record(RELEASED / "stopped-390832d/cell")["config"]
    kept = {key: stored[key] for key in ("data.supervision", "data.test_prefers_segments")}
    assert kept["data.supervision"] == "tags"
    rows = [f"{name},{'1,2' if at < 4 else ','},,run" for at, name in enumerate(NAMES)]
    drawn = first_hold_out(dict.fromkeys(NAMES, ("run",)), 0.2, 0)
    assert {video.id for video in load(rows, kept).test.videos} == drawn


def first_hold_out(labels, share, seed):
    """The draw that stored runs were made with."""
    left, held = collections.Counter(n for names in labels.values() for n in names), set()
    lots = {video: hashlib.sha256(f"{seed}/{video}".encode()).digest() for video in labels}
    for seen, video in enumerate(sorted(labels, key=lambda v: (tuple(labels[v]), lots[v])), 1):
        due = round(share * seen) > len(held) and len(held) < len(labels) - 1
        if due and all(left[label] > 1 for label in labels[video]):
            held.add(video)
            left.subtract(labels[video])
    return held


LABELS = st.lists(st.sets(st.sampled_from("abcd")).map(sorted), min_size=1, max_size=30)


@given(LABELS, st.sampled_from([0, 0.1, 0.15, 0.2, 0.5, 0.9]), st.integers(0, 3))
def test_the_draw_without_groups_never_changes(labels, share, seed):
    videos = {str(at): names for at, names in enumerate(labels)}
    assert hold_out(videos, share, seed) == first_hold_out(videos, share, seed)


@given(LABELS, st.floats(0.01, 0.99), st.integers(1, 6))
def test_a_draw_takes_whole_groups_and_leaves_every_label(labels, share, count):
    videos = {str(at): names for at, names in enumerate(labels)}
    groups = {video: f"g{int(video) ** 2 % count}" for video in videos}
    held = hold_out(videos, share, 0, groups)
    left = videos.keys() - held
    assert left and {groups[video] for video in held}.isdisjoint(groups[video] for video in left)
    assert {name for video in left for name in videos[video]} == set().union(*labels)


@pytest.mark.parametrize("group_by", ["Person", r"^p\d", r"(\d)_"])
@pytest.mark.parametrize("timed", [0, 8])
def test_no_group_is_split(load, group_by, timed):
    # Ticks, among which the people 0 and 1 must not be read as a tag.
    rows = [f"{name},{'1,2' if at < timed else ','},{name[1]},1" for at, name in enumerate(NAMES)]
    tested = set()
    for seed in range(4):
        changes = {"data.group_by": group_by, "calibration.held_out": 0.1, "seed": seed}
        changes |= {} if group_by == "Person" else {"data.columns": "ignore=person"}
        dataset = load(rows, changes, header="video,start,end,person,run")
        splits = (dataset.train, dataset.held_out, dataset.test)
        people = [{video.id[:2] for video in split.videos} for split in splits]
        assert list(map(len, people)) == [3, 1, 1] and len(set().union(*people)) == 5
        assert dataset.train.groups() == [0] * 4 + [1] * 4 + [2] * 4
        assert dataset.classes == ("run",)
        tested |= people[2]
    assert tested <= {"p0", "p1"} if timed else len(tested) > 1


def test_grounding_splits_no_group(flags):
    rows = [f"{name},1,2,a person runs,{name[:2]}" for name in NAMES]
    changes = {"data.group_by": "site", "method": "denet"}
    given = flags(rows, changes, header="video,start,end,query,site")
    config = recipe("custom_grounding", given, "grounding_jax")
    dataset = grounding_jax.grounding.data.load_dataset(
        grounding_jax.grounding.config.Settings.of(config), False
    )
    splits = (dataset.train, dataset.held_out, dataset.test)
    sites = [{video[:2] for video in split.corpus.keys} for split in splits]
    assert list(map(len, sites)) == [3, 1, 1] and len(set().union(*sites)) == 5


@pytest.mark.parametrize(
    ("rows", "group_by", "message"),
    [
        (["p0_0,run,a,", "p1_0,run,b,"], "persn", "no filled column.*2 of the 2.*p0_0"),
        (["p0_0,run,a,", "p1_0,run,b,"], "p0", "1 of the 2 video names: p1_0"),
        (["p0_0,run,a,", "p1_0,run,b,"], "(p", "nor a regular expression"),
        (["p0_0,run,a,", "p1_0,run,,"], "person", "no group for 1 video: p1_0"),
        (["p0_0,run,a,", "p1_0,run,a,"], "person", "the one group 'a'"),
        (["p0_0,run,a,", "p0_0,sit,b,"], "person", "line 3.*group 'b', but earlier 'a'"),
        (
            ["p0_0,run,a,train", "p0_1,run,a,test", "p1_0,run,b,train"],
            "person",
            r"share 1 group: 'a' \(p0_0 and p0_1\)",
        ),
    ],
)
def test_unusable_groups_are_refused(load, rows, group_by, message):
    with pytest.raises(InputError, match=message):
        load(rows, {"data.group_by": group_by}, header="video,label,person,subset")


def test_a_segment_whose_tag_is_not_listed_gives_the_tag(load, tmp_path):
    entry = {"labels": ["run"], "annotations": [{"label": "sit", "segment": [0, 1]}]}
    (tmp_path / "a.json").write_text(json.dumps({"p0_0": entry}))
    changes = UNTESTED | {"data.annotations": tmp_path / "a.json"}
    assert load([], changes).classes == ("run", "sit")
    assert load([], changes | {"data.supervision": "tags"}).classes == ("run",)
