"""CVAT's own XML, for video or for images: the frames that a label's tags or shapes cover."""

import collections
import dataclasses
import io
import itertools
import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from etils import epath

from owtal_jax.core.annotations import entries, fields
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import exports
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.table import workbooks
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

NAME = "CVAT XML"

_MEMBER = "annotations.xml"
_ROOT = re.compile(r"\s*(?:<[?!][^<]*)*<annotations[\s>]")
_AGAIN = "Export it from CVAT again."

_log = logging.getLogger(__name__)

_Frames = tuple[int, int]  # The first, and the one after the last.


@dataclasses.dataclass(frozen=True)
class _Task:
    """One video. A project numbers its frames on from the task before, by `offset`."""

    name: str
    subset: str | None
    step: int
    offset: int
    stop: int | None
    spans: dict[str, list[_Frames]] = dataclasses.field(default_factory=dict)

    def add(self, label: str | None, first: int, after: int, where: str) -> None:
        first, after = first - self.offset, after - self.offset
        if first < 0 or (self.stop is not None and first > self.stop):
            raise InputError(
                f"{where}: frame {first + self.offset} lies outside the task {self.name!r}. "
                "Export that task on its own."
            )
        self.spans.setdefault(fields.label(label, where), []).append((first, after))


def matches(path: epath.Path) -> bool:
    return exports.any_in(path, _is_export)


def _is_export(path: epath.Path) -> bool:
    if path.is_dir():
        return (path / _MEMBER).exists() and bool(_ROOT.match(exports.head(path / _MEMBER)))
    if path.suffix.lower() != ".zip":
        return bool(_ROOT.match(exports.head(path)))
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            return _MEMBER in archive.namelist()
    except Exception:  # zipfile lets through whatever a damaged directory provokes.
        return False


def read(path: epath.Path, fps: float | None = None) -> list[Video]:
    if fps is None:
        raise InputError(
            f"{path} is CVAT's XML, which counts frames and states no rate. "
            "Give the videos' frame rate, as in --config.data.fps=25."
        )
    tasks = [task for file in exports.all_in(path, _is_export) for task in _read(file)]
    if unmarked := [task.name for task in tasks if not task.spans]:
        _log.warning("%s: left out, as they have no labels: %s.", path, some(unmarked))
    runs = [
        (task, label, run) for task in tasks for label in task.spans for run in _joined(task, label)
    ]
    are_points = all(after - first <= task.step for task, _, (first, after) in runs)
    if runs and are_points:
        _log.info("%s: no label lasts over one frame, so each is read as a point.", path)
    rows = []
    for task, label, (first, after) in sorted(runs, key=lambda run: run[2]):
        start, end = round(first / fps, 6), round(after / fps, 6)
        bounds, time = (None, start) if are_points else ((start, end), None)
        rows.append(Entry(str(path), task.name, [label], bounds, task.subset, time_s=time))
    order = {task.name: at for at, task in enumerate(tasks)}
    return entries.join(sorted(rows, key=lambda row: order[row.file]))


def _text(file: epath.Path) -> str:
    if file.suffix.lower() != ".zip" or file.is_dir():
        return files.read_text(file / _MEMBER if file.is_dir() else file, workbooks.MAX_BYTES)
    try:
        with file.open("rb") as raw, zipfile.ZipFile(raw) as archive:
            if archive.getinfo(_MEMBER).compress_type > zipfile.ZIP_DEFLATED:
                raise NotImplementedError  # The other methods unpack without a limit.
            text = io.TextIOWrapper(archive.open(_MEMBER), "utf-8-sig").read(workbooks.MAX_BYTES)
    except Exception as error:
        raise InputError(f"{file} cannot be unpacked ({type(error).__name__}). {_AGAIN}") from error
    if len(text) == workbooks.MAX_BYTES:
        raise InputError(
            f"{file} unpacks to over {workbooks.MAX_BYTES >> 20} MiB. Export each task on its own."
        )
    return text


