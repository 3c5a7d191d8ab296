"""A CSV with a row for each span, which also serves as a label file."""

import codecs
from collections.abc import Iterator, Sequence

from owtal_jax.core.presentation.outputs.spans import VideoSpans
from owtal_jax.core.presentation.text import csv_text
from owtal_jax.core.storage import files


def write(path: files.PathLike, videos: Sequence[VideoSpans]) -> None:
    details = list({name: 0 for video in videos for span in video.spans for name in span.details})
    label_column = videos[0].label_column if videos else "label"
    header = ["video", "start", "end", label_column, "score", *details]
    text = csv_text(header, (row for video in videos for row in _rows(video, details)))
    # Without the mark, Excel reads UTF-8 as its local code page.
    mark = b"" if text.isascii() else codecs.BOM_UTF8
    files.write_bytes(path, mark + text.encode(errors="replace"))


def _rows(video: VideoSpans, details: Sequence[str]) -> Iterator[list[object]]:
    if not video.spans:  # A blank label means no action.
        yield [video.id, *[None] * (4 + len(details))]
    for span in video.spans:
        times = (round(span.start_s, 3), round(span.end_s, 3))
        numbers = (_short(n) for n in (span.score, *map(span.details.get, details)))
        yield [video.id, *times, span.label, *numbers]


def _short(number: float | None) -> float | None:
    return float(f"{number:.6g}") if isinstance(number, float) else number
