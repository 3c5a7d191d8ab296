"""What a report says of the run behind it: its warnings, its settings and what to run next."""

import dataclasses
import os
import shlex
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.storage import files, guards

_FOLDS = 5


def settings_in_force(
    settings: Any, spec: FeatureSpec, resolved: Mapping[str, Any]
) -> dict[str, Any]:
    """A task's checked settings by dotted key, with the values that the run gave to unset ones."""
    sections = {k: v for k, v in vars(settings).items() if dataclasses.is_dataclass(v)}
    found = flatten({name: vars(options) for name, options in sections.items()})
    found |= {"data.stride_s": spec.stride_s, "data.how_to_obtain": None}
    found["data.scale"] = found["data.scale"] or "each channel is standardized"
    if made := spec.extractor:
        found |= {"data.extractor": made.encoder, "data.extractor_version": made.version}
        found["data.crop"] = made.crop
    chosen = {"method": settings.method[0], "seed": settings.seed}
    return chosen | found | flatten(dict(resolved))


def describe_encoder(spec: FeatureSpec) -> str:
    widths = " + ".join(map(str, spec.source_widths))
    return str(spec.extractor or f"none, as the features came ready-made ({widths} channels)")


def sweep_command(
    config: ConfigDict, recipe: Recipe | None, workdir: files.PathLike, videos: int
) -> str:
    """The shell command that cross-validates a run."""
    folds = "groups" if config.data.group_by else min(_FOLDS, videos)
    folder = os.fspath(workdir) if files.is_remote(workdir) else os.path.abspath(workdir)
    flags = [*(recipe or Recipe.of(config)).flags(), f"--folds={folds}"]
    output = f"--output={folder.rstrip('/')}-folds"
    return shlex.join(["python", "-m", f"{config.task}.sweep", *flags, output])


def stored(folder: files.PathLike) -> dict[str, Any]:
    """What a finished run's report says of it; nothing for a run of an earlier release."""
    return (guards.run_record(files.open_path(folder)) or {}).get("report", {})
