"""Label Studio's JSON export: timeline labels in frames, labels in seconds, and choices."""

import dataclasses
import logging
import re
import urllib.parse
from typing import Any, NamedTuple

from etils import epath

from owtal_jax.core.annotations import entries, fields, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import exports
from owtal_jax.core.annotations.options import LabelOptions, frame_rate, how_to_set, pick
from owtal_jax.core.annotations.records import Interval, Video
from owtal_jax.core.errors import InputError, some

NAME = "Label Studio JSON"

_TASKS = re.compile(r"\s*\[\s*[\[\]{]")
_OWN_KEY = re.compile(r'"(data|annotation_id|lead_time|videoLabels)"\s*:')
_UPLOAD = re.compile(r"(?:.*/)?upload/(?:\d+/)?[0-9a-f]{8}-(.+)")
_KINDS = ("timelinelabels", "labels", "choices", "taxonomy")
_RATES = ("fps", "framerate")

_log = logging.getLogger(__name__)


class _Result(NamedTuple):
    """Labels with frames, with seconds or with neither. Unusual ones are not read unasked."""

    control: str
    labels: list[str]
    frames: list[Interval]
    bounds: Interval | None
    is_unusual: bool


def matches(path: epath.Path) -> bool:
    # Other lists of objects are no business of this reader, but it does name faults in JSON.
    if not _TASKS.match(text := fields.text_of(path)):
        return False
    return bool(_OWN_KEY.search(text)) or not fields.read_json(path)


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    document = fields.read_json(path)
    tasks = {f"{path}, task {number}": task for number, task in enumerate(document, 1)}
    rates = {where: _rate(_data(task, where), where) for where, task in tasks.items()}
    common_rate = stated.pop() if len(stated := set(filter(None, rates.values()))) == 1 else None
    chosen = {where: _annotation(task, where, options) for where, task in tasks.items()}
    results = {where: _results(one, where) for where, one in chosen.items() if one is not None}
    controls = {result.control: None for own in results.values() for result in own}
    unusual = {result.control for own in results.values() for result in own if result.is_unusual}
    usual = [name for name in controls if name not in unusual] if unusual else None
    what = f"{path} has labels under"
    if unusual and len(controls) == 1 and "label" not in options.columns:
        raise InputError(
            f"{what} {some(controls, 1, repr)}, which are of boxes, regions or a taxonomy. To read "
            f"them as actions, with their times, give {how_to_set('label=*')}."
        )
    wanted = pick("label", options.columns.get("label"), controls, usual, what)
    names = _names({where: task["data"] for where, task in tasks.items()})
    videos, assumed = [], []
    for where, own in results.items():
        data, rate = tasks[where]["data"], rates[where] or common_rate
        file = names[where]
        rows = [Entry(where, file, subset=fields.subset(data.get("subset"), where))]
        # A task's rate is that of its timeline, whatever the video's.
        clock = dataclasses.replace(options, clock_fps=rate) if rate else options
        for result in (result for result in own if result.control in wanted):
            spans = [_seconds(span, rows[0].video, where, clock) for span in result.frames]
            assumed += [file] if spans and not (clock.clock_fps or clock.fps) else []
            rows += [Entry(where, file, result.labels, span) for span in spans]
            rows += [] if spans else [Entry(where, file, result.labels, result.bounds)]
        videos += entries.join(rows)
    if untouched := [names[where] for where in tasks if where not in results]:
        _log.warning("%s: left out, as nobody has annotated them: %s.", path, some(untouched))
    if assumed:
        _log.warning(
            "%s states no rate, so its frames are taken to be the videos' own. If the project's "
            "frameRate (24 unless it is set) was another, give it, as in %s.",
            *(path, how_to_set("unit=24fps")),
        )
    return videos


def _seconds(span: Interval, video: str, where: str, options: LabelOptions) -> Interval:
    """Frames count from 1 and the last is included. A drag may overshoot the first frame."""
    first, after = max(span[0] - 1, 0), max(span[1], 0)
    return options.seconds(video, first, where), options.seconds(video, after, where)


