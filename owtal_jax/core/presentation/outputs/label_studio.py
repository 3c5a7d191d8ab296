"""Label Studio tasks, with the spans as predictions for its TimelineLabels control."""

import json
import logging
import os
import pathlib
import urllib.parse
from collections.abc import Sequence
from typing import Any

from owtal_jax.core.presentation.outputs.spans import Span, VideoSpans
from owtal_jax.core.storage import files

# Label Studio counts frames at the rate that it is told, whatever the file's. This is its default.
FPS = 24

_log = logging.getLogger(__name__)


def write(path: files.PathLike, videos: Sequence[VideoSpans]) -> None:
    urls = _urls(videos)
    tasks = [
        {
            "data": {"video": urls.get(video.id, video.id), "fps": FPS},
            "predictions": [
                {
                    "model_version": "owtal-jax",
                    "result": [_region(at, span) for at, span in enumerate(video.spans)],
                }
            ],
        }
        for video in videos
    ]
    files.write_text(path, json.dumps(tasks, allow_nan=False) + "\n")
    if len(urls) < len(videos):
        _log.warning(
            'Features name no video file. Put its URL in "video" of each task in %s.', path
        )


def _urls(videos: Sequence[VideoSpans]) -> dict[str, str]:
    """Addresses in Label Studio's local storage, which must be a folder below its document root."""
    paths = {video.id: os.path.abspath(video.media) for video in videos if video.media}
    if not paths:
        return {}
    storage = pathlib.Path(os.path.commonpath([os.path.dirname(p) for p in paths.values()]))
    _log.info(
        "In Label Studio, the document root is %s and the storage %s.", storage.parent, storage
    )
    return {
        video_id: "/data/local-files/?d="
        + urllib.parse.quote(os.fsencode(os.path.relpath(path, storage.parent)))
        for video_id, path in paths.items()
    }


def _region(index: int, span: Span) -> dict[str, Any]:
    """Frames count from 1, and a range includes its last."""
    first = max(round(span.start_s * FPS), 0) + 1
    frames = {"start": first, "end": max(round(span.end_s * FPS), first)}
    return {
        "id": f"span{index}",
        "type": "timelinelabels",
        "from_name": "videoLabels",
        "to_name": "video",
        "value": {"ranges": [frames], "timelinelabels": [span.label]},
        "score": span.score,
    }
