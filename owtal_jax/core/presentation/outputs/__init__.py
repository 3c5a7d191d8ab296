"""The files that both tasks' `predict` writes for people and for other tools."""

from collections.abc import Callable, Sequence

from owtal_jax.core.presentation.outputs import label_studio, player, table, webvtt
from owtal_jax.core.presentation.outputs.spans import GUESSES, Media, Span, VideoSpans
from owtal_jax.core.storage.files import PathLike

FORMATS: dict[str, Callable[[PathLike, Sequence[VideoSpans]], None]] = {
    ".csv": table.write,
    ".vtt": webvtt.write,
    ".html": player.write,
    ".labelstudio.json": label_studio.write,
}


def writers(to_spans: Callable[..., Sequence[VideoSpans]]) -> dict[str, Callable[..., None]]:
    """FORMATS for one task: each writer takes a path, then the arguments of `to_spans`."""

    def adapt(write: Callable[..., None]) -> Callable[..., None]:
        return lambda path, *args, **kwargs: write(path, to_spans(*args, **kwargs))

    return {extension: adapt(write) for extension, write in FORMATS.items()}