def _annotation(task: dict[str, Any], where: str, options: LabelOptions) -> dict[str, Any] | None:
    """The chosen annotator's, or the ground truth. One person's latest replaces their others."""
    given = [one for one in _objects(task, "annotations", where) if not one.get("was_cancelled")]
    latest = {_annotator(one): one for one in sorted(given, key=_precedence)}
    if options.annotator in latest:
        return latest[options.annotator]
    best = max(given, key=_precedence, default=None)
    if best is None or best.get("ground_truth") or options.annotator == "latest":
        return best
    if any(_results(one, where) != _results(best, where) for one in latest.values()):
        raise InputError(
            f"{where} has differing annotations by {some(latest)}, and none is the ground truth. "
            f"Choose with {how_to_set(f'annotator={_annotator(best)}')}, or annotator=latest."
        )
    return best


def _annotator(annotation: dict[str, Any]) -> str:
    person = annotation.get("completed_by")
    return str(person.get("id") if isinstance(person, dict) else person)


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


def _names(tasks: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Each task's video. A path in local storage is below the user's own folder, so it stays."""
    paths = {where: _file(data, where) for where, data in tasks.items()}
    served = exports.video_names(path for path, is_local in paths.values() if not is_local)
    return {where: served.get(path, path) for where, (path, _) in paths.items()}


def _file(data: dict[str, Any], where: str) -> tuple[str, bool]:
    texts = [data.get("video"), data.get("video_url"), *data.values()]
    names = [_file_name(text) for text in texts if isinstance(text, str)]
    if name := next((name for name in names if ids.extension(name[0])), None):
        return name
    if isinstance(data.get("video"), str) and exports.file_name(names[0][0]):
        return names[0]
    raise InputError(f'{where} names no video. Its "data" needs a "video".')


def _file_name(url: str) -> tuple[str, bool]:
    """Without the hash that an upload gets, and whether it is in local storage."""
    address, _, query = url.partition("?")
    local = urllib.parse.parse_qs(query).get("d")  # As in /data/local-files/?d=clips/a.mp4.
    if local:
        return local[0], True
    stored = urllib.parse.parse_qs(query).get("filepath")  # An upload that is kept in a bucket.
    address = stored[0] if stored else urllib.parse.unquote(address)
    return upload[1] if (upload := _UPLOAD.fullmatch(address)) else address, False


def _rate(data: dict[str, Any], where: str) -> float | None:
    value = next((data[key] for key in data if ids.letters(key) in _RATES), None)
    return None if value in (None, "") else frame_rate(value, where)


def _results(annotation: dict[str, Any], where: str) -> list[_Result]:
    """Those that hold labels. Ratings, comments and relations do not."""
    results = []
    for result in _objects(annotation, "result", where):
        value = result["value"] if isinstance(result.get("value"), dict) else {}
        if (kind := next((key for key in _KINDS if key in value), None)) is None:
            continue
        ends = [(span.get("start"), span.get("end")) for span in _objects(value, "ranges", where)]
        frames = [fields.interval(pair, where) for pair in ends] or _shown(value, where)
        has_bounds = "start" in value and not frames
        bounds = fields.interval([value["start"], value.get("end")], where) if has_bounds else None
        is_remark = kind == "choices" and bool(frames or bounds)  # On a region with its own label.
        is_unusual = is_remark or kind == "taxonomy" or "sequence" in value
        control = str(result.get("from_name") or kind)
        results.append(_Result(control, _labels(value[kind], where), frames, bounds, is_unusual))
    return results


def _shown(box: dict[str, Any], where: str) -> list[Interval]:
    """The frames in which a box is seen. An enabled keyframe lasts until the next, or the end."""
    keys = sorted(
        (fields.seconds(key.get("frame"), where), bool(key.get("enabled")))
        for key in _objects(box, "sequence", where)
    )
    spans, first = [], None
    for frame, is_enabled in keys:
        first = frame if first is None else first
        if not is_enabled:
            spans.append((first, frame))
            first = None
    if first is not None:
        spans.append((first, fields.seconds(box.get("framesCount", keys[-1][0]), where)))
    return spans


def _labels(names: Any, where: str) -> list[str]:
    if not isinstance(names, list):
        raise InputError(f"{where}: a result's labels must be a list. Export the project again.")
    leaves = (name[-1] if isinstance(name, list) and name else name for name in names)
    return [fields.label(name, where) for name in leaves]
