import itertools
import json
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owtal_jax.core.annotations import LabelOptions, read_videos
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.annotations.records import Point, Segment, Video
from owtal_jax.core.errors import InputError

LABELS = st.sampled_from(["run", "High jump", "café", "<script>", "=1+1"])
# Whole tenths of a second: a start, a length and a label.
MARKS = st.lists(
    st.tuples(st.integers(0, 249), st.integers(1, 50), LABELS), unique=True, max_size=5
)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
few = settings(max_examples=30)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "export"

    def read(content, encoding="utf-8", columns=None):
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        return read_videos([path], options=LabelOptions.parse(columns))

    return read


def video(marks, name="my clip"):
    segments = tuple(Segment(a / 10, (a + n) / 10, label) for a, n, label in marks)
    return Video(name, labels=tuple(sorted({s.label for s in segments})), segments=segments)


def task(*values, url="/data/upload/1/0a1b2c3d-my%20clip.mp4", **data):
    annotations = [{"result": [{"value": value} for value in values]}]
    return {"data": {"video": url, **data}, "annotations": annotations}


def frames(first, last, label="run"):
    return {"ranges": [{"start": first, "end": last}], "timelinelabels": [label]}


@few
@given(MARKS, ENCODINGS)
def test_label_studio_in_frames_and_seconds(read, marks, encoding):
    in_frames = [frames(3 * a + 1, 3 * (a + n), label) for a, n, label in marks]
    in_seconds = [{"start": a / 10, "end": (a + n) / 10, "labels": [x]} for a, n, x in marks]
    assert read([task(*in_frames, fps=30)], encoding) == [video(marks)]
    assert read([task(*in_seconds)], encoding) == [video(marks)]
    assert read([task(*in_frames)], columns="unit=30fps") == [video(marks)]


def test_label_studios_choice_of_tasks_and_annotations(read, caplog):
    twice = task(frames(1, 5, "old"), url="https://example.org/20240101-b.mp4?key=1")
    twice["annotations"] += [
        {"updated_at": "2025", "result": [{"value": frames(-2, 5)}]},
        {"updated_at": "2026", "was_cancelled": True, "result": []},
    ]
    tagged = task({"choices": ["sit"]}, url="/data/local-files/?d=day%201/c.mp4", frameRate="10")
    assert read([twice, tagged, {"data": {"video": "untouched.mp4"}}]) == [
        video([(0, 5, "run")], "20240101-b"),
        Video("day 1/c", labels=("sit",)),
    ]
    assert "annotated them: untouched.mp4" in caplog.text


@pytest.mark.parametrize(
    ("original", "url"),
    [
        ("day one [5] (b)", "/data/upload/2/39bb0f2e-day_one_5_b.mp4"),
        ("café & thé, 50%", "/data/upload/2/40de67bf-caf%C3%A9__th%C3%A9_50.mp4"),
        ("cafe\u0301 nfd", "/data/upload/2/23ee3dad-cafe_nfd.mp4"),
        ("a b", "/storage-data/uploaded/?filepath=upload/2/23ee3dad-a_b.mp4"),
    ],
)
def test_a_renamed_upload_matches_its_file_both_ways(read, original, url):
    (one,) = read([task({"choices": ["run"]}, url=url)])
    assert IdIndex([f"day/{original}", "other"]).find(one.id) == f"day/{original}"
    assert IdIndex([one.id, "other"]).find(f"day/{original}.mp4") == one.id


def test_label_studios_annotators_must_be_chosen_among(read):
    both = task(fps=10)
    both["annotations"] = [
        {"completed_by": who, "updated_at": str(who), "result": [{"value": frames(1, 5, label)}]}
        for who, label in ((1, "run"), (2, "sit"))
    ]
    with pytest.raises(InputError, match=r"differing annotations by 1, 2.*annotator="):
        read([both])
    for choice, label in (("1", "run"), ("latest", "sit")):
        assert read([both], columns=f"annotator={choice}") == [video([(0, 5, label)])]


def test_label_studios_boxes_keep_their_times(read):
    keys = [{"frame": n, "enabled": on} for n, on in ((11, True), (20, False), (31, True))]
    box = task({"labels": ["run"], "sequence": keys, "framesCount": 50}, fps=10)
    with pytest.raises(InputError, match=r"boxes.*label=\*"):
        read([box])
    assert read([box], columns="label=*") == [video([(10, 10, "run"), (30, 20, "run")])]


def test_an_uploads_name_is_the_last_resort_and_must_be_clear():
    assert IdIndex(["a (1)", "a_1"]).find("a_1.mp4") == "a_1"
    assert IdIndex(["a (1)", "a [1]"]).find("a_1") is None
    assert IdIndex(["a (1)"]).find("a [1]") is None


