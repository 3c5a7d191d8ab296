"""An offline page that plays each video above a timeline of its spans."""

import importlib.resources
import json
import os
import pathlib
import urllib.parse
from collections.abc import Sequence
from typing import Any

from owtal_jax.core.presentation.outputs.findings import Findings
from owtal_jax.core.presentation.report.markup import Html, caption, tag
from owtal_jax.core.presentation.report.page import document
from owtal_jax.core.storage import files

_HELP = (
    "Click the timeline to seek, or a segment to go to its start. With the focus on the timeline, "
    "← and → move by a second, Page Up and Page Down by a tenth, and Space plays."
)


def write(path: files.PathLike, videos: Sequence[Findings]) -> None:
    assets = importlib.resources.files(__package__)
    # Without "<", no text can end the script element. The script sets text and never markup.
    data = json.dumps([_video(found, path) for found in videos], allow_nan=False)
    body = [
        *_layout(),
        tag("script", Html(data.replace("<", "\\u003c")), id="data", type="application/json"),
        tag("script", Html(assets.joinpath("player.js").read_text("utf-8")), type="module"),
    ]
    title = videos[0].video if len(videos) == 1 else f"{len(videos):,} videos"
    files.write_text(path, document(title, body, assets.joinpath("player.css").read_text("utf-8")))


def _video(found: Findings, page: files.PathLike) -> dict[str, Any]:
    return {
        "id": found.video,
        "url": _url(found.media, page) if found.media else None,
        "file": found.media.name if found.media else None,
        "duration": max([found.duration_s or 0, *(span.end_s for span in found.spans)]) or 1,
        "spans": [
            {
                "start": round(span.start_s, 3),
                "end": round(span.end_s, 3),
                "label": span.label,
                "score": span.score,
                "tone": "accent" if span.unknown else "primary",
            }
            for span in found.spans
        ],
    }


def _url(media: pathlib.Path, page: files.PathLike) -> str:
    """Relative, so that the page and the video can move together."""
    if files.is_remote(page):
        return media.absolute().as_uri()
    relative = os.path.relpath(media, files.open_path(page).parent)
    return urllib.parse.quote(os.fsencode(relative))


def _layout() -> list[Html]:
    """The empty page, which player.js fills by id."""
    slider = Html('<input id="filter" type="range" min="0" max="100" value="0" autocomplete="off">')
    controls = tag(
        "div",
        tag("output", id="clock", aria_live="off"),
        tag("label", "Lowest score", slider, tag("span", id="lowest")),
        tag("output", id="count"),
        class_="controls",
    )
    tracks = tag(
        "div",
        tag("div", id="lanes", class_="lanes"),
        tag("div", tag("div", id="playhead"), id="ruler", class_="axis"),
        id="timeline",
        role="slider",
        tabindex=0,
        aria_label="Timeline",
        aria_valuemin=0,
    )
    return [
        tag("header", tag("h1", id="name"), tag("select", id="videos", aria_label="Video")),
        tag("noscript", "This page needs JavaScript."),
        tag("p", id="message", class_="notes", role="status", hidden=""),
        tag("video", id="player", controls="", playsinline="", preload="auto"),
        tag("section", controls, tracks, caption(_HELP)),
        tag("section", tag("h2", "Segments"), tag("ol", id="list")),
    ]
