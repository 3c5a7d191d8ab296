import base64
import html
import io
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.localization.reporting import gallery
from owtal_jax.localization.reporting.report import write_report
from owtal_jax.localization.types import Detections, Group, Predictions, VideoPrediction
from tests.videos import write_video


def report(
    folder, name="jump", count=4, detections=2, novelty=True, tags=False, groups=(), media=()
):
    """Every fourth video holds an unknown class, and has a high novelty."""
    bounds = np.arange(detections)[:, None] + np.array([0.0, 1.5])
    labels, scores = np.arange(detections) % 2, np.linspace(1, 0, detections)
    found = Detections(labels, bounds, scores, listed=np.ones(detections, bool))
    videos, predicted = [], {}
    for n in range(count):
        label = name if n % 4 else "other"
        segments = () if tags else (Segment(1, 2, label),)
        videos.append(Video(f"{name}{n}", labels=(label,), segments=segments))
        predicted[f"{name}{n}"] = VideoPrediction(
            found, novelty=float(n % 4 == 0) if novelty else None
        )
    write_report(
        folder / "report.html",
        title=name,
        notes=[name],
        settings={f"{name}.{name}": name},
        tables=[(name, [name], [[name]])],
        curves={name: [(step, 1 / (1 + step)) for step in range(count)], "empty": []},
        predictions=Predictions(
            (name,), predicted, 0.5, groups=[Group(g, (name,)) for g in groups]
        ),
        metrics={},
        videos=videos,
        media=dict(zip(predicted, media, strict=False)),
    )
    return (folder / "report.html").read_text("utf-8")


def test_videos_are_grouped_by_their_truth(tmp_path):
    page = report(tmp_path)
    assert "only known classes</b><span>3 in all, 0 above τ" in page
    assert "an unknown class</b><span>1 in all, 1 above τ" in page
    assert len(re.findall(r'"bar accent"[^>]*title="unknown, 1.0–2.5 s', page)) == 4
    assert len(re.findall(r'"bar accent"[^>]*title="other, 1.0–2.0 s', page)) == 1
    assert not re.search(r"https?:|<script|src=|@import|url\(", page)


def cells(page, title):
    (part,) = (part for part in page.split("<section>") if f"<h2>{title}" in part)
    return re.sub(r"(\s*<[^>]*>\s*)+", "|", part)


def test_the_kinds_of_error_are_counted(tmp_path):
    """In each video jump is found at 0–1.5 s and unknown at 1–2.5 s, for a segment at 1–2 s."""
    text = cells(report(tmp_path), "Kinds of error")
    assert "|Correct|Duplicate|Poor bounds|Wrong class|Background|Missed|0.1|4|0|0|4|0|0|" in text
    assert "|0.5|1|0|3|4|0|3|" in text
    assert "|jump|0|0|3|1|0|3|unknown|1|0|0|3|0|0|" in text


def test_tags_alone_give_timelines_but_no_truth(tmp_path):
    page = report(tmp_path, tags=True, groups=[[("jump0", 1, 2, 0.5)]])
    assert page.count("<span>Predicted</span>") == 4
    assert "Group 1" in page
    assert not re.search("Truth|Kinds of error|Annotated as|wrong class", page)


def test_only_a_report_without_segments_asks_for_some(tmp_path):
    assert "need some segments" in report(tmp_path, tags=True)
    assert "need some segments" not in report(tmp_path)
    assert "need some segments" not in report(tmp_path, count=0)


@pytest.fixture
def clock(tmp_path):
    """Its grey level is 30 times the second."""
    return write_video(
        tmp_path / "clock.mp4", lambda t: np.full((48, 64, 3), round(30 * t), np.uint8), 8, fps=2
    )


def test_the_best_worst_and_unknown_segments_show_their_middle_frames(clock):
    truth = Segment(0, 2, "run"), Segment(2, 4, "run"), Segment(4, 6, "sit"), Segment(6, 7, "sit")
    bounds = np.array([[0.0, 2], [2, 4], [4, 6], [6, 8], [7, 8]])
    found = Detections(np.array([0, 0, 1, 0, 2]), bounds, np.array([0.8, 0.9, 0.3, 0.7, 0.5]))
    videos, media = [Video("a", labels=("run", "sit"), segments=truth)], {"a": clock}
    shelves = gallery.shelves({"a": found}, videos, ("run", "sit"), media, 0.5)
    assert {name: [(c.start_s, c.kind) for c in own] for name, own in shelves.items()} == {
        "best": [(2, "correct"), (4, "correct"), (0, "correct")],
        "worst": [(6, "wrong class"), (6, "missed")],
        "unknown": [(7, "background")],
    }
    for card in (card for own in shelves.values() for card in own):
        picture = Image.open(io.BytesIO(base64.b64decode(card.picture.split(",")[1])))
        assert np.mean(picture) == pytest.approx(15 * (card.start_s + card.end_s), abs=4)
    tagged = gallery.shelves(
        {"a": found}, [Video("a", labels=("run",))], ("run", "sit"), media, 0.5
    )
    scores = [[card.score for card in own] for own in tagged.values()]
    assert scores == [[0.9, 0.8], [0.3, 0.7], [0.5]]