def boris(rows, source="player #1:C:\\x\\a.mp4;C:\\x\\b.mp4|player #2:z.mp4", lengths="10;20|30"):
    header = "Observation id,Source,Time offset (s),Media duration (s),Behavior,Start (s),Stop (s)"
    lines = [
        f"o,{source},2,{lengths},{label},{a + 2:.3f},{b + 2:.3f},a.mp4" for a, b, label in rows
    ]
    return "\n".join([f"{header},Media file name", *lines])


@few
@given(MARKS.filter(bool), ENCODINGS, st.booleans())
def test_boris_shares_events_among_its_files(read, marks, encoding, decimal_commas):
    text = boris([(a / 10, (a + n) / 10, label) for a, n, label in marks])
    if decimal_commas:
        text = text.replace(",", "\t").replace(".", ",").replace(",mp4", ".mp4")
    first, second = read(text, encoding)
    assert [(v.id, v.duration_s) for v in (first, second)] == [("a", 10), ("b", 20)]
    covered = {
        (offset + tenth, part.label)
        for offset, one in ((0, first), (100, second))
        for part in one.segments
        for tenth in range(round(10 * part.start_s), round(10 * part.end_s))
    }
    assert covered == {(tenth, label) for a, n, label in marks for tenth in range(a, a + n)}
    assert all(
        0 <= s.start_s < s.end_s <= v.duration_s for v in (first, second) for s in v.segments
    )


def test_a_point_event_is_a_point_in_its_own_file(read):
    assert [v.points for v in read(boris([(12, 12, "peck")]))] == [(), (Point(2, "peck"),)]
    assert [(v.labels, v.segments) for v in read(boris([(12, 12, "peck")]))] == [
        ((), ()),
        (("peck",), ()),
    ]


def eaf(slots, tiers, origin=0):
    """`tiers` maps attributes to (times or parent, text) pairs, which get the ids a0, a1, ..."""
    count = itertools.count()

    def annotation(place, text):
        kind, refs = "REF", f'ANNOTATION_REF="{place}"'
        if not isinstance(place, str):
            kind, refs = "ALIGNABLE", f'TIME_SLOT_REF1="t{place[0]}" TIME_SLOT_REF2="t{place[1]}"'
        return (
            f'<ANNOTATION><{kind}_ANNOTATION ANNOTATION_ID="a{next(count)}" {refs}>'
            f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE></{kind}_ANNOTATION></ANNOTATION>"
        )

    values = ["" if time is None else f'TIME_VALUE="{time}"' for time in slots]
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT><HEADER>'
        '<MEDIA_DESCRIPTOR MEDIA_URL="file:///x/sound.wav" MIME_TYPE="audio/x-wav"/>'
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///x/my%20clip.mp4" TIME_ORIGIN="{origin}"/></HEADER>'
        "<TIME_ORDER>"
        + "".join(f'<TIME_SLOT TIME_SLOT_ID="t{at}" {value}/>' for at, value in enumerate(values))
        + "</TIME_ORDER>"
        + "".join(
            f"<TIER {attributes}>{''.join(itertools.starmap(annotation, marks))}</TIER>"
            for attributes, marks in tiers.items()
        )
        + '<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="closed" CONTROLLED_VOCABULARY_REF="v"/>'
        "</ANNOTATION_DOCUMENT>"
    )


@few
@given(MARKS, ENCODINGS, st.integers(0, 9))
def test_elan_in_the_videos_own_time(read, marks, encoding, origin):
    slots = [100 * time for a, n, _ in marks for time in (a, a + n)]
    tier = [((2 * at, 2 * at + 1), label) for at, (_, _, label) in enumerate(marks)]
    text = eaf(slots, {'TIER_ID="x"': tier}, 100 * origin)
    assert read(text, encoding) == [video([(a + origin, n, label) for a, n, label in marks])]


