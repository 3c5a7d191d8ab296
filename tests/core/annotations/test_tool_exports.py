import itertools
import json
import zipfile

import openpyxl
import pytest

from owtal_jax.core.annotations import LabelOptions, read_videos
from owtal_jax.core.annotations.records import Point, Segment, Video
from owtal_jax.core.errors import InputError

MARKS = [(2.0, 6.5, "jump"), (61.2, 64.0, "sit down")]
CLIP = Video("my clip", labels=("jump", "sit down"), segments=tuple(Segment(*m) for m in MARKS))


@pytest.fixture
def read(tmp_path):
    def read(content, name="my clip.txt", encoding="utf-8", columns=None, options=None):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
        return read_videos([tmp_path / name], options=options or LabelOptions.parse(columns))

    return read


def lines(rows, mark="\t"):
    return "".join(mark.join(map(str, row)) + "\n" for row in rows)


EVENTS = [(2.0, "jump", "START"), (6.5, "jump", "STOP")]
EVENTS += [(61.2, "sit down", "START"), (64.0, "sit down", "STOP")]


def boris_7(events, offset=0, media=("C:\\x\\my clip.mp4",)):
    return [
        ["Observation id", "o"],
        *(["Player #1", name] for name in media),
        ["Time offset (s)", offset],
        [],
        ["Time", "Media file path", "Total length", "Subject", "Behavior", "Status"],
        *([time + offset, media[-1], "NA", "ann", *rest] for time, *rest in events),
    ]


def boris_9(events):
    header = ["Observation id", "Source", "Time offset (s)", "Media duration (s)", "Subject"]
    header += ["Modifier #1", "Time", "Behavior", "Behavior type", "Media file name"]
    return lines([header, *(["o", "player #1:a.mp4;b.mp4", 0, "10;20", *e, "?"] for e in events)])


@pytest.mark.parametrize(("mark", "encoding"), [("\t", "utf-16"), (",", "utf-8-sig")])
def test_boris_7_with_its_offset_above_the_table(read, mark, encoding):
    assert read(lines(boris_7(EVENTS[::-1], offset=-1.5), mark), "o.csv", encoding) == [CLIP]


def test_boris_7_in_a_folder_of_workbooks_and_text(tmp_path, caplog):
    book = openpyxl.Workbook()
    for row in boris_7(EVENTS, offset=3):
        book.active.append(row)
    book.save(tmp_path / "1.xlsx")
    (tmp_path / "2.tsv").write_text(lines(boris_7(EVENTS[:2], media=["a.mp4", "b.mp4"])))
    (tmp_path / "notes.txt").write_text("hello")
    # The second file's times run on from the first, whose length is not given.
    with pytest.raises(InputError, match=r"a\.mp4, b\.mp4, whose lengths.*data\.durations"):
        read_videos([tmp_path])
    assert read_videos([tmp_path], options=LabelOptions(durations={"a": 1.5, "b": 9})) == [
        CLIP,
        Video("a", duration_s=1.5),
        Video("b", None, 9, ("jump",), (Segment(0.5, 5, "jump"),)),
    ]
    assert "notes.txt" in caplog.text


def test_boris_9_pairs_by_subject_and_modifier(read):
    events = [("ann", "", 1, "run", "START"), ("bo", "slow", 2, "run", "START")]
    events += [("bo", "fast", 3, "run", "START"), ("bo", "fast", 4, "run", "STOP")]
    events += [("bo", "slow", 5, "run", "STOP"), ("ann", "", 12, "run", "STOP")]
    text = boris_9([*events, ("ann", "", 15, "peck", "POINT")])
    with pytest.raises(InputError, match=r"subjects 'bo', 'ann'.*subject=bo"):
        read(text)
    assert [len(video.segments) for video in read(text, columns="subject=bo")] == [2, 0]
    a, b = read(text, columns="subject=*")
    assert {(s.start_s, s.end_s) for s in a.segments} == {(1, 10), (2, 5), (3, 4)}
    assert (b.duration_s, b.segments, b.points) == (
        20,
        (Segment(0, 2, "run"),),
        (Point(5, "peck"),),
    )


def elan_times(start, end, units, with_duration=True):
    spell = {
        "hh:mm:ss.ms": lambda t: f"00:{int(t // 60):02}:{t % 60:06.3f}",
        "ss.msec": lambda t: str(round(t, 3)),
        "msec": lambda t: str(round(1000 * t)),
        "PAL": lambda t: f"00:{int(t // 60):02}:{int(t % 60):02}:{int(t % 1 * 25):02}",
    }
    return [spell[u](t) for t in (start, end, end - start)[: 2 + with_duration] for u in units]


UNITS = ("hh:mm:ss.ms", "ss.msec", "msec", "PAL")
UNIT_CHOICES = [u for n in (1, 2, 3, 4) for u in itertools.combinations(UNITS, n) if u != ("PAL",)]
MEDIA = '"#file:///x/{} -- offset: {}, duration: 00:02:00.000 / 120.000 / 120000"\n'


