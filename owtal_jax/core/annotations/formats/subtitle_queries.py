"""SubRip or WebVTT subtitles as queries: each cue is a moment, and its text the sentence."""

from etils import epath

from owtal_jax.core.annotations import cues, fields
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Interval, Query

NAME = "SRT or WebVTT subtitles"

matches = cues.matches


def read(path: epath.Path, options: LabelOptions) -> list[Query]:
    """A video's cues with the same sentence are one query with several moments."""
    moments: dict[tuple[str, str], dict[Interval, None]] = {}
    for video, track in cues.read(path).items():
        for where, bounds, text in track:
            moments.setdefault((video, fields.sentence(text, where)), {})[bounds] = None
    return [Query(fields.NO_ID, *key, tuple(spans)) for key, spans in moments.items()]
