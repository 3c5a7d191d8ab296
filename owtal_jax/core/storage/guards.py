"""What a command may not write over: a user's files, its inputs, and any model or run."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

from etils import epath

from owtal_jax.core.errors import InputError, some
from owtal_jax.core.storage import files

RUN_ENTRIES = (
    *("config.json", "checkpoints", "stages", "model"),
    *("predictions.json", "predictions.jsonl", "metrics.json", "floor.json", "report.html"),
)
# Files of a saved model, an export or a pretrained encoder, and the weights that lie beside them.
_MODEL_FILES = {
    "model.json": "*.safetensors",
    "export.json": "network0*",
    "config.json": "*.safetensors",
    "preprocessor_config.json": "*.safetensors",
    "tokenizer.json": "*.safetensors",
}
_DEMO_LABELS = ("annotations.json", "queries.jsonl")
_INPUT_KEYS = (
    *("data.features", "data.test_features", "data.annotations", "data.test_annotations"),
    *("data.durations", "evaluation.annotators", "language.vectors", "language.conceptnet"),
)


def run_record(folder: epath.Path) -> dict[str, Any] | None:
    """The contents of the folder's config.json, if it is a run directory."""
    with contextlib.suppress(InputError):
        record = files.read_json(folder / "config.json")
        if isinstance(record, dict) and {"format_version", "config", "identity"} <= record.keys():
            return record
    return None


def input_paths(config: Mapping[str, Any]) -> list[str]:
    """The files and folders that a run reads, from its flattened config."""
    paths: list[str] = []
    for value in filter(None, map(config.get, _INPUT_KEYS)):
        paths += files.split_list(value) if isinstance(value, str) else value
    return paths


def check_workdir(folder: epath.Path, inputs: Iterable[str] = ()) -> None:
    """Refuses a folder in which a run would replace one of its inputs, or what it did not write."""
    if any("\ud800" <= letter <= "\udfff" for letter in os.fspath(_resolved(folder))):
        raise InputError(
            f"The path {_resolved(folder)} is not UTF-8, which checkpoints need. "
            "Rename the folder, or use another --workdir."
        )
    entries = {_resolved(folder) / name for name in RUN_ENTRIES}
    for path in inputs:
        if entries & {_resolved(path), *_resolved(path).parents}:
            raise InputError(f"Training in {folder} would replace its input {path}. Move that.")
    if run_record(folder) is not None:
        return
    _check_not_in_a_run(folder, "--workdir")
    if taken := [name for name in RUN_ENTRIES if _holds_a_file(folder / name)]:
        raise InputError(
            f"{folder} is not a run directory, and training would replace its {some(taken)}. "
            "Use another --workdir."
        )


def check_output(
    output: files.PathLike,
    inputs: Iterable[str | None] = (),
    model: str | None = None,
    flag: str = "--output",
) -> None:
    """Refuses an --output that is an input, or belongs to any model or run.

    Args:
        model: A model in use. If it lies in a run, what that run read counts as input too.
    """
    target, read = _resolved(output), [path for path in inputs if path]
    if model:
        read += _read_by_run(_resolved(model)) + _read_by_run(_resolved(model).parent)
    for path in read:
        with contextlib.suppress(OSError):  # `samefile` also sees through a disk's case folding.
            if _resolved(path) == target or os.path.samefile(_resolved(path), target):
                raise InputError(f"{flag} would overwrite the input {path}. Give another name.")
    if target.name in _MODEL_FILES and any(target.parent.glob(_MODEL_FILES[target.name])):
        raise InputError(f"{flag}={output} is part of a saved model. Give another name.")
    if target.name in _DEMO_LABELS and (target.parent / ".generated").exists():
        raise InputError(f"{flag}={output} holds a demo's labels. Give another name.")
    _check_not_in_a_run(target, flag)


def check_new_folder(output: files.PathLike) -> None:
    """Refuses a folder for a model that holds anything, or lies within another model or a run."""
    if _holds_a_file(target := _resolved(output)):
        raise InputError(f"--output={output} is taken. Give a new folder.")
    if (target.parent / "model.json").exists():
        raise InputError(f"--output={output} is inside a saved model. Give another folder.")
    _check_not_in_a_run(target, "--output")


def _read_by_run(folder: epath.Path) -> list[str]:
    if (record := run_record(folder)) is None:
        return []
    if "inputs" in record:
        return record["inputs"] + input_paths(record["config"])
    # The first release kept paths only as typed, most likely in a folder above the run.
    paths = input_paths(record["config"])
    return paths + [os.path.join(above, path) for above in folder.parents for path in paths]


def _check_not_in_a_run(path: epath.Path, flag: str) -> None:
    for entry in (path, *path.parents):
        # model/ has few files, which are guarded by name.
        is_reserved = entry.name in RUN_ENTRIES and (entry == path or entry.name != "model")
        if is_reserved and run_record(entry.parent):
            raise InputError(
                f"{flag}={path} is part of the run in {entry.parent}. Give another name."
            )


def _resolved(path: files.PathLike) -> epath.Path:
    opened = files.open_path(path)
    return opened if files.is_remote(path) else epath.Path(os.path.realpath(opened))


def _holds_a_file(path: epath.Path) -> bool:
    return any(map(_holds_a_file, path.iterdir())) if path.is_dir() else path.exists()
