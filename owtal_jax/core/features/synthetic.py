"""Generated features in which made-up actions interrupt a background. For demos and tests."""

import contextlib
import dataclasses
import itertools
import pathlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Float

from owtal_jax.core.annotations.records import Segment
from owtal_jax.core.config.options import Data
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files, locks

STRIDE_S = 0.5
WIDTH = 64
NOTE = "The data is generated, so these figures show that the code works and nothing about video."


class World:
    """Each action has its own direction in feature space, and all share a sign of activity."""

    def __init__(self, actions: Sequence[str], seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self._activity = self.rng.normal(size=WIDTH)
        self._looks = {action: self.rng.normal(size=WIDTH) for action in actions}

    def video(self, actions: Sequence[str]) -> tuple[Float[np.ndarray, "T D"], list[Segment]]:
        """Features of these actions in this order, with background around each."""
        gaps = self.rng.integers(5, 16, len(actions) + 1)
        lengths = self.rng.integers(5, 12, len(actions))
        spans = [*itertools.chain(*zip(gaps, lengths, strict=False)), gaps[-1]]
        edges = np.cumsum(spans).tolist()
        scene = 0.3 * self.rng.normal(size=WIDTH)
        rows = scene + 0.7 * self.rng.normal(size=(edges[-1], WIDTH))
        segments = []
        for action, start, end in zip(actions, edges[0::2], edges[1::2], strict=False):
            rows[start:end] += self._activity + self._looks[action]
            segments.append(Segment(start * STRIDE_S, end * STRIDE_S, action))
        return rows.astype(np.float16), segments


@dataclasses.dataclass(frozen=True)
class GeneratedSet:
    """A demo's data. `write` fills a folder's `features/`, and its file called `annotations`."""

    annotations: str
    write: Callable[[pathlib.Path], None]

    def place(self, folder: pathlib.Path, data: Data) -> Data:
        """Writes the data unless it is there, and points the settings at it."""
        if data.features or data.annotations:
            raise InputError("This recipe generates its data. For your own, use a custom recipe.")
        marker = folder / ".generated"  # Looked at last, as another process may be writing.
        if any(folder.glob("[!.]*")) and not marker.exists():
            raise InputError(
                f"The demo would write to {folder}, which holds other files. Use another --workdir."
            )
        with locks.hold(epath.Path(folder), wait=True):
            marker.touch()
            if not (folder / self.annotations).exists():
                (folder / "features").mkdir(exist_ok=True)
                self.write(folder)
        paths = {"features": folder / "features", "annotations": folder / self.annotations}
        placed: dict[str, Any] = {key: (str(path),) for key, path in paths.items()}
        return dataclasses.replace(data, stride_s=STRIDE_S, **placed)

    def in_cache(self, data: Data) -> Data:
        return self.place(files.cache_dir() / "generated" / self.annotations, data)

    @contextlib.contextmanager
    def in_scratch(self, data: Data) -> Iterator[Data]:
        """The settings, pointed at a temporary copy if they ask for generated data."""
        with tempfile.TemporaryDirectory() as scratch:
            yield self.place(pathlib.Path(scratch), data) if data.generated else data