def test_elans_tiers_references_and_unaligned_slots(read):
    words = {'TIER_ID="words"': [((0, 1), "so"), ((1, 2), "you"), ((2, 3), "go")]}
    kinds = {'TIER_ID="kinds" PARENT_REF="words" LINGUISTIC_TYPE_REF="closed"': [("a1", "point")]}
    text = eaf([0, None, None, 900], words | kinds)
    with pytest.raises(InputError, match=r"'words', 'kinds'.*label=kinds"):
        read(text)
    with pytest.raises(InputError, match="Did you mean 'kinds'"):
        read(text, columns="label=kind")
    assert read(text, columns="label=kinds") == [video([(3, 3, "point")])]
    assert read(text, columns="label=kinds+words")[0].labels == ("go", "point", "so", "you")
    assert read(eaf([0, 500], {'TIER_ID="wave"': [((0, 1), "")]})) == [video([(0, 5, "wave")])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"video": "a.mp4", "videoLabels": []}], "task 1.*not JSON-MIN"),
        ([task(frames(1, 2), fps=0)], "not a frame rate"),
        ([task(frames(1, None), fps=25)], "not a time"),
        ([{"data": {"text": "hello"}}], "names no video"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep JSON"),
        ("Observation id,Behavior,Time\no,run,1", "aggregated events"),
        (boris([(1, 2, "run")], lengths="10"), "2 media files but 1"),
        (eaf([0, None], {'TIER_ID="x"': [((0, 1), "run")]}), "'a0' has no time"),
        (eaf([], {'TIER_ID="x"': [("a0", "run")]}), "over 32 others"),
        (eaf([], {'TIER_ID="x"': [("a9", "run")]}), "'a9', which is missing"),
        ("<ANNOTATION_DOCUMENT><TIER>", "not valid XML"),
        pytest.param("<ANNOTATION_DOCUMENT>" * 100_000, "nests over 32", id="deep XML"),
        ('<!DOCTYPE d [<!ENTITY a "aa">]><ANNOTATION_DOCUMENT>&a;</ANNOTATION_DOCUMENT>', "entit"),
    ],
)
def test_mistakes_are_named(read, content, message):
    with pytest.raises(InputError, match=f"export.*{message}"):
        read(content)


def place(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@settings(max_examples=15)
@given(st.lists(LABELS, max_size=4), st.sampled_from(["mp4", "MOV", "npy"]), st.booleans())
def test_one_folder_per_class(tmp_path_factory, labels, extension, in_subsets):
    labels = ["sit", "none", *labels]
    subsets = [("train", "test")[at % 2] if in_subsets else None for at in range(len(labels))]
    names = [f"{subsets[at] or '.'}/{label}/{at}.{extension}" for at, label in enumerate(labels)]
    clutter = ["sit/.hidden.mp4", "__MACOSX/sit/0.mp4", "sit/notes.txt", "loose.mp4"]
    root = place(tmp_path_factory.mktemp("classes"), dict.fromkeys(names + clutter, ""))
    assert sorted(read_videos([root]), key=lambda one: one.id) == [
        Video(str(at), subsets[at], labels=() if label == "none" else (label,))
        for at, label in enumerate(labels)
    ]


def test_namesakes_are_one_video_only_if_they_are_copies(tmp_path):
    contents = {"run/1.mp4": "a", "sit/1.mp4": "b", "run/2.mp4": "c", "sit/2.mp4": "c"}
    assert {v.id: v.labels for v in read_videos([place(tmp_path, contents)])} == {
        "run/1": ("run",),
        "sit/1": ("sit",),
        "run/2": ("run", "sit"),
    }
    index = IdIndex(["run/1", "sit/1"])
    assert [index.find(name) for name in ("D:\\all\\sit\\1.mp4", "1")] == ["sit/1", None]
    with pytest.raises(InputError, match="not in two or more class folders"):
        read_videos([tmp_path / "run"])
    (tmp_path / "run/loop").symlink_to(tmp_path)
    with pytest.raises(InputError, match="over 8 folders deep"):
        read_videos([tmp_path])


def test_the_real_exports_load(reference):
    tools = reference / "data/annotations/tools"
    timed = read_videos([tools / "label_studio.json"], options=LabelOptions(fps=25))
    assert [one.id for one in timed] == [f"Video_{number}" for number in range(1, 12)]
    assert timed[0].segments[0] == Segment(0.68, 1.48, "parandose")
    assert min(part.start_s for one in timed for part in one.segments) == 0
    tagged = read_videos([tools / "label_studio.json"], only_tags=True)
    assert [one.labels for one in timed] == [one.labels for one in tagged]

    lengths = {"video_test_25fps_180s": 180, "video_test_25fps_360s": 360}
    options = LabelOptions(subject="*", durations=lengths)
    first, second = read_videos([tools / "boris_aggregated.tsv"], options=options)
    assert (first.id, first.segments[0]) == ("video_test_25fps_180s", Segment(1.8, 8.125, "s"))
    assert second.segments[0] == Segment(47.765, 73.49, "s")
    lengths["video_test_25fps_180s"] = 100
    with pytest.raises(InputError, match=r"460 s together, but the observation lasts 539\.92"):
        read_videos([tools / "boris_aggregated.tsv"], options=options)

    (talk,) = read_videos([tools / "elan.eaf"], options=LabelOptions.parse("label=W-POS"))
    assert talk.id == "elan-example1"
    assert Segment(11.47, 11.705, "pro") in talk.segments  # Ends at the slot with no value.
    with pytest.raises(InputError, match=r"is read as ELAN, but boris_aggregated\.tsv"):
        read_videos([tools])
