"""SubRip or WebVTT subtitles as labels: each cue is a segment, and its text the class."""

from etils import epath

from owtal_jax.core.annotations import cues, entries, fields
from owtal_jax.core.annotations.entries import Entry
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Video

NAME = "SRT or WebVTT subtitles"

matches = cues.matches


def read(path: epath.Path, options: LabelOptions) -> list[Video]:
    rows = []
    for video, track in cues.read(path).items():
        rows.append(Entry(str(path), video))
        rows += [Entry(at, video, [fields.label(text, at)], bounds) for at, bounds, text in track]
    return entries.join(rows)
