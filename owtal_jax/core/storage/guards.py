"""What a command may not write over: a user's files, its inputs, and any model or run."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

from etils import epath

from owtal_jax.core import compat
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

RUN_ENTRIES = (
    *("config.json", "checkpoints", "stages", "model"),
    *("predictions.json", "predictions.jsonl", "metrics.json", "floor.json", "report.html"),
)
# Files of a saved model, an export or a pretrained encoder, and the weights that lie beside them.
_MODEL_FILES = {
    "model.json": "*.safetensors",
    "provenance.json": "*.safetensors",
    "export.json": "network0*",
    "config.json": "*.safetensors",
    "preprocessor_config.json": "*.safetensors",
    "tokenizer.json": "*.safetensors",
}
_DEMO_LABELS = ("annotations.json", "queries.jsonl")
_INPUT_KEYS = (
    *("data.features", "data.test_features", "data.annotations", "data.test_annotations"),
    "data.rename",
    *("data.durations", "evaluation.annotators", "language.vectors", "language.conceptnet"),
)


def run_record(folder: epath.Path) -> dict[str, Any] | None:
    """The contents of the folder's config.json, if it is a run directory."""
    with contextlib.suppress(InputError):
        record = files.read_json(folder / "config.json")
        if isinstance(record, dict) and {"format_version", "config", "identity"} <= record.keys():
            return compat.upgrade_run(record)
    return None


def input_paths(config: Mapping[str, Any]) -> list[str]:
    """The files and folders that a run reads, from its flattened config."""
    paths: list[str] = []
    for value in filter(None, map(config.get, _INPUT_KEYS)):
        paths += files.split_list(value) if isinstance(value, str) else value
    return paths


def check_workdir(folder: epath.Path, inputs: Iterable[str] = ()) -> None:
    """Refuses a folder in which a run would replace one of its inputs, or what it did not write."""
    if any("\ud800" <= letter <= "\udfff" for letter in os.fspath(resolved(folder))):
        raise InputError(
            f"The path {resolved(folder)} is not UTF-8, which checkpoints need. "
            "Rename the folder, or use another --workdir."
        )
    entries = {resolved(folder) / name for name in RUN_ENTRIES}
    for path in inputs:
        if entries & {resolved(path), *resolved(path).parents}:
            raise InputError(f"Training in {folder} would replace its input {path}. Move that.")
    if run_record(folder) is not None:
        return
    _check_not_in_a_run(folder, "--workdir")
    if taken := [name for name in RUN_ENTRIES if holds_a_file(folder / name)]:
        raise InputError(
            f"{folder} is not a run directory, and training would replace its {some(taken)}. "
            "Use another --workdir."
        )


def check_output(
    output: files.PathLike, inputs: Iterable[str | None] = (), flag: str = "--output"
) -> None:
    """Refuses an --output that is an input, or belongs to any model or run."""
    target = resolved(output)
    for path in filter(None, inputs):
        with contextlib.suppress(OSError):  # `samefile` also sees through a disk's case folding.
            if resolved(path) == target or os.path.samefile(resolved(path), target):
                raise InputError(f"{flag} would overwrite the input {path}. Give another name.")
    if target.name in _MODEL_FILES and any(target.parent.glob(_MODEL_FILES[target.name])):
        raise InputError(f"{flag}={output} is part of a saved model. Give another name.")
    if target.name in _DEMO_LABELS and (target.parent / ".generated").exists():
        raise InputError(f"{flag}={output} holds a demo's labels. Give another name.")
    _check_not_in_a_run(target, flag)


def check_not_in_a_model(output: files.PathLike) -> None:
    if (resolved(output).parent / "model.json").exists():
        raise InputError(f"--output={output} is inside a saved model. Give another folder.")


def _check_not_in_a_run(path: epath.Path, flag: str) -> None:
    for entry in (path, *path.parents):
        # model/ has few files, which are guarded by name.
        is_reserved = entry.name in RUN_ENTRIES and (entry == path or entry.name != "model")
        if is_reserved and run_record(entry.parent):
            raise InputError(
                f"{flag}={path} is part of the run in {entry.parent}. Give another name."
            )


def resolved(path: files.PathLike) -> epath.Path:
    """The path without links or relative parts."""
    opened = files.open_path(path)
    return opened if files.is_remote(path) else epath.Path(os.path.realpath(opened))


def holds_a_file(path: epath.Path) -> bool:
    return any(map(holds_a_file, path.iterdir())) if path.is_dir() else path.exists()
