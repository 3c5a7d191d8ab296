import csv
import datetime
import io
import time
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owtal_jax.core.annotations import read_durations, read_queries, read_videos
from owtal_jax.core.annotations.records import Point, Query, Segment, Video
from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation.text import csv_text

TAGS = ["run", "High jump", "café", "<script>", "=1+1", "lift (left, right)", "007"]
SPANS = st.tuples(st.integers(0, 400_000), st.integers(1, 9000)).map(
    lambda pair: (pair[0] / 100, (pair[0] + pair[1]) / 100)
)
IDS = st.sampled_from(["a", "007", "my clip", "v_x.1", "día/b"])
TAGGED = st.dictionaries(IDS, st.sets(st.sampled_from(TAGS), max_size=3), min_size=1).filter(
    lambda tagged: any(tagged.values())
)
STYLES = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from([",", ";", "\t", "xlsx"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "newline": st.sampled_from(["\n", "\r\n"]),
        "case": st.sampled_from([str.lower, str.upper, str.title]),
        "titles": st.sampled_from([[], [["Video labels, 2024"], []], [[], ["Name", "Study"]]]),
        "extension": st.sampled_from(["", ".mp4", ".MOV", ".npy"]),
        "times": st.sampled_from(["point", "comma", "clock"]),
    }
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def saved(folder, style, header, rows, tags=()):
    """A table as one kind of user saves it. Each row starts with its video; times are floats."""

    def cell(value):
        if not isinstance(value, float):
            return value
        if style["delimiter"] == "xlsx":
            return datetime.timedelta(seconds=value) if style["times"] == "clock" else value
        if style["times"] == "clock":
            return f"{int(value // 3600):02}:{int(value // 60 % 60):02}:{value % 60:06.3f}"
        return str(value).replace(".", "," if style["times"] == "comma" else ".")

    body = [[video + style["extension"], *map(cell, rest)] for video, *rest in rows]
    lines = [*style["titles"], [*map(style["case"], header), *tags], body[0], [], *body[1:]]
    if style["delimiter"] == "xlsx":
        return workbook(folder / "t.xlsx", notes=[["Read me"]], labels=lines)
    text = io.StringIO()
    csv.writer(text, delimiter=style["delimiter"], lineterminator=style["newline"]).writerows(lines)
    (folder / "t.txt").write_bytes(text.getvalue().encode(style["encoding"]))
    return folder / "t.txt"


def written(folder, text):
    (folder / "t.csv").write_text(text)
    return [folder / "t.csv"]


@settings(max_examples=60)
@given(TAGGED, STYLES, st.sampled_from(["rows", "; ", ",", "|", ("1", "0"), ("x", "")]))
def test_tags_are_the_same_in_every_layout(folder, tagged, style, layout):
    if layout == "rows":
        rows = [[video, tag] for video, tags in tagged.items() for tag in sorted(tags) or [""]]
    elif isinstance(layout, str):
        rows = [[video, layout.join(sorted(tags))] for video, tags in tagged.items()]
    else:
        rows = [[v, *(layout[tag not in tags] for tag in TAGS)] for v, tags in tagged.items()]
    header, tags = (["video", "label"], ()) if isinstance(layout, str) else (["video"], TAGS)
    expected = [Video(video, labels=tuple(sorted(tags))) for video, tags in tagged.items()]
    assert read_videos([saved(folder, style, header, rows, tags)]) == expected


@settings(max_examples=60)
@given(st.dictionaries(IDS, st.dictionaries(st.sampled_from(TAGS), SPANS), min_size=1), STYLES)
def test_segments_and_queries_are_the_same_however_saved(folder, timed, style):
    timed = timed | {"last": {"run": (0.5, 2.0)}}
    rows = [
        [video, *span, label, "Test", 5000.5]
        for video, spans in timed.items()
        for label, span in spans.items() or [("", ("", ""))]
    ]
    path = saved(folder, style, ["video", "start", "end", "label", "subset", "duration"], rows)
    assert read_videos([path]) == [
        Video(v, "test", 5000.5, tuple(sorted(s)), tuple(Segment(*s[name], name) for name in s))
        for v, s in timed.items()
    ]
    path = saved(folder, style, ["file", "start (s)", "stop", "query", "split", "length"], rows)
    asked = [(v, text, (span,)) for v, spans in timed.items() for text, span in spans.items()]
    assert read_queries([path]) == [Query(at, *one, 5000.5, "test") for at, one in enumerate(asked)]


@settings(max_examples=150)
@given(
    st.sampled_from(["video,label", "video,start,end,label", "video,a,b", "id,start,end,query"]),
    st.text('ab1.,,,;:"\n\n -(', max_size=30),
)
def test_any_body_is_read_or_refused_by_name(folder, header, body):
    for read in (read_videos, read_queries):
        try:
            assert read(written(folder, f"{header}\n{body}"))
        except InputError as error:
            assert "t.csv" in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "video,Label 1,Label 2\na,run,sit\nb,none,\n",
        ",video,tags\n0,a,\"['run', 'sit']\"\n1,b,[]\n",
        "video,label\na.mp4,run\nb\na, sit \na,run\nvideo,label\n",
        "```csv\nvideo,run,sit\na,1E+00,1.00\nb,0,0\nTotal,1,1\n```\n",
        "video,run,sit,notes\na,TRUE,yes,dark\nb,FALSE,NA,\n",
    ],
)
def test_other_habits(folder, text):
    assert read_videos(written(folder, text)) == [Video("a", labels=("run", "sit")), Video("b")]


