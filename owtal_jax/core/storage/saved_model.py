"""The `model/` folder: model.json, and the safetensors files that it lists."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

FORMAT_VERSION = 1

Tree = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class SavedModel:
    """A task's description of its model as JSON values, and named trees of arrays."""

    task: str
    description: Mapping[str, Any]
    arrays: Mapping[str, Tree]

    def save(self, path: files.PathLike) -> None:
        """Writes the model. One that is already there stays whole until the new one is."""
        folder = files.open_path(path)
        names = {}
        for name, tree in self.arrays.items():
            data = pack(tree)
            names[name] = f"{name}-{_digest(data)}.safetensors"
            files.write_bytes(folder / names[name], data)
        header = {"format_version": FORMAT_VERSION, "task": self.task, "files": names}
        files.write_json(folder / "model.json", header | dict(self.description))
        for file in folder.glob("*.safetensors"):
            if file.name not in names.values():
                file.unlink()

    @classmethod
    def load(cls, folder: files.PathLike, task: str | None = None) -> "SavedModel":
        """Reads a model folder, or the one inside a run directory."""
        given = files.open_path(folder)
        places = [place for place in (given, given / "model") if (place / "model.json").exists()]
        if not places:
            unfinished = (given / "config.json").exists()
            remedy = (
                "Run its training command again to finish it" if unfinished else "Check the path"
            )
            raise InputError(f"{folder} holds no model.json or model/model.json. {remedy}.")
        path = places[0] / "model.json"
        description = files.read_json(path)
        if not isinstance(description, dict) or not isinstance(description.get("files"), dict):
            raise InputError(f"{path} is not the description of an owtal-jax model.")
        files.check_format_version(description.pop("format_version", None), FORMAT_VERSION, path)
        found = description.pop("task", None)
        if task and found != task:
            raise InputError(f"{folder} is a model for {found}; use `python -m {found}.predict`.")
        arrays = {
            name: _read_arrays(places[0] / epath.Path(file).name)
            for name, file in description.pop("files").items()
        }
        return cls(found, description, arrays)

    @classmethod
    @contextlib.contextmanager
    def open(cls, folder: files.PathLike, task: str) -> Iterator[tuple[Tree, Mapping[str, Any]]]:
        """Yields the description and arrays, and blames the file for entries that it lacks."""
        saved = cls.load(folder, task)
        try:
            yield saved.description, saved.arrays
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{folder}: model.json has a missing or wrong entry ({error!r}). Copy it again."
            ) from error


def pack(tree: Tree) -> bytes:
    """Nested dicts of arrays as safetensors, under names joined by dots."""

    def leaves(node: Tree, prefix: str) -> dict[str, np.ndarray]:
        flat: dict[str, np.ndarray] = {}
        for key, value in node.items():
            if isinstance(value, Mapping):
                flat |= leaves(value, f"{prefix}{key}.")
            else:
                flat[prefix + key] = np.asarray(value, order="C")
        return flat

    return safetensors.numpy.save(leaves(tree, ""))


def unpack(data: bytes) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, array in safetensors.numpy.load(data).items():
        *parents, leaf = name.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = array
    return tree


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _read_arrays(path: epath.Path) -> dict[str, Any]:
    data = files.read_bytes(path, max_bytes=16 << 30)
    if not path.stem.endswith(_digest(data)):
        raise InputError(f"{path} is truncated or damaged. Copy the model folder again.")
    return unpack(data)
