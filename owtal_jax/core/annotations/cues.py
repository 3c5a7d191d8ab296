"""The cues of SubRip and WebVTT files, one file a video."""

import html
import logging
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from etils import epath

from owtal_jax.core.annotations import fields, ids
from owtal_jax.core.annotations.records import Interval
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

_SUFFIXES = (".srt", ".vtt")
_CLOCK = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]\d(?:[.,]\d{1,9})?)"
_TIMING = re.compile(rf"{_CLOCK}\s*-->\s*{_CLOCK}(?:\s.*)?")
_OPENING = re.compile(r"WEBVTT\b|\d+\s+[\d:.,]+ *-->")
# Its "Format: Start, End, Name, Text" would pass for the header of a table.
_SUBSTATION = re.compile(r"\s*\[(Script Info|Events)\]", re.IGNORECASE)
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_MARKUP = re.compile(r"</?\w[^<>]*>|\{\\[^{}]*\}")
_WORD_TIME = re.compile(r"<(\d+:)?\d\d:\d\d\.\d{3}>")  # Automatic captions have these.
_DEEPEST = 8
_TOUCHING_S = 0.05
_LANGUAGE = re.compile(
    r"(?<=.)\.(ar|cs|da|de|el|en|eng|es|fi|fr|he|hi|hu|id|it|ja|ko|nl|no|pl|pt|ro|ru|sv|th|tr|uk|vi"
    r"|zh)([-_][A-Za-z]{2,4})?$"
)
# What `predict` writes: a first note that names the video, and a score after each text.
_OWN_HEADING = re.compile(r"\s*WEBVTT\s+NOTE (.+)")
_SCORE = re.compile(r" \(-?\d+(\.\d+)?(e[+-]\d+)?\)$")

_log = logging.getLogger(__name__)


class Cue(NamedTuple):
    where: str
    bounds: Interval
    text: str


def matches(path: epath.Path) -> bool:
    if path.is_dir():
        # Two folders may be classes, with subtitles that only lie beside them.
        children = fields.children(path)
        return any(map(_is_track, children)) and sum(child.is_dir() for child in children) < 2
    if _is_track(path):
        return True
    text = fields.text_of(path).lstrip()
    return bool(_OPENING.match(text) or _SUBSTATION.match(text))


def read(path: epath.Path) -> dict[str, list[Cue]]:
    """Each video's cues, from one file or a folder of them."""
    tracks: dict[str, list[Cue]] = {}
    sources: dict[str, epath.Path] = {}
    for folder, file in _tracks_in(path):
        video, cues = _track(file, folder)
        if (first := sources.setdefault(video, file)) != file:
            raise InputError(f"{first} and {file} are both tracks of {video!r}. Keep one.")
        tracks[video] = [cue for cue in cues if cue.text]
        if blank := [cue.where for cue in cues if not cue.text]:
            _log.warning("Left out, as cues with no text: %s.", some(blank, 3))
    return tracks


def _tracks_in(path: epath.Path, folder: str = "") -> Iterator[tuple[str, epath.Path]]:
    """Each with its folder below the one given, which is part of its video's id."""
    if not path.is_dir():
        yield folder, path
    for child in fields.children(path) if path.is_dir() and folder.count("/") < _DEEPEST else ():
        if child.is_dir() or _is_track(child):
            yield from _tracks_in(child, folder + f"{child.name}/" * child.is_dir())