def _read(file: epath.Path) -> list[_Task]:
    root = exports.parse_xml(_text(file), str(file), _AGAIN)
    tasks = _tasks(root, file)
    has_tags = root.find("image/tag") is not None
    shapes, attributes = set[str](), set[str]()
    for element in root:
        if element.tag in ("version", "meta"):
            continue
        where = f"{file}, {element.tag} {element.get('id')}"
        task = tasks.get(element.get("task_id", next(iter(tasks)) if len(tasks) == 1 else ""))
        if element.tag not in ("track", "image") or task is None:
            raise InputError(f"{where} is not a track or an image of a listed task. {_AGAIN}")
        attributes.update(one.get("name", "") for one in element.iter("attribute"))
        if element.tag == "track":
            for first, after in _visible(element, task.step, where):
                task.add(element.get("label"), first, after, where)
            continue
        frame = _count(element.get("id"), where)
        for mark in element:
            if has_tags and mark.tag != "tag":
                shapes.add(mark.get("label", ""))
            else:
                task.add(mark.get("label"), frame, frame + task.step, where)
    for what, names in (("shapes, as there are tags", shapes), ("attributes", attributes)):
        if names:
            _log.warning("%s: no labels come from %s: %s.", file, what, some(sorted(names), 10))
    return list(tasks.values())


def _tasks(root: Element, file: epath.Path) -> dict[str, _Task]:
    places = ("meta/task", "meta/job", "meta/project/tasks/task")
    tasks, offsets = {}, collections.Counter[str]()
    for one in [one for place in places for one in root.findall(place)] or [Element("job")]:
        where = f"{file}, {one.tag} {one.findtext('id')}"
        name = one.findtext("source") or root.findtext("meta/source") or one.findtext("name")
        if not name and re.match(r"annotations$|job_\d", name := file.stem):
            raise InputError(
                f"{file} names no video, as in the export of a job. Export the task, or name "
                "the file after its video."
            )
        stated = re.search(r"step\s*=\s*(\d+)", one.findtext("frame_filter", ""))
        step = max(_count(stated[1], where), 1) if stated else 1
        start, size = (_count(one.findtext(key) or "0", where) for key in ("start_frame", "size"))
        subset = one.findtext("subset", "").strip()
        is_shifted = root.find("meta/project") is not None
        tasks[one.findtext("id", "")] = _Task(
            name=fields.name(name, where),
            subset=None if subset == "default" else fields.subset(subset, where),
            step=step,
            offset=offsets[subset],
            stop=start + step * size if is_shifted else None,
        )
        offsets[subset] += start + step * size
    return tasks


def _count(text: str | None, where: str) -> int:
    if text is None or not re.fullmatch(r"[0-9]{1,12}", text.strip()):
        raise InputError(f"{where}: {str(text)[:40]!r} is not a number of frames. {_AGAIN}")
    return int(text)


def _visible(track: Element, step: int, where: str) -> Iterator[_Frames]:
    """A shape holds until the track's next, and the last for one step."""
    shapes = sorted(
        (_count(shape.get("frame"), where), _is_outside(shape))
        for shape in track
        if shape.tag != "attribute"
    )
    for (frame, is_outside), following in itertools.zip_longest(shapes, shapes[1:]):
        if not is_outside:
            yield frame, following[0] if following else frame + step


def _is_outside(shape: Element) -> bool:
    parts: Sequence[Element] = shape.findall("points") or [shape]  # A skeleton's points say it.
    return shape.get("outside") == "1" or all(part.get("outside") == "1" for part in parts)


def _joined(task: _Task, label: str) -> list[_Frames]:
    """The label's spans, with those that touch or overlap made one."""
    runs: list[_Frames] = []
    for first, after in sorted(task.spans[label]):
        if runs and first <= runs[-1][1]:
            runs[-1] = runs[-1][0], max(runs[-1][1], after)
        else:
            runs.append((first, after))
    return runs
