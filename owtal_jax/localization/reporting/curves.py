"""`--curves`: a CSV of each video's class probabilities over time."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation.text import csv_text
from owtal_jax.core.storage import files, guards, receipts


class CurveFiles:
    """A folder in which each video's file has the video's id, subfolders included."""

    def __init__(self, folder: str, inputs: Sequence[str | None]) -> None:
        self._folder, self._inputs = guards.resolved(folder), inputs
        if not folder or (self._folder.exists() and not self._folder.is_dir()):
            raise InputError(f"--curves={folder} cannot be a folder. Give another name.")
        for path in filter(None, inputs):
            if guards.resolved(path) in (self._folder, *self._folder.parents):
                raise InputError(
                    f"--curves={folder} lies in the input {path}, where its files would count as "
                    "features. Give another folder."
                )

    def write(
        self,
        video: str,
        classes: Sequence[str],
        times: Float[np.ndarray, " T"],
        probabilities: Float[np.ndarray, "T C"],
    ) -> None:
        # An id may come from inside a file, and must not lead out of the folder.
        parts = [part for part in video.split("/") if part not in ("", ".", "..")] or ["video"]
        path = str(self._folder / f"{'/'.join(parts)}.csv")
        guards.check_output(path, self._inputs, "--curves")
        write = receipts.guarded(lambda _: False, "--curves", path, files.write_text)
        rows = np.column_stack([times, probabilities.round(6)]).tolist()
        write(csv_text(["time", *classes], rows))
