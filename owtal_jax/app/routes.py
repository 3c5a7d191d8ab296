"""The page's requests. Each names a video by its id, so no request can name another file."""

import json
import pathlib
import secrets
import shutil
import tempfile
import urllib.parse
from typing import Any

import flask
import msgspec
from werkzeug.exceptions import HTTPException

from owtal_jax.app import results
from owtal_jax.app.analysis import NotReadyError
from owtal_jax.app.folder import VideoFile
from owtal_jax.app.marks import Change, ConflictError
from owtal_jax.app.session import Session
from owtal_jax.core import presentation
from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation import pictures
from owtal_jax.core.presentation.outputs import clips, table
from owtal_jax.core.presentation.outputs.spans import VideoSpans

_SHARED = pathlib.Path(presentation.__file__).with_name("templates")
_MAX_REQUEST_BYTES = 8 << 20
_MATCHES, _MOST_MATCHES = 24, 200
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


page = flask.Blueprint("page", __name__, static_folder="static")


class _Edit(msgspec.Struct):
    changes: list[Change]
    what: str = "edit"


class _Class(msgspec.Struct):
    name: str
    old: str | None = None


def create(session: Session, token: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    # Any port, as an SSH tunnel may use another. A site that points its name here has neither.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], SESSION=session, TOKEN=token)
    app.config.update(MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES)
    app.register_blueprint(page, url_prefix=f"/{token}")
    return app


@page.before_app_request
def refuse_strangers() -> None:
    request, token = flask.request, flask.current_app.config["TOKEN"]
    if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
        flask.abort(403, "Open the whole address that `review` printed. It is new at each start.")
    if request.origin not in (None, f"http://{request.host}"):
        flask.abort(403, "Requests from other sites' pages are refused.")


@page.after_app_request
def add_headers(response: flask.Response) -> flask.Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


@page.app_errorhandler(HTTPException)
@page.app_errorhandler(InputError)
@page.app_errorhandler(OSError)
@page.app_errorhandler(msgspec.DecodeError)
def explain(error: Exception) -> flask.Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.description}, error.code or 500)
    statuses = ((ConflictError, 409), (NotReadyError, 503), (OSError, 500), (Exception, 400))
    return _json({"error": str(error)}, next(s for kind, s in statuses if isinstance(error, kind)))


@page.get("/")
def index() -> flask.Response:
    return page.send_static_file("index.html")


@page.get("/shared/<name>.<any(js, css):kind>")
def shared(name: str, kind: str) -> flask.Response:
    return flask.send_from_directory(_SHARED, f"{name}.{kind}")


@page.get("/report")
def report() -> flask.Response:
    file = results.report_of(run) if (run := _session().run) else None
    response = flask.send_file((file or flask.abort(404)).absolute())
    response.headers["Content-Security-Policy"] = _REPORT_POLICY
    return response


@page.get("/api/state")
def state() -> flask.Response:
    return _json(_session().state())


@page.get("/api/videos")
def videos() -> flask.Response:
    return _json(_session().videos())


@page.get("/api/video")
def video() -> flask.Response:
    name, known = _video()
    must_copy, described = "copy" in flask.request.args, _session().video(name, known)
    try:
        playable, duration_s = _session().copies.playable(known.file, must_copy)
    except (InputError, OSError) as error:
        return _json(described | {"duration": 0, "media": _media("failed", message=str(error))})
    asked = {"id": name, "stamp": known.stamp, **({"copy": 1} if must_copy else {})}
    waiting = _media("converting", message="Making a copy that the browser can play.")
    shown = _media("ready", url=f"media?{urllib.parse.urlencode(asked)}") if playable else waiting
    return _json(described | {"duration": duration_s, "media": shown})


@page.get("/api/frames")
def frames() -> flask.Response:
    times = _session().frame_times(_video()[1]).astype("<f8")
    return flask.Response(times.tobytes(), mimetype="application/octet-stream")


@page.get("/api/curves")
def curves() -> flask.Response:
    return _json(_session().curves(_video()[1]))


@page.get("/media")
def media() -> flask.Response:
    playable = _session().copies.playable(_video()[1].file, "copy" in flask.request.args).file
    if playable is None:
        raise NotReadyError("The video is still being converted.")
    kind = "video/webm" if playable.suffix.lower() == ".webm" else "video/mp4"
    return flask.send_file(playable.absolute(), kind, download_name="video")


