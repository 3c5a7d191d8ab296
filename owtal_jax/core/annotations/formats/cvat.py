"""CVAT's own XML, for video or for images: the frames that a label's tags or shapes cover."""

import collections
import dataclasses
import io
import itertools
import logging
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from etils import epath

from owtal_jax.core.annotations import entries, fields, ids
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.formats import exports
from owtal_jax.core.annotations.options import LabelOptions, pick
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.annotations.table import workbooks
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

NAME = "CVAT XML"

_MEMBER = "annotations.xml"
_ROOT = re.compile(r"\s*(?:<[?!][^<]*)*<annotations[\s>]")
_TAGS, _SHAPES = "tags", "shapes"
_UNSET = ("false", "__undefined__")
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
    frames: _Frames  # Those that were shown to the annotator.
    is_job: bool
    spans: dict[tuple[str, str], list[_Frames]] = dataclasses.field(default_factory=dict)

    def add(self, labels: Mapping[str, str], first: int, after: int, where: str) -> None:
        """`labels` are by their source: tags, shapes or an attribute's name."""
        first, after = first - self.offset, after - self.offset
        if first < 0 or (self.stop is not None and first > self.stop):
            raise InputError(
                f"{where}: frame {first + self.offset} lies outside the task {self.name!r}. "
                "Export that task on its own."
            )
        for key in labels.items():
            self.spans.setdefault(key, []).append((first, after))

    def is_partial(self, options: LabelOptions) -> bool:
        """A job is a part of its task, unless the video shows that it is all of it."""
        times = None if options.clock_fps else options.frames_of(ids.without_extension(self.name))
        first, after = self.frames
        is_short = self.is_job if times is None or not after else after + self.step < len(times) - 1
        return first > 0 or is_short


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


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    tasks = [task for file in exports.all_in(path, _is_export) for task in _read(file)]
    if unmarked := [task.name for task in tasks if not task.spans]:
        _log.warning("%s: left out, as they have no labels: %s.", path, some(unmarked))
    sources = sorted({source for task in tasks for source, _ in task.spans})
    usual = [source for source in sources if source not in (_TAGS, _SHAPES)][:1] or [_TAGS]
    choice, what = options.columns.get("label"), f"{path} has labels in"
    wanted = pick("label", choice, sources, usual, what)
    runs = [(task, _runs(task, wanted)) for task in tasks if task.spans]
    are_points = all(after - first <= task.step for task, own in runs for first, after, _ in own)
    if are_points:
        _log.info("%s: no label lasts over one frame, so each is read as a point.", path)
    rows, where = [], str(path)
    for task, own in runs:
        row = Entry(where, task.name, subset=task.subset, is_partial=task.is_partial(options))
        rows.append(row)
        for first, after, label in own:
            start, end = (options.seconds(row.video, frame, where) for frame in (first, after))
            bounds, time = (None, start) if are_points else ((start, end), None)
            rows.append(Entry(where, task.name, [label], bounds, time_s=time))
    return entries.join(rows)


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
    for element in root:
        if element.tag in ("version", "meta"):
            continue
        where = f"{file}, {element.tag} {element.get('id')}"
        task = tasks.get(element.get("task_id", next(iter(tasks)) if len(tasks) == 1 else ""))
        if element.tag not in ("track", "image") or task is None:
            raise InputError(f"{where} is not a track or an image of a listed task. {_AGAIN}")
        if element.tag == "track":
            for shape, first, after in _visible(element, task.step, where):
                task.add(_labels(element, where) | _attributes(shape, where), first, after, where)
            continue
        frame = _count(element.get("id"), where)
        for mark in element:
            task.add(_labels(mark, where), frame, frame + task.step, where)
    return list(tasks.values())


def _labels(mark: Element, where: str) -> dict[str, str]:
    source = _TAGS if mark.tag == "tag" else _SHAPES
    return {source: fields.label(mark.get("label"), where)} | _attributes(mark, where)


def _attributes(mark: Element, where: str) -> dict[str, str]:
    """Each one's value, which is blank for no action. A ticked box has its own name."""
    labels = {}
    for one in mark.findall("attribute"):
        name, value = one.get("name", ""), (one.text or "").strip()
        is_unset = fields.is_blank(value) or value in _UNSET
        labels[name] = "" if is_unset else fields.label(name if value == "true" else value, where)
    return labels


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
            frames=(start, start + step * size),
            is_job=one.tag == "job" and len(one) > 0,
        )
        offsets[subset] += start + step * size
    return tasks


def _count(text: str | None, where: str) -> int:
    if text is None or not re.fullmatch(r"[0-9]{1,12}", text.strip()):
        raise InputError(f"{where}: {str(text)[:40]!r} is not a number of frames. {_AGAIN}")
    return int(text)


def _visible(track: Element, step: int, where: str) -> Iterator[tuple[Element, int, int]]:
    """A shape holds until the track's next, and the last for one step."""
    shapes = [(_count(one.get("frame"), where), one) for one in track if one.tag != "attribute"]
    shapes.sort(key=lambda pair: pair[0])
    for (frame, shape), following in itertools.zip_longest(shapes, shapes[1:]):
        if not _is_outside(shape):
            yield shape, frame, following[0] if following else frame + step


def _is_outside(shape: Element) -> bool:
    parts: Sequence[Element] = shape.findall("points") or [shape]  # A skeleton's points say it.
    return shape.get("outside") == "1" or all(part.get("outside") == "1" for part in parts)


def _runs(task: _Task, sources: Collection[str]) -> list[tuple[int, int, str]]:
    """Each label's frames in order, with those that touch or overlap made one."""
    runs: list[tuple[int, int, str]] = []
    chosen = (key for key in task.spans if key[0] in sources and key[1])
    for label, first, after in sorted(
        (key[1], *span) for key in chosen for span in task.spans[key]
    ):
        if runs and runs[-1][2] == label and first <= runs[-1][1]:
            runs[-1] = runs[-1][0], max(runs[-1][1], after), label
        else:
            runs.append((first, after, label))
    return sorted(runs)