@settings(max_examples=30)
@given(STYLES, st.sampled_from(["time", "time (s)", "timestamp", "t"]))
def test_tags_points_and_segments_mix_in_one_table(folder, style, heading):
    rows = [["a", 1.5, 2.0, "", "run"], ["a", "", "", 0.0, "sit"], ["a", "", "", "", "wave"]]
    rows += [["b", "", "", 62.5, "run"]]
    assert read_videos(
        [saved(folder, style, ["video", "start", "end", heading, "label"], rows)]
    ) == [
        Video(
            "a",
            labels=("run", "sit", "wave"),
            segments=(Segment(1.5, 2, "run"),),
            points=(Point(0, "sit"),),
        ),
        Video("b", labels=("run",), points=(Point(62.5, "run"),)),
    ]


def test_tags_points_and_segments_mix_across_files(tmp_path):
    texts = {
        "tags": "video,label,subset\na,run; wave,train",
        "points": "video,time,sit\na.mp4,3,1",
        "segments": "video,start,end,label\na,1,2,run",
        "moved": "video,start,end,label\na,1,3,run",
        "idle": "video,label\na,",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    tags, points, segments, moved, idle = (tmp_path / name for name in texts)
    labels = ("run", "sit", "wave")
    whole = Video("a", "train", None, labels, (Segment(1, 2, "run"),), (), (Point(3, "sit"),))
    assert read_videos([tags, points, segments]) == read_videos([segments, points, tags]) == [whole]
    with pytest.raises(InputError, match=r"segments and .*moved.*different segments"):
        read_videos([segments, tags, moved])
    with pytest.raises(InputError, match="once as holding no action"):
        read_videos([idle, points])


def test_times_with_no_label_are_named(folder, caplog):
    assert read_videos(written(folder, "video,start,end,label\na,1,2,")) == [Video("a")]
    assert "times but no label" in caplog.text


def test_a_written_table_reads_back(folder):
    text = csv_text(["video", "start", "end", "label"], [["-a", 1, 2, "=1+1"]])
    assert read_videos(written(folder, text)) == [
        Video("-a", labels=("=1+1",), segments=(Segment(1, 2, "=1+1"),))
    ]


def test_the_segments_durations_are_not_the_videos(folder):
    (video,) = read_videos(written(folder, "video,start,end,duration,label\na,1,1:03,62,run"))
    assert (video.duration_s, video.segments) == (None, (Segment(1, 63, "run"),))


def test_rows_with_one_sentence_are_one_query(folder):
    text = "video,start,end,query\na,1,2,x\na,3,4,y\na.mp4,5,6,x"
    assert [q.moments for q in read_queries(written(folder, text))] == [((1, 2), (5, 6)), ((3, 4),)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,run\nb,sit", "no column is the label"),
        ("video,label", "lists no videos"),
        ("video,label\na,run,sit", "line 2 has 3 cells"),
        ('video,label\na,"run\nb,sit', "line 2 opens a quote"),
        ("video,label\na,run\n,sit", "line 3 names no video"),
        ("video,label\na,#REF!", "formula error"),
        ("video,label,label\na,run,sit", "two columns"),
        ("video,label\na.mp4,run\na.mov,sit", "line 3.*extension '.mov'"),
        ("video,label,subset\na,run,train\na,sit,test", "line 3.*subset 'test'"),
        ("video,run\na,1\nb,0\nc,maybe", "line 4.*neither yes nor no"),
        ("video,start,end,query\na,1,2,he runs", "no column is the label.*grounding_jax"),
        ("video,start,label\na,1.5,run", "a start with an end or a duration"),
        ("video,start,end,label\na,1,,run", "line 2 has only one"),
        ("video,start_frame,end_frame,label\na,1,9,run", "states no frame rate"),
        ("video,time,label\na,morning,run", "'morning' is not a time"),
        ("video,frame,label\na,120,run", "states no frame rate"),
        ("video;start;end;label\na;1,234;2,345;run", "thousands"),
        ("video,start,end,label\na,00:00:01:12,3,run", "frames"),
        ("video,time,label\na,1,run\na,2x,run", "line 3.*not a time"),
        ("video,start,end,label\na,1,inf,run", "not a time"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(folder, text, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read_videos(written(folder, text))


def test_excels_own_cells(folder):
    rows = [["video", "start", "end", "label"], [12, datetime.time(0, 1, 2, 500_000), 70, 3]]
    path = workbook(folder / "t.xlsx", one=rows, lengths=[["video", "duration"], [12, 80]])
    assert read_videos([path], path) == [Video("12", None, 80, ("3",), (Segment(62.5, 70, "3"),))]
    assert read_durations(path) == {"12": 80}
    book = openpyxl.load_workbook(path)
    book["one"]["B2"].number_format = "h:mm"
    book.save(path)
    with pytest.raises(InputError, match=r"sheet 'one', row 2.*hours and minutes"):
        read_videos([path])
    with pytest.raises(InputError, match="one, two each hold a table"):
        read_videos([workbook(path, one=rows, two=rows)])


def with_sheet(folder, change):
    """A workbook whose sheet's XML has been edited."""
    plain = workbook(folder / "plain.xlsx", one=[["video", "label"], ["a", "=B9"]])
    path = folder / "t.xlsx"
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as copy:
        for name in source.namelist():
            text = source.read(name).decode()
            copy.writestr(name, change(text) if name.endswith("sheet1.xml") else text, None, 1)
    return path


@pytest.mark.parametrize("result", ["run", ""])
def test_a_formula_gives_its_stored_result(folder, result):
    def computed(xml):
        head, tail = xml.split("><f>B9</f>")
        return f'{head} t="str"><f>B9</f><v>{result}</v>{tail[tail.index("</c>") :]}'

    assert read_videos([with_sheet(folder, computed)])[0].labels == tuple(filter(None, [result]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda xml: xml + " " * (65 << 20), "limit is 64 MiB"),
        (lambda xml: '<!DOCTYPE w [<!ENTITY a "aaaa">]>' + xml, "EntitiesForbidden"),
        (lambda xml: xml.replace('<row r="2"', '<row r="999999999"'), "over 1,048,576 rows"),
        (lambda xml: xml[: len(xml) * 2 // 3], "not a readable xlsx"),
    ],
)
def test_a_workbook_past_a_limit_is_refused_quickly(folder, change, message):
    path, began = with_sheet(folder, change), time.thread_time()
    with pytest.raises(InputError, match=message):
        read_videos([path])
    assert time.thread_time() - began < 3


def test_text_past_a_limit_is_refused(folder):
    with pytest.raises(InputError, match="over 5,000,000 cells"):
        read_videos(written(folder, "video,label" + "," * 9000 + "\na" * 600))
    with (folder / "t.csv").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(InputError, match="limit is 64 MiB"):
        read_videos([folder / "t.csv"])