@pytest.mark.parametrize("with_duration", [True, False])
def test_elan_text_in_every_choice_of_units(read, with_duration):
    for units in UNIT_CHOICES:
        times = [elan_times(a, b, units, with_duration) for a, b, _ in MARKS]
        rows = [["tier", "", *own, mark[2]] for own, mark in zip(times, MARKS, strict=True)]
        assert read(lines(rows)) == [CLIP], units
        names = ("Temps de départ", "temps de fin", "Durée")[: 2 + with_duration]
        header = [f"{name} - {unit}" for name in names for unit in units]
        rows = [[*header, "legs", "seat"], [*times[0], "jump", ""], [*times[1], "", "sit down"]]
        assert read(lines(rows, ","), "my clip.csv", "utf-16") == [CLIP], units


def test_elan_text_names_its_videos(read):
    rows = [[label, "01", *elan_times(a, b, ["msec"]), ""] for a, b, label in MARKS]
    linked = MEDIA.format("sound.wav", 5) + MEDIA.format("my%20clip.mp4", 0) + "\n"
    assert read(linked + lines(rows), "all.txt") == [CLIP]
    assert read('"#my clip.eaf"\n' + lines(rows), "all.txt") == [CLIP]
    several = [[*row, name, f"/x/{name}"] for name in ("my clip.eaf", "b.eaf") for row in rows]
    assert read(lines(several), "all.txt") == [CLIP, Video(**vars(CLIP) | {"id": "b"})]


def test_elan_text_keeps_numbers_and_quotes_as_labels(read):
    rows = [["t", "", 1000, 2000, 7], ["t", "", 3000, 4000, 8]]
    assert read(lines(rows))[0].segments == (Segment(1, 2, "7"), Segment(3, 4, "8"))
    rows[0][-1] = '"open'
    assert read(lines(rows))[0].labels == ('"open', "8")


@pytest.mark.parametrize("row", ["a.mp4\t2.0\t6.0\tjump", "a\ttrain\t2.0\t6.0\tjump"])
def test_another_table_with_no_header_is_not_elans(read, row):
    with pytest.raises(InputError, match="header"):
        read(row, "labels.tsv")


def test_headings_that_only_resemble_elans(read):
    (one,) = read("video,left - palm,right - palm\na.mp4,1,0", "labels.csv")
    assert one.labels == ("left - palm",)


ATTRIBUTES = {
    "1": {"aname": "TEMPORAL-SEGMENTS", "options": {"default": "Default"}},
    "2": {"aname": "act", "options": {"0": "jump", "1": "sit down"}},
    "3": {"aname": "remark"},
}
VIA_MARKS = [
    {"z": [2.0, 6.5], "xy": [], "av": {"3": "blurred", "1": "default", "2": "0"}},
    {"z": [61.2, 64], "xy": [], "av": {"2": "1"}},
    {"z": [3], "xy": [2, 0, 0, 9, 9], "av": {"3": "ball"}},
]


def via_project(marks=VIA_MARKS):
    return {
        "project": {"vid_list": ["1", "2"]},
        "attribute": ATTRIBUTES,
        "file": {"1": {"fname": "my clip.mp4"}, "2": {"fname": "untouched.mp4"}},
        "metadata": {f"m{at}": {"vid": "1", **mark} for at, mark in enumerate(marks)},
        "view": {"1": {"fid_list": [1]}, "2": {"fid_list": ["2"]}},
    }


def quoted(value):
    return '"' + json.dumps(value).replace('"', '""') + '"'


def via_csv():
    rows = (
        ['"m"', quoted(["http://example.org/my%20clip.mp4"]), 0, *map(quoted, mark.values())]
        for mark in VIA_MARKS
    )
    return (
        f"# Exported using VGG Image Annotator\n# ATTRIBUTE = {json.dumps(ATTRIBUTES)}\n"
        "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,"
        f"metadata\n{lines(rows, ',')}"
    )


def test_vias_project_and_both_tables_agree(read, caplog):
    with pytest.raises(InputError, match=r"'act', 'remark'.*label=act"):
        read(via_project())
    assert read(via_project(), columns="label=act") == [CLIP]
    assert "untouched.mp4" in caplog.text
    assert read(via_csv(), columns="label=act") == [CLIP]
    header = "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,"
    rows = (['"m"', quoted(["my clip.mp4"]), a, b, quoted({"act": x})] for a, b, x in MARKS)
    assert read(f"{header}metadata\n{lines(rows, ',')}") == [CLIP]


