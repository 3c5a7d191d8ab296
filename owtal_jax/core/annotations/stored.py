"""How a run read its labels. Its predictions hold this, so that `evaluate` reads them alike."""

import base64
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from owtal_jax.core.annotations.classes import read_renames
from owtal_jax.core.annotations.ids import IdIndex
from owtal_jax.core.annotations.options import FrameTimes, LabelOptions
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage.files import PathLike

_MAX_BYTES = 1 << 28  # Of one video's frames: two weeks at 25 a second.


def store(columns: str | None, options: LabelOptions) -> dict[str, Any]:
    """As JSON, without what is unset."""
    stored = {
        "columns": columns,
        "rename": dict(read_renames(options.rename)),
        "frames": {video: _packed(times) for video, times in options.consulted.frames.items()},
        "lengths": options.consulted.lengths,
    }
    return {key: value for key, value in stored.items() if value}


def restore(
    stored: Any,
    where: object,
    videos: Iterable[str],
    columns: str | None,
    rename: PathLike | None,
    frames_of: Callable[[str], FrameTimes | None] | None,
    **others: Any,
) -> LabelOptions:
    """The run's options for these predicted videos, but for those that the user now gives."""
    damaged = InputError(f"{where}: its record of how the labels were read is damaged. Remove it.")
    try:
        stored = dict(stored or {})
        frames, lengths, renames = (
            dict(stored.get(k, {})) for k in ("frames", "lengths", "rename")
        )
        lengths = {video: float(length) for video, length in lengths.items()}
        unpacked = {video: _unpacked(text) for video, text in frames.items()}
    except (TypeError, ValueError, zlib.error) as error:
        raise damaged from error
    index = IdIndex(frames)
    return LabelOptions.parse(
        str(stored.get("columns", "")) if columns is None else columns,
        rename={old: str(new) for old, new in renames.items()} if rename is None else rename,
        frames_of=frames_of or (lambda video: unpacked.get(index.find(video) or "")),
        id_of=IdIndex([*videos, *frames]).in_table,
        durations=lengths,
        **others,
    )


def _packed(times: FrameTimes) -> str:
    """The microseconds from frame to frame, which deflate to little at a steady rate."""
    steps = np.diff(np.round(times * 1e6).astype("<i8"), prepend=0)
    return base64.b64encode(zlib.compress(steps.tobytes())).decode()


def _unpacked(text: str) -> FrameTimes:
    steps = np.frombuffer(
        zlib.decompressobj().decompress(base64.b64decode(text), _MAX_BYTES), "<i8"
    )
    if steps[1:].sum() <= 0:
        raise ValueError("no frames")
    return np.cumsum(steps) / 1e6
