"""The files that a model was made from, which no output of that model may replace."""

import dataclasses
import os
from collections.abc import Iterable

import msgspec
from etils import epath

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files, guards

FORMAT_VERSION = 1
_RECORD = "provenance.json"  # Beside a taught model. A run lists its inputs in config.json.


@dataclasses.dataclass(frozen=True)
class Provenance:
    """The labels, examples and features behind a model.

    Attributes:
        is_complete: False if the model was taught from examples that nothing names.
    """

    inputs: tuple[str, ...] = ()
    is_complete: bool = True

    @classmethod
    def of(cls, model: files.PathLike) -> "Provenance":
        """That of a run directory or a saved model."""
        root = guards.resolved(model)
        folder = root if (root / "model.json").exists() else root / "model"
        if (path := folder / _RECORD).exists():
            try:
                stored = msgspec.convert(files.read_json(path), dict)
                files.check_format_version(stored.get("format_version"), FORMAT_VERSION, path)
                return msgspec.convert(stored, cls)
            except msgspec.ValidationError as error:
                raise InputError(f"{path} is damaged: {error}. Delete it.") from error
        is_taught = any(folder.glob("lessons-*.safetensors"))
        return cls(tuple(_read_by_run(folder.parent)), is_complete=not is_taught)

    def adding(self, paths: Iterable[files.PathLike]) -> "Provenance":
        added = (os.fspath(guards.resolved(path)) for path in paths)
        return dataclasses.replace(self, inputs=tuple(dict.fromkeys([*self.inputs, *added])))

    def save(self, folder: epath.Path) -> None:
        record = {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)
        files.write_json(folder / _RECORD, record)


def _read_by_run(folder: epath.Path) -> list[str]:
    if (record := guards.run_record(folder)) is None:
        return []
    # A path as it was typed still holds after the project has moved, from a folder above the run.
    typed = guards.input_paths(record["config"])
    above = [os.path.join(parent, path) for parent in folder.parents for path in typed]
    return [*record.get("inputs", ()), *typed, *above]
