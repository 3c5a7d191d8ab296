"""Installing spaCy's English pipeline, whole or not at all."""

import importlib.metadata
import logging
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

from owtal_jax.core import cli
from owtal_jax.core.errors import InputError
from owtal_jax.core.language import pipelines

logger = logging.getLogger(__name__)

_TIMEOUT_S = 300


def install_english() -> str:
    """Puts the pipeline where `load_tagger` finds it, and returns its folder or package."""
    if found := pipelines.find_english():
        logger.info("spaCy's English pipeline is already here.")
        return found
    is_own_environment = sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK)
    target = pipelines.in_environment() if is_own_environment else pipelines.in_cache()
    target.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    for route, command in _routes().items():
        logger.info("Getting %s through %s.", pipelines.ENGLISH, route)
        try:
            _install(command, target)
            return str(target)
        except InputError as error:
            failures.append(f"{route}: {error}")
    raise InputError(
        f"{pipelines.ENGLISH} could not be installed ({'; '.join(failures)}). "
        "Try again, or name your copy with --config.language.tagger=FOLDER."
    )


def _routes() -> dict[str, list[str]]:
    """Commands that unpack the pipeline into the folder given as one more argument."""
    routes = {}
    if micromamba := shutil.which("micromamba"):
        series = ".".join(importlib.metadata.version("spacy").split(".")[:2])
        package = f"spacy-model-{pipelines.ENGLISH}={series}"
        options = ["--yes", "--quiet", "--no-deps", "--override-channels", "--channel=conda-forge"]
        routes["conda-forge"] = [micromamba, "create", package, *options, "--prefix"]
    download = [sys.executable, "-m", "spacy", "download", pipelines.ENGLISH]
    return routes | {"spaCy's download": [*download, "--no-deps", "--target"]}


def _install(command: list[str], target: pathlib.Path) -> None:
    # Beside the target, so that the last step is a rename.
    with cli.on_sigterm(), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        unpacked, copy = pathlib.Path(scratch, "unpacked"), pathlib.Path(scratch, "copy")
        _run([*command, str(unpacked)])
        config = next(unpacked.rglob(f"{pipelines.ENGLISH}-*/config.cfg"), None)
        if config is None:
            raise InputError("no pipeline arrived")
        shutil.copytree(config.parent, copy)  # micromamba may have linked to its own cache.
        try:
            pipelines.read(str(copy))
        except InputError as error:
            raise InputError("a damaged pipeline arrived") from error
        copy.rename(target)


def _run(command: list[str]) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired as error:
        raise InputError(f"not done after {_TIMEOUT_S} s") from error
    if done.returncode:
        lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
        raise InputError(lines[-1][:200] if lines else f"exit status {done.returncode}")
