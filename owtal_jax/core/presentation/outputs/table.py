"""A CSV with a row for each span, which also serves as a label file."""

import codecs
from collections.abc import Iterator, Sequence

from owtal_jax.core.presentation.outputs.findings import Findings
from owtal_jax.core.presentation.spreadsheets import csv_text
from owtal_jax.core.storage import files


def write(path: files.PathLike, videos: Sequence[Findings]) -> None:
    details = list({name: 0 for found in videos for span in found.spans for name in span.details})
    header = ["video", "start", "end", videos[0].kind if videos else "label", "score", *details]
    text = csv_text(header, (row for found in videos for row in _rows(found, details)))
    # Without the mark, Excel reads UTF-8 as its local code page.
    mark = b"" if text.isascii() else codecs.BOM_UTF8
    files.write_bytes(path, mark + text.encode(errors="replace"))


def _rows(found: Findings, details: Sequence[str]) -> Iterator[list[object]]:
    if not found.spans:  # A blank label means no action.
        yield [found.video, *[None] * (4 + len(details))]
    for span in found.spans:
        times = (round(span.start_s, 3), round(span.end_s, 3))
        numbers = (_short(n) for n in (span.score, *map(span.details.get, details)))
        yield [found.video, *times, span.label, *numbers]


def _short(number: float | None) -> float | None:
    return float(f"{number:.6g}") if isinstance(number, float) else number