def _is_track(path: epath.Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


def _track(file: epath.Path, folder: str) -> tuple[str, list[Cue]]:
    text = files.read_text(file)
    if _SUBSTATION.match(text):
        raise InputError(
            f"{file} holds SubStation Alpha subtitles, which are not read. Convert them to SRT, "
            "as in: ffmpeg -i clip.ass clip.srt"
        )
    cues = [cue for block in _blocks(text, file) for cue in _cues(block)]
    if _WORD_TIME.search(text):
        cues = list(_unrolled(cues))
    elif 2 * sum("\n" in b.text and _carried(a, b) > 0 for a, b in pairwise(cues)) > len(cues) // 2:
        raise InputError(
            f"{file} holds rolling captions, in which each cue repeats the line before. Give the "
            "WebVTT original, which has the words' times, or give each line one cue."
        )
    cues = [cue._replace(text=" ".join(cue.text.split())) for cue in cues]
    own = _OWN_HEADING.match(text)
    if own and (not cues or any(_SCORE.search(cue.text) for cue in cues)):
        unscored = [cue._replace(text=_SCORE.sub("", cue.text)) for cue in cues]
        return fields.name(_unescaped(own[1], str(file)), str(file)), unscored
    if not cues:
        _log.warning("%s has no cues, so nothing is taken to happen in its video.", file)
    name = fields.name(ids.without_extension(_LANGUAGE.sub("", file.stem)), str(file))
    return folder + name, cues


def _carried(before: Cue, cue: Cue) -> int:
    """How many of its lines only stay on the screen from the cue before."""
    if abs(cue.bounds[0] - before.bounds[1]) > _TOUCHING_S:
        return 0
    old, new = ([line.split() for line in one.text.splitlines()[:9]] for one in (before, cue))
    return max((n for n in range(1, len(new) + 1) if old[-n:] == new[:n]), default=0)


def _unrolled(cues: list[Cue]) -> Iterator[Cue]:
    """Each line once, while it is the newest. A moment's cue of old lines leads into the next."""
    lead_s = None
    for before, cue in zip([None, *cues], cues, strict=False):
        lines, (start, end) = cue.text.splitlines(), cue.bounds
        is_brief = end - start <= _TOUCHING_S
        carried = _carried(before, cue) if before and (is_brief or lines[1:]) else 0
        if new := lines[min(carried, len(lines) - (not is_brief)) :]:
            begins = lead_s if carried and lead_s is not None else start
            yield Cue(cue.where, (begins, end), "\n".join(new))
        lead_s = None if new else start


def _blocks(text: str, file: epath.Path) -> Iterator[list[tuple[str, str]]]:
    """The place and text of the lines between blank ones."""
    block: list[tuple[str, str]] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if stripped := line.strip().strip("\ufeff"):
            block.append((f"{file}, line {number}", stripped))
        # Automatic captions may open a cue's text with a line of one space.
        elif block and not (line and "-->" in block[-1][1]):
            yield block
            block = []


def _cues(block: list[tuple[str, str]]) -> Iterator[Cue]:
    """A block is one cue, unless the blank lines between some were lost."""
    starts = [at for at, (_, line) in enumerate(block) if "-->" in line]
    if not _NOT_A_CUE.match(block[0][1]) and (not starts or starts[0] > 1):
        raise InputError(
            f"{block[0][0]}: {block[0][1][:60]!r} is in no cue. Put times above it, as in "
            "00:00:02.000 --> 00:00:06.000, with no blank line between."
        )
    for start, end in zip(starts, [*starts[1:], len(block)], strict=False):
        where, line = block[start]
        if not (timing := _TIMING.fullmatch(line)):
            raise InputError(
                f"{where}: {line[:60]!r} is not a cue's times. "
                "Write them as in 00:00:02.000 --> 00:00:06.000."
            )
        lines = [line for _, line in block[start + 1 : end]]
        if end < len(block) and lines and lines[-1].isdecimal():
            lines.pop()  # The next cue's number.
        text = _unescaped(_MARKUP.sub("", "\n".join(lines)), where).strip()
        parts = timing.groups("0")
        yield Cue(where, (_seconds(*parts[:3]), _seconds(*parts[3:])), text)


def _unescaped(text: str, where: str) -> str:
    try:
        return html.unescape(text)
    except ValueError:  # A character's number of thousands of digits.
        raise InputError(f"{where}: what follows &# is no character. Remove it.") from None


def _seconds(hours: str, minutes: str, seconds: str) -> float:
    return round(3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", ".")), 6)
