"""The files that both tasks' `predict` writes for people and for other tools."""

from collections.abc import Callable, Sequence

from owtal_jax.core.presentation.outputs import label_studio, player, table, webvtt
from owtal_jax.core.presentation.outputs.findings import Findings, Media, Span
from owtal_jax.core.storage.files import PathLike

FORMATS: dict[str, Callable[[PathLike, Sequence[Findings]], None]] = {
    ".csv": table.write,
    ".vtt": webvtt.write,
    ".html": player.write,
    ".labelstudio.json": label_studio.write,
}
