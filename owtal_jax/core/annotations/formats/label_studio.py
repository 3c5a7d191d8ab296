"""Label Studio's JSON export: timeline labels in frames, labels in seconds, and choices."""

import collections
import logging
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

from etils import epath

from owtal_jax.core.annotations import entries, fields, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.records import Interval, Video
from owtal_jax.core.errors import InputError, some

NAME = "Label Studio JSON"

_TASKS = re.compile(r"\s*\[\s*[\[\]{]")
_OWN_KEY = re.compile(r'"(data|annotation_id|lead_time|videoLabels)"\s*:')
_UPLOAD = re.compile(r"(?:.*/)?upload/(?:\d+/)?[0-9a-f]{8}-(.+)")
_RATES = ("fps", "framerate")

_log = logging.getLogger(__name__)


def matches(path: epath.Path) -> bool:
    # Other lists of objects are no business of this reader, but it does name faults in JSON.
    if not _TASKS.match(text := fields.text_of(path)):
        return False
    return bool(_OWN_KEY.search(text)) or not fields.read_json(path)


def read(path: epath.Path, fps: float | None = None) -> list[Video]:
    document = fields.read_json(path)
    tasks = {f"{path}, task {number}": task for number, task in enumerate(document, 1)}
    rates = {where: _rate(_data(task, where), where) for where, task in tasks.items()}
    stated = set(filter(None, rates.values()))
    if fps and stated - {fps}:
        _log.warning("%s states its own frame rate, which is used in place of fps=%g.", path, fps)
    common_rate = stated.pop() if len(stated) == 1 else fps
    videos, notes = [], collections.defaultdict(list)
    for where, task in tasks.items():
        file = _file(task["data"], where)
        given = [
            one for one in _objects(task, "annotations", where) if not one.get("was_cancelled")
        ]
        if not given:
            notes["left out, as nobody has annotated them"].append(file)
            continue
        if len(given) > 1:
            notes["annotated twice, so the ground truth or else the latest is read"].append(file)
        chosen = max(given, key=_precedence)
        subset = fields.subset(task["data"].get("subset"), where)
        rows, remarks = [Entry(where, file, subset=subset)], set[str]()
        for result in _objects(chosen, "result", where):
            marks = _marks(result, rates[where] or common_rate, where, remarks)
            rows += [Entry(where, file, labels, bounds) for labels, bounds in marks]
        videos += entries.join(rows)
        for remark in sorted(remarks):
            notes[remark].append(file)
    for note, names in notes.items():
        _log.warning("%s, %d videos (%s): %s.", path, len(names), some(names, 3), note)
    return videos


def _precedence(annotation: dict[str, Any]) -> tuple[bool, str]:
    return bool(annotation.get("ground_truth")), str(annotation.get("updated_at") or "")


def _data(task: Any, where: str) -> dict[str, Any]:
    if not isinstance(task, dict) or not isinstance(data := task.get("data"), dict):
        raise InputError(f'{where} has no "data". Export from Label Studio as JSON, not JSON-MIN.')
    return data


def _objects(parent: dict[str, Any], key: str, where: str) -> list[dict[str, Any]]:
    items = parent.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f'{where}: "{key}" must be a list of objects. Export the project again.')
    return items


def _file(data: dict[str, Any], where: str) -> str:
    """The video's name, without the server's folders and the hash that an upload gets."""
    texts = [data.get("video"), data.get("video_url"), *data.values()]
    names = [_file_name(text) for text in texts if isinstance(text, str)]
    if name := next((name for name in names if ids.extension(name)), None):
        return name
    if isinstance(data.get("video"), str) and names[0]:
        return names[0]
    raise InputError(f'{where} names no video. Its "data" needs a "video".')


def _file_name(url: str) -> str:
    address, _, query = url.partition("?")
    local = urllib.parse.parse_qs(query).get("d")  # As in /data/local-files/?d=clips/a.mp4.
    if local:
        return local[0]
    stored = urllib.parse.parse_qs(query).get("filepath")  # An upload that is kept in a bucket.
    address = stored[0] if stored else urllib.parse.unquote(address)
    return upload[1] if (upload := _UPLOAD.fullmatch(address)) else address.rpartition("/")[2]


def _rate(data: dict[str, Any], where: str) -> float | None:
    value = next((data[key] for key in data if ids.letters(key) in _RATES), None)
    if value in (None, ""):
        return None
    try:
        if 0.001 <= (rate := fields.seconds(value, where)) <= 100_000:
            return rate
    except InputError:
        pass
    raise InputError(f"{where}: {str(value)[:40]!r} is not a frame rate. Give one such as 25.")


def _marks(
    result: dict[str, Any], rate: float | None, where: str, remarks: set[str]
) -> Iterator[tuple[list[str], Interval | None]]:
    """The labels and bounds in one result. What cannot be read is added to `remarks`."""
    value = result["value"] if isinstance(result.get("value"), dict) else {}
    if "timelinelabels" in value:
        labels = _labels(value["timelinelabels"], where)
        if rate is None:
            remarks.add(
                "the labels are read as tags with no times, as the export counts frames at a rate "
                "that it does not state. For segments, set data.fps to the frameRate of the "
                "project's <Video> tag, or 24 if it has none, or add that to a task's data "
                'as "fps"'
            )
            yield labels, None
            return
        for span in _objects(value, "ranges", where):
            first, last = fields.interval([span.get("start"), span.get("end")], where)
            # Frames count from 1 and the last is included. A drag may overshoot the first frame.
            yield labels, (round(max(first - 1, 0) / rate, 6), round(max(last, 0) / rate, 6))
    elif "labels" in value and "start" in value:
        bounds = fields.interval([value["start"], value.get("end")], where)
        yield _labels(value["labels"], where), bounds
    elif "choices" in value and not {"start", "ranges"} & value.keys():
        yield _labels(value["choices"], where), None
    elif "labels" in value:
        remarks.add("the labels of boxes are read as tags with no times")
        yield _labels(value["labels"], where), None
    else:
        remarks.add(f"results of the type {str(result.get('type'))[:40]!r} are not read")


def _labels(names: Any, where: str) -> list[str]:
    if not isinstance(names, list):
        raise InputError(f"{where}: a result's labels must be a list. Export the project again.")
    return [fields.label(name, where) for name in names]
