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

from owtal_jax.app.analysis import NotReadyError
from owtal_jax.app.marks import Change, ConflictError
from owtal_jax.app.session import Session
from owtal_jax.core import presentation
from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation import pictures
from owtal_jax.core.presentation.outputs import clips, table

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
    response = flask.send_file((_session().report or flask.abort(404)).absolute())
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
    name, file = _video()
    must_copy, described = "copy" in flask.request.args, _session().video(name)
    try:
        playable, duration_s = _session().copies.playable(file, must_copy)
    except (InputError, OSError) as error:
        return _json(described | {"duration": 0, "media": _media("failed", message=str(error))})
    query = urllib.parse.urlencode({"id": name, **({"copy": 1} if must_copy else {})})
    waiting = _media("converting", message="Making a copy that the browser can play.")
    shown = _media("ready", url=f"media?{query}") if playable else waiting
    return _json(described | {"duration": duration_s, "media": shown})


@page.get("/media")
def media() -> flask.Response:
    playable = _session().copies.playable(_video()[1], "copy" in flask.request.args).file
    if playable is None:
        raise NotReadyError("The video is still being converted.")
    kind = "video/webm" if playable.suffix.lower() == ".webm" else "video/mp4"
    return flask.send_file(playable.absolute(), kind, download_name="video")


@page.get("/picture")
def picture() -> flask.Response:
    jpeg = pictures.jpeg(_video()[1], _seconds("t") if "t" in flask.request.args else 1.0)
    return flask.Response(jpeg, mimetype="image/jpeg", headers={"Cache-Control": "max-age=600"})


@page.post("/api/edit")
def edit() -> flask.Response:
    return _json(_session().edit(msgspec.json.decode(flask.request.data, type=_Edit).changes))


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
    spans = _session().spans("proposals" in flask.request.args)
    with tempfile.TemporaryDirectory() as scratch:
        file = pathlib.Path(scratch, name)
        if name == "clips.zip":
            clips.write(folder := file.with_suffix(""), spans)
            shutil.make_archive(str(folder), "zip", folder)
        else:
            (table.write if name == "segments.csv" else table.write_summary)(file, spans)
        return flask.send_file(file.open("rb"), as_attachment=True, download_name=name)


def _session() -> Session:
    return flask.current_app.config["SESSION"]


def _video() -> tuple[str, pathlib.Path]:
    if (known := _session().analysis.videos.get(name := flask.request.args["id"])) is None:
        flask.abort(404, f"The folder has no video {name}.")
    return name, known.file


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
