"""The finished parts of a long video, kept so that extraction resumes and hosts share it."""

import contextlib
import dataclasses
import os
import pathlib
import shutil
import zipfile
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core.encoders.snippets import Part
from owtal_jax.core.storage import files

FORMAT_VERSION = 1


class Rows(NamedTuple):
    """The features of one part, the end of its last frame, and the places of damaged packets."""

    appearance: Float[np.ndarray, "T A"]
    motion: Float[np.ndarray, "T M"]
    end_s: float
    damaged: Int[np.ndarray, " N"]


@dataclasses.dataclass(frozen=True)
class Share:
    """One process's part in a video. The first of them does whatever the others have not."""

    number: int = 0
    of: int = 1

    def parts(self, every: Sequence[Part]) -> list[Part]:
        first, stop = (-(-len(every) * at // self.of) for at in (self.number, self.number + 1))
        # From the end, so that it meets the others rather than follows them.
        return list(every[first:stop]) + ([] if self.number else list(every[stop:])[::-1])


@dataclasses.dataclass(frozen=True)
class Store:
    """A folder beside one file of features. A part that cannot be read is made again.

    Attributes:
        origin: Tells apart whatever else could be written to that file.
        is_finished: Whether the file has been written, perhaps by another process.
    """

    features: pathlib.Path
    origin: str
    is_finished: Callable[[], bool]

    def read(self, part: Part) -> Rows | None:
        try:
            with np.load(self._file(part)) as stored:
                return Rows(**stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def write(self, part: Part, rows: Rows) -> None:
        # The process that finishes the video may remove the folder at any time.
        with (
            contextlib.suppress(FileNotFoundError),
            files.replacing(self._file(part)) as partial,
            partial.open("wb") as file,
        ):
            np.savez(file, **rows._asdict())

    def remove(self) -> None:
        """With any parts of the video as it was before a change."""
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _folder(self) -> pathlib.Path:
        return self.features.with_name(f".parts-{files.digest(os.fsencode(self.features.name))}")

    def _file(self, part: Part) -> pathlib.Path:
        name = f"{files.digest(self.origin.encode())}-{part.first}-{part.stop or 'end'}"
        return self._folder / f"{name}.part{FORMAT_VERSION}"