def test_vias_tags_points_and_checkboxes(read):
    whole, moment = {"z": [], "av": {"2": "0,1"}}, {"z": [3.5], "av": {"3": "a, b"}}
    assert read(via_project([whole])) == [Video("my clip", labels=CLIP.labels)]
    assert read(via_project([whole, moment]), columns="label=remark") == [
        Video("my clip", labels=("a, b",), points=(Point(3.5, "a, b"),))
    ]


def cvat_task(name="my clip.mp4", id=1, step=1, subset="default"):
    return (
        f"<task><id>{id}</id><name>first try</name><size>{700 // step}</size><subset>{subset}"
        f"</subset><frame_filter>step={step}</frame_filter><source>{name}</source></task>"
    )


def cvat(body, meta=None):
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>'
        f"<meta>{meta or cvat_task()}</meta>{body}</annotations>"
    )


def track(label, *frames, task=1):
    """Visible and outside in turn."""
    boxes = "".join(f'<box frame="{n}" outside="{at % 2}"/>' for at, n in enumerate(frames))
    return f'<track id="0" label="{label}" task_id="{task}">{boxes}</track>'


TRACKS = track("sit down", 612, 640) + track("jump", 20, 40) + track("jump", 40, 65)


def test_cvats_tracks_and_tags_agree(read):
    assert read(cvat(TRACKS), options=LabelOptions(fps=10)) == [CLIP]
    images = "".join(
        f'<image id="{frame}"><box label="person"/><tag label="{label}"/></image>'
        for start, end, label in MARKS
        for frame in range(round(20 * start), round(20 * end), 2)
    )
    with pytest.raises(InputError, match=r"'shapes', 'tags'.*label=tags"):
        read(cvat(images, cvat_task(step=2)), columns="unit=20fps")
    assert read(cvat(images, cvat_task(step=2)), columns="unit=20fps,label=tags") == [CLIP]
    (one,) = read(cvat('<image id="30"><tag label="peck"/></image>'), options=LabelOptions(fps=10))
    assert (one.segments, one.points) == ((), (Point(3, "peck"),))


def test_a_cvat_project_numbers_frames_on_within_a_subset(read):
    subsets = {1: "Test", 2: "Train", 3: "Train", 4: "Train"}
    tasks = "".join(cvat_task(f"{n}.mp4", n, subset=subset) for n, subset in subsets.items())
    meta = f"<project><tasks>{tasks}</tasks></project>"
    body = track("a", 10, 20) + track("a", 10, 20, task=2) + track("a", 710, 720, task=3)
    assert [
        (v.id, v.subset, v.segments) for v in read(cvat(body, meta), options=LabelOptions(fps=10))
    ] == [(str(n), subsets[n].lower(), (Segment(1, 2, "a"),)) for n in (1, 2, 3)]
    with pytest.raises(InputError, match=r"frame 10 lies outside the task '3\.mp4'"):
        read(cvat(track("a", 10, 20, task=3), meta), options=LabelOptions(fps=10))


def test_cvats_archives_packed_or_not(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", cvat(TRACKS))
    (tmp_path / "b").mkdir()
    (tmp_path / "b/annotations.xml").write_text(cvat(TRACKS, cvat_task("b.mp4")))
    assert read_videos([tmp_path / "a.zip"], options=LabelOptions(fps=10)) == [CLIP]
    assert [video.id for video in read_videos([tmp_path], options=LabelOptions(fps=10))] == [
        "my clip",
        "b",
    ]
    with pytest.raises(InputError, match=r"states no frame rate.*data\.fps"):
        read_videos([tmp_path / "b"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(boris_7(EVENTS[:3])), "line 8: 'sit down' has no STOP"),
        (lines(boris_7(EVENTS[1:])), "'jump' has no START"),
        (lines(boris_7([(1, "jump", "BEGIN")])), "the status is 'BEGIN'"),
        (boris_9([("", "", 1750000005, "peck", "POINT")]), "is a date"),
        (MEDIA.format("a.mp4", 500) + "t\t\t1.0\t2.0\tx", "offset of 500 ms"),
        ("t\t\t00:00:01:10\t00:00:02:10\tx", "as hh:mm:ss.ms"),
        ("t\t\t5.0\t2.0\tx", "before it begins"),
        ("Begin Time - msec\tEnd Time - msec\tt\n1\tsoon\tx", "'soon' is not a time"),
        (via_project([{"vid": "9"}]), "its view is missing"),
        (via_project([{"z": [1, 2, 3], "av": {"2": "0"}}]), "not a segment"),
        (
            via_csv().replace("ATTRIBUTE = {", "ATTRIBUTE = "),
            "ATTRIBUTE line is missing or damaged",
        ),
        ({"_via_settings": {}, "_via_img_metadata": {}}, "VIA 2"),
        (cvat(TRACKS, "<job><id>1</id></job>"), "names no video"),
        (cvat(track("a", "x")), "'x' is not a number of frames"),
        (cvat("<track>"), "not valid XML.*CVAT"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "annotations.txt", options=LabelOptions(fps=10))
