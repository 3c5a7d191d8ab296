"""Features that torch.save or pickle wrote: one file a video, or one file of all, by id."""

import contextlib
import functools
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from owtal_jax.core import suffixes
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features.formats import notices, numpy_files
from owtal_jax.core.features.formats.arrays import LazyArray, Reader, feature_keys
from owtal_jax.core.storage import pickles, torch_files


def reader(path: pathlib.Path, found: Sequence[pathlib.Path]) -> Reader | None:
    files = [file for file in found if file.suffix.lower() in suffixes.PICKLED]
    return PickledFiles(files, path) if files else None


class PickledFiles(Reader):
    """A pickle has no header, so the last one that was loaded is kept until `close`."""

    def __init__(self, files: Sequence[pathlib.Path], given: pathlib.Path) -> None:
        self._load = functools.lru_cache(1)(_load)
        self._is_collection = len(files) == 1 and _holds_videos(self._load(files[0]))
        if self._is_collection:
            self.files = dict.fromkeys(self._load(files[0]), files[0])
        else:
            self.files = numpy_files.by_id(files, given)

    @contextlib.contextmanager
    def open(self, video_id: str) -> Iterator[list[LazyArray]]:
        saved = self._load(path := self.files[video_id])
        saved = saved[video_id] if self._is_collection else saved
        parts = _features(_by_text(saved, path), path) if isinstance(saved, dict) else [saved]
        yield [_array(part, path) for part in parts]

    def close(self) -> None:
        self._load.cache_clear()


def _load(path: pathlib.Path) -> Any:
    saved = torch_files.read_pickled(path)
    return _by_text(saved, path) if isinstance(saved, dict) else saved


def _by_text(saved: dict[Any, Any], path: pathlib.Path) -> dict[str, Any]:
    if all(isinstance(key, str | bytes | int | np.integer) for key in saved):
        named = {str(pickles.as_text(key)): value for key, value in saved.items()}
        if len(named) == len(saved):
            return named
    raise InputError(f"{path} has keys that are not distinct names. Save them as text.")


def _holds_videos(saved: Any) -> bool:
    """Whether the keys are ids. One video's other entries, such as its times, are not matrices."""
    if not isinstance(saved, dict) or len(saved) < 2 or feature_keys(saved):
        return False
    return all(isinstance(v, dict | list) or getattr(v, "ndim", 0) > 1 for v in saved.values())


def _features(saved: dict[str, Any], path: pathlib.Path) -> list[Any]:
    if not (keys := tuple(saved) if len(saved) == 1 else feature_keys(saved)):
        raise InputError(
            f"{path} holds [{some(saved)}]. Save a video's array alone, under the key 'features', "
            "or under 'rgb' and 'flow'. Give a file of several videos by its own path."
        )
    if unused := some(key for key in saved if key not in keys):
        message = f"{path}: only {some(keys)} is read, here and in files like it, and not {unused}."
        notices.once((path.parent, unused), message)
    return [saved[key] for key in keys]


def _array(saved: Any, path: pathlib.Path) -> LazyArray:
    """A list of rows is measured first, as a small pickle can repeat one row without end."""
    if isinstance(saved, np.ndarray | np.generic | int | float):
        array = np.asarray(saved)
        return LazyArray(array.shape, array.dtype, array.copy)
    if isinstance(saved, list) and not saved:
        return LazyArray((0,), np.dtype("f4"), lambda: np.zeros(0))
    if isinstance(saved, list):
        rows = {id(row): _row(row) for row in saved}
        forms = {None if row is None else row.shape for row in rows.values()}
        if len(forms) == 1 and (shape := forms.pop()) is not None:
            arrays: list[Any] = [rows[id(row)] for row in saved]
            dtype = np.result_type(*{row.dtype for row in arrays})
            return LazyArray((len(saved), *shape), dtype, lambda: np.stack(arrays))
    raise InputError(
        f"{path} holds a {type(saved).__name__} that is not an array, nor a list of equal rows. "
        "Save an array of (rows, channels)."
    )


def _row(row: Any) -> np.ndarray | None:
    is_numbers = isinstance(row, list) and all(isinstance(v, int | float | np.number) for v in row)
    return np.asarray(row) if is_numbers or isinstance(row, np.ndarray) else None