@page.get("/picture")
def picture() -> flask.Response:
    jpeg = pictures.jpeg(_video()[1].file, _seconds("t") if "t" in flask.request.args else 1.0)
    return flask.Response(jpeg, mimetype="image/jpeg", headers={"Cache-Control": "max-age=600"})


@page.post("/api/edit")
def edit() -> flask.Response:
    asked = msgspec.json.decode(flask.request.data, type=_Edit)
    _session().labels.edit(asked.changes, asked.what)
    return _json({})


@page.post("/api/<any(undo, redo):which>")
def reverse(which: str) -> flask.Response:
    what, videos = _session().labels.reverse(redo=which == "redo") or (None, [])
    return _json({"what": what, "videos": videos})


@page.post("/api/<any(restore, dismiss):choice>")
def settle_losses(choice: str) -> flask.Response:
    labels = _session().labels
    (labels.restore if choice == "restore" else labels.dismiss)()
    return _json({})


@page.post("/api/attach")
def attach() -> flask.Response:
    _session().labels.attach(msgspec.json.decode(flask.request.data, type=dict[str, str]))
    return _json({})


@page.post("/api/class")
def name_class() -> flask.Response:
    asked, labels = msgspec.json.decode(flask.request.data, type=_Class), _session().labels
    if asked.old is None:
        labels.declare(asked.name)
    else:
        labels.rename_class(asked.old, asked.name)
    return _json({})


@page.post("/api/confirm")
def confirm() -> flask.Response:
    _session().confirm_checked()
    return _json({})


@page.get("/api/search")
def search() -> flask.Response:
    asked, analysis = flask.request.args, _session().analysis
    top = min(asked.get("top", _MATCHES, int), _MOST_MATCHES)
    if "text" in asked:
        return _json(_session().matches(analysis.search(asked["text"], top)))
    found = analysis.like(_video()[0], _seconds("start"), _seconds("end"), top)
    return _json(_session().matches(found))


@page.get("/api/groups")
def groups() -> flask.Response:
    return _json(_session().groups())


@page.post("/api/train")
def train() -> flask.Response:
    _session().train()
    return _json({})


@page.post("/api/cancel")
def cancel() -> flask.Response:
    _session().training.cancel()
    return _json({})


@page.get("/export/<any('segments.csv', 'summary.csv', 'clips.zip'):name>")
def export(name: str) -> flask.Response:
    spans, failed = _session().spans("proposals" in flask.request.args), ""
    with tempfile.TemporaryDirectory() as scratch:
        file = pathlib.Path(scratch, name)
        if name == "clips.zip":
            failed = _write_clips(file.with_suffix(""), spans)
        else:
            (table.write if name == "segments.csv" else table.write_summary)(file, spans)
        response = flask.send_file(file.open("rb"), as_attachment=True, download_name=name)
    response.headers["Left-Out"] = urllib.parse.quote(failed)
    return response


def _write_clips(folder: pathlib.Path, videos: list[VideoSpans]) -> str:
    """As a zip file beside the folder. Returns a sentence on the videos that could not be cut."""
    failed = ""
    try:
        clips.write(folder, videos)
    except InputError as error:
        if not any(folder.glob("*.mp4")):
            raise
        (folder / "left out.txt").write_text(f"{(failed := str(error))}\n", "utf-8")
    shutil.make_archive(str(folder), "zip", folder)
    return failed


def _session() -> Session:
    return flask.current_app.config["SESSION"]


def _video() -> tuple[str, VideoFile]:
    """With a stamp, a file that has been renamed is found under its old id."""
    asked, folder = flask.request.args, _session().folder
    name = folder.find(asked["id"], asked.get("stamp")) or asked["id"]
    if (known := folder.videos.get(name)) is None:
        flask.abort(404, f"{name} is no longer in the folder.")
    return name, known


def _seconds(key: str) -> float:
    if not 0 <= (seconds := flask.request.args.get(key, -1.0, float)) < 1e9:
        raise InputError(f"{key} must be a time in seconds.")
    return seconds


def _media(state: str, url: str | None = None, message: str = "") -> dict[str, Any]:
    return {"state": state, "url": url, "message": message}


def _json(value: Any, status: int = 200) -> flask.Response:
    return flask.Response(
        json.dumps(value, default=msgspec.to_builtins), status, mimetype="application/json"
    )