def test_pictures_are_few_and_inside_the_page(tmp_path, clock):
    page = report(tmp_path, name="<i>", count=100, media=[clock] * 100)
    assert page.count('src="data:image/jpeg') == page.count("src=") == 2 * gallery.MAX_PER_SHELF
    assert "<b><i>" not in page
    assert "Surest segments" in report(tmp_path, tags=True, media=[clock] * 4)


def test_only_video_files_that_are_still_there_are_found(tmp_path, clock, caplog):
    keys = {"day1/clock": "clock", "moved": "moved"}
    assert gallery.video_files([str(tmp_path)], keys) == {"day1/clock": clock}
    np.save(tmp_path / "clock.npy", np.ones((4, 2)))
    assert gallery.video_files([str(tmp_path / "clock.npy")], keys) == {}
    assert gallery.video_files([str(tmp_path / "gone")], keys) == {}
    assert caplog.text.count("The report has no pictures") == 1


def test_a_lost_video_loses_only_its_picture(tmp_path, clock, caplog):
    (tmp_path / "bad.mp4").write_text("no video")
    page = report(tmp_path, media=[clock, tmp_path / "bad.mp4", tmp_path / "moved.mp4"])
    text = cells(page, "Segments called unknown")
    assert text.count("The video cannot be read") == 3
    assert "jump1, 1.0–2.5 s" in text
    assert "<img" in page
    assert "lacks pictures of jump1, jump2, jump3" in caplog.text


def test_groups_of_unknown_segments_are_described(tmp_path):
    first = [("jump0", 1, 2, 0.9), ("jump4", 0, 3, 0.8), ("jump4", 5, 7, 0.7), ("jump0", 1, 9, 0.6)]
    page = report(tmp_path, count=5, groups=[first, [("jump1", 1.5, 2, 0.25)]])
    text = cells(page, "Unknown segments that look alike")
    assert "|4 segments in 2 videos, median 2.5 s|Guessed names: jump|" in text
    assert "|Annotated as: other 75%, background 25%|" in text
    assert "|jump0|1.0–2.0 s|0.9|jump4|0.0–3.0 s|0.8|" in text
    assert (
        "|Group 2|1 segment in 1 video, median 0.5 s|Guessed names: jump|Annotated as: jump 100%|"
        in text
    )
    assert "look alike" not in report(tmp_path)


def test_names_stay_text(tmp_path):
    name = '<x-mark a="1">&跳'
    page = report(tmp_path, name, groups=[[(f"{name}1", 1, 2, 0.5)]])
    assert f"<h1>{name}</h1>" in html.unescape(page)
    assert "&amp;lt;" not in page
    assert "<x-mark" not in page
    assert 'a="1"' not in page


def test_a_name_that_is_not_utf8_or_is_very_long_is_written(tmp_path):
    page = report(tmp_path, "caf\udce9" + "x" * 2000)
    assert f"<b>caf?{'x' * 115}…</b>" in page
    assert f"<td>caf?{'x' * 995}…</td>" in page


def test_sections_with_nothing_to_show_are_left_out(tmp_path):
    assert "novelty" not in report(tmp_path, novelty=False, detections=0)
    assert "empty" not in report(tmp_path)
    assert report(tmp_path, count=0).count("<section>") == 1


def test_a_large_test_set_gives_a_small_page(tmp_path):
    page = report(tmp_path, count=1000, detections=500)
    assert len(page) < 1_000_000
    assert "sample of 40 of the 1,000 videos, 20 of them with an unknown class" in page
    assert "100 of 500 are drawn" in page


def test_the_report_graph_and_fetch_need_no_framework():
    code = (
        "import sys, owtal_jax.localization.reporting.report, owtal_jax.fetch;"
        "import owtal_jax.localization.models.cell.graph;"
        "assert not {'jax', 'tensorflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
