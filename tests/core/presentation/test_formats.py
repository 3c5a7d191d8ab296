"""Both tasks' CSV, WebVTT and Label Studio files, and reading them back as labels."""

import csv
import json
import pathlib
import subprocess
import sys

import numpy as np
import pytest

from grounding_jax.grounding.reporting import outputs as grounding
from grounding_jax.grounding.types import Answer
from owtal_jax import predict
from owtal_jax.core import cli
from owtal_jax.core.annotations import read_queries, read_videos
from owtal_jax.core.annotations.records import Query, Segment
from owtal_jax.core.errors import InputError
from owtal_jax.localization.reporting import outputs as localization
from owtal_jax.localization.types import Detections, Predictions, VideoPrediction

FOUND = Detections(
    np.array([0, 1]), np.array([[61.5, 3700.0], [0.0, 2.25]]), np.array([0.9, -0.25])
)
ANSWER = Answer(np.array([[4.0, 6.0, 0.25], [1.0, 2.0, 0.75]], np.float32), duration_s=9.0)
TRICKY = ["<script>", "=1+1", "-x", "@x", 'say "跳"']


def detections(path, label="jump", video="a", media=None, others=()):
    videos = {video: VideoPrediction(FOUND, novelty=np.float32(0.5), duration_s=4000.0)}
    videos |= dict.fromkeys(others, VideoPrediction(Detections.join([])))
    write = cli.by_extension(localization.WRITERS, str(path))
    write(str(path), Predictions((label,), videos), media)
    return path


def moments(path, text="sits", video="a"):
    queries = [Query(0, video, text, ()), Query(1, video, "runs, then stops", ())]
    cli.by_extension(grounding.WRITERS, str(path))(str(path), queries, {0: ANSWER, 1: ANSWER}, {})
    return path


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_a_table_has_a_row_for_each_span_and_for_each_empty_video(tmp_path):
    assert detections(tmp_path / "a.csv", others=["b"]).read_text().splitlines() == [
        "video,start,end,label,score,novelty",
        "a,61.5,3700.0,jump,0.9,0.5",
        "a,0.0,2.25,unknown,-0.25,0.5",
        "b,,,,,",
    ]
    assert moments(tmp_path / "b.csv").read_text().splitlines()[:3] == [
        "video,start,end,query,score,rank",
        "a,4.0,6.0,sits,0.25,1",
        "a,1.0,2.0,sits,0.75,2",
    ]


@pytest.mark.parametrize("name", TRICKY)
def test_tables_hold_no_formula_and_read_back(tmp_path, name):
    labels = detections(tmp_path / "a.csv", name, name, others=["b"])
    queries = moments(tmp_path / "b.csv", name, name)
    for row in (rows(labels)[1], rows(queries)[1]):
        assert row[0] == row[3] == ("'" if name[0] in "=-@" else "") + name
    assert labels.read_bytes().startswith(b"video") == name.isascii()
    first, second = read_videos([labels])
    assert (first.id, second.id, second.labels) == (name, "b", ())
    assert set(first.segments) == {Segment(61.5, 3700, name), Segment(0, 2.25, "unknown")}
    query = read_queries([queries])[0]
    assert (query.video, query.text, query.moments) == (name, name, ((4, 6), (1, 2)))


def test_subtitles_are_in_order_of_time_with_a_file_for_each_video(tmp_path):
    text = detections(tmp_path / "one.vtt", "<script>").read_text()
    assert text.split("\n\n") == [
        "WEBVTT",
        "NOTE a",
        "00:00:00.000 --> 00:00:02.250\nunknown (-0.25)",
        "00:01:01.500 --> 01:01:40.000\n&lt;script&gt; (0.9)\n",
    ]
    detections(tmp_path / "two/x.vtt", "<script>", others=["../b"])
    assert {path.name for path in (tmp_path / "two").iterdir()} == {"x.a.vtt", "x...%2Fb.vtt"}
    assert (tmp_path / "two/x.a.vtt").read_text() == text


@pytest.mark.parametrize("name", ["jump", *TRICKY[:2]])
def test_accepted_pre_annotations_read_back(tmp_path, name):
    media = {"a": pathlib.Path("clips/a &#+é.mp4"), "b": pathlib.Path("clips/more/b.mp4")}
    path = detections(tmp_path / "x.labelstudio.json", name, media=media, others=["b"])
    tasks = json.loads(path.read_text())
    assert tasks[1]["data"] == {"video": "/data/local-files/?d=clips/more/b.mp4", "fps": 24}
    value = tasks[0]["predictions"][0]["result"][1]["value"]
    assert value == {"ranges": [{"start": 1, "end": 54}], "timelinelabels": ["unknown"]}
    path.write_text(json.dumps([task | {"annotations": task["predictions"]} for task in tasks]))
    first, second = read_videos([path])
    assert "a &#+é" in first.id and not second.labels
    assert set(first.segments) == {Segment(61.5, 3700, name), Segment(0, 2.25, "unknown")}


def test_pre_annotations_have_the_fields_of_a_real_export(tmp_path, reference):
    export = json.loads((reference / "data/annotations/tools/label_studio.json").read_text())
    real = export[0]["annotations"][0]["result"][0]
    (task,) = json.loads(moments(tmp_path / "x.labelstudio.json").read_text())
    regions = task["predictions"][0]["result"]
    assert len({region["id"] for region in regions}) == 4
    assert regions[0]["value"].keys() == real["value"].keys()
    assert all(regions[0][key] == real[key] for key in ("type", "from_name", "to_name"))


@pytest.mark.parametrize("extension", list(grounding.WRITERS))
def test_a_name_that_is_not_utf8_is_written(tmp_path, extension):
    text = moments(tmp_path / f"x{extension}", "sits\udce9", "a\udce9").read_text("utf-8")
    assert "sits" in text


def test_the_output_does_not_overwrite_the_tags(monkeypatch):
    flags = ["--model=m", "a.mp4", "--annotations=tags.csv", "--output=./tags.csv"]
    monkeypatch.setattr("sys.argv", ["predict", *flags])
    with pytest.raises(InputError, match="would overwrite"):
        predict.main()


def test_only_a_page_imports_the_template_engine(tmp_path):
    code = f"""
import sys
import grounding_jax.evaluate, grounding_jax.predict, owtal_jax.evaluate, owtal_jax.predict
from owtal_jax.core.presentation.outputs import FORMATS, VideoSpans

for extension in sorted(FORMATS, key=".html".__eq__):
    FORMATS[extension]({str(tmp_path / "out")!r} + extension, [VideoSpans("a", [])])
    assert ("jinja2" in sys.modules) == (extension == ".html"), extension
assert "tabulate" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
