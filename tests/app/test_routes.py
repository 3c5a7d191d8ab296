"""The server's answers, asked in this process."""

import contextlib
import io
import shutil
import threading
import time
import zipfile

import av
import pytest

from owtal_jax.app import routes
from owtal_jax.app.session import Session
from owtal_jax.core import progress
from tests import videos
from tests.test_released import RELEASED

SCENE = videos.scene([("climb", 1, 3)])


def until(ask):
    deadline = time.monotonic() + 120
    while not (answer := ask()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer


def work(session):
    session.folder.look()
    session.analysis.work()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("review")
    videos.tiny_encoder(home / "microsoft/xclip-base-patch32", "xclip")
    for name in ("a.mp4", "old/<b>.avi", "cam.ts"):
        videos.write_video(home / "videos" / name, SCENE, 4)
    videos.write_video(home / "videos/late.mp4", SCENE, 4, start_s=3)
    (home / "videos/bad.mp4").write_text("no video")
    (home / "private.txt").write_text("private")
    with contextlib.chdir(home):
        yield home


@pytest.fixture(scope="module")
def session(home):
    session = Session(home / "videos", "labels.csv", None, {"train.steps": "-1"})
    work(session)
    return session


@pytest.fixture
def client(session):
    session.labels.path.unlink(missing_ok=True)
    return routes.create(session, "key").test_client()


def mark(client, video, start, end, label):
    after = {"start": start, "end": end, "label": label}
    return client.post("/key/api/edit", json={"changes": [{"video": video, "after": after}]})


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/key/api/state", {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ("/api/state", {}, 403),
        ("/kéy/api/state", {}, 403),
        ("/key/api/state", {"Host": "example.test"}, 400),
        ("/key/api/state", {"Origin": "http://example.test"}, 403),
        ("/key/api/state", {"Origin": "http://localhost:9001"}, 403),
        ("/key/media?id=../private.txt", {}, 404),
        ("/key/static/../routes.py", {}, 404),
        ("/key/shared/base.html.jinja", {}, 404),
        ("/key/shared/style.css", {}, 200),
        ("/key/picture?id=a&t=nan", {}, 400),
    ],
)
def test_only_the_page_is_answered_and_only_about_the_folder(client, path, headers, status):
    response = client.get(path, headers=headers)
    assert response.status_code == status and b"key" not in response.data[:200]
    assert "default-src 'self'" in response.headers["Content-Security-Policy"]


def test_a_bad_file_is_named_and_the_rest_are_searched(client):
    *good, bad = client.get("/key/api/videos").json
    assert bad["id"] == "bad" and "bad.mp4 cannot be read" in bad["error"]
    assert client.get("/key/api/video?id=bad").json["media"]["state"] == "failed"
    found = client.get("/key/api/search?text=a blue square").json
    assert {match["video"] for match in found["matches"]} == {video["id"] for video in good}
    assert (found["searched"], found["total"]) == (4, 5)
    assert "outside a," in client.get("/key/api/search?id=a&start=5&end=9").json["error"]


@pytest.mark.parametrize("name", ["a", "old/<b>", "cam", "late"])
def test_every_video_plays_from_zero_and_in_ranges(client, home, name):
    url = until(
        lambda: client.get("/key/api/video", query_string={"id": name}).json["media"]["url"]
    )
    whole = client.get(f"/key/{url}").data
    assert (whole == (home / "videos/a.mp4").read_bytes()) == (name == "a")
    with av.open(io.BytesIO(whole)) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        assert next(container.decode(video=0)).time == 0
        assert container.duration / 1e6 == pytest.approx(4, abs=0.15)
    part = client.get(f"/key/{url}", headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.data) == (206, whole[10:20])


def test_downloads_hold_the_accepted_segments(client):
    mark(client, "a", 1, 3, "climb")
    mark(client, "a", 3.5, None, "point")
    client.post("/key/api/edit", json={"changes": [{"video": "cam", "checked": True}]})
    lines = client.get("/key/export/segments.csv").text.splitlines()
    assert lines == ["video,start,end,label,score", "a,1.0,3.0,climb,1.0", "cam,,,,"]
    assert "a,climb,1,2.0,2.0,1.0,0.5" in client.get("/key/export/summary.csv").text
    archive = zipfile.ZipFile(io.BytesIO(client.get("/key/export/clips.zip").data))
    assert archive.namelist() == ["a_0001.00-0003.00_climb.mp4"]


def test_clips_come_without_those_of_an_unreadable_video_which_is_named(client):
    for video in ("a", "bad"):
        mark(client, video, 1, 3, "climb")
    response = client.get("/key/export/clips.zip")
    archive = zipfile.ZipFile(io.BytesIO(response.data))
    assert sorted(archive.namelist()) == ["a_0001.00-0003.00_climb.mp4", "left out.txt"]
    assert "bad" in response.headers["Left-Out"]


def test_the_page_starts_without_a_damaged_model(tmp_path, home):
    run = shutil.copytree(RELEASED / "video1/model", tmp_path / "labels_runs/1/model").parent
    (run / "report.html").touch()
    next(run.glob("model/*.safetensors")).write_bytes(b"damaged")
    state = Session(home / "videos", str(tmp_path / "labels.csv"), None, {}).state()
    assert state["model"] is None and "The last model is not used" in state["model_error"]


def test_a_bad_edit_saves_nothing(client, session):
    assert mark(client, "a", "soon", 3, "climb").status_code == 400
    assert mark(client, "absent", 1, 3, "climb").status_code == 409
    assert client.post("/key/api/edit", data=b"\xff{").status_code == 400
    assert not session.labels.path.exists()


def test_new_and_removed_files_are_noticed(client, session, home):
    new = videos.write_video(home / "videos/new.mp4", SCENE, 2)
    work(session)
    assert (
        mark(client, "new", 0, 1, "climb").status_code == 200 and session.analysis.searchable == 5
    )
    new.unlink()
    twin = videos.write_video(home / "videos/cam.webm", SCENE, 1)
    (latin := home / "videos/caf\udce9.mp4").write_bytes(twin.read_bytes())
    work(session)
    state = client.get("/key/api/state").json
    assert state["counts"]["videos"] == 5 and [one["path"] for one in state["orphans"]] == [
        "new.mp4"
    ]
    assert "not UTF-8" in state["left_out"][0] and "cam.webm is left out" in state["left_out"][1]
    twin.unlink()
    latin.unlink()
    work(session)
    assert client.get("/key/api/state").json["counts"]["videos"] == 5
    assert "new" not in client.get("/key/api/search?text=blue").text
    assert "new.mp4,0.00,1.00" in session.labels.path.read_text()


def test_training_says_why_it_cannot_start_or_failed(client, monkeypatch):
    asked_twice, read = threading.Event(), progress.read

    def held(channel):
        yield progress.Event(0, "Étape", "step", done=1, total=4)
        asked_twice.wait(120)
        yield from read(channel)

    monkeypatch.setattr(progress, "read", held)
    mark(client, "a", 1, 3, "climb")
    assert "as checked first" in client.post("/key/api/train").json["error"]
    client.post("/key/api/edit", json={"changes": [{"video": "a", "checked": True}]})
    assert client.post("/key/api/train").status_code == 200
    assert client.post("/key/api/train").status_code == 409
    until(lambda: client.get("/key/api/state").json["training"]["message"] == "Étape")
    assert client.get("/key/api/state").json["training"]["share"] == 0.25
    asked_twice.set()
    until(lambda: client.get("/key/api/state").json["training"]["state"] == "failed")
    assert "train.steps" in client.get("/key/api/state").json["training"]["message"]
