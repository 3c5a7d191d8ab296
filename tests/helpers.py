"""Small builders that several test files use."""

import os
import subprocess
import sys
import time

import jax.numpy as jnp
import numpy as np

from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.layers.batch import Batch
from owtal_jax.localization.models.base import Analysed, TrainingSet

INPUTS = ("segments", "words", "word_mask", "relation")


def batch_of(features, lengths=None, example_mask=None, **arrays):
    size, rows = np.shape(features)[:2]
    valid = np.arange(rows) < np.reshape(
        np.full(size, rows) if lengths is None else lengths, (-1, 1)
    )
    mask = np.ones(size, bool) if example_mask is None else example_mask
    inputs = {name: arrays.pop(name) for name in INPUTS if name in arrays}
    return Batch(jnp.asarray(features), jnp.asarray(valid), jnp.asarray(mask), inputs, arrays)


def analysed(analyses, labels=None):
    lengths = np.array([analysis.rows for analysis in analyses])
    return Analysed(TrainingSet(lengths, labels, [None] * len(analyses)), analyses)


def recipe(name, overrides=None, task="owtal_jax"):
    return Recipe.parse(name, {k: str(v) for k, v in (overrides or {}).items()}).config(task)


def as_flags(overrides):
    return [f"--config.{key}={value}" for key, value in overrides.items()]


def start(module, *flags, env=None, **options):
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, flags)],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def command(module, *flags, status=0, **options):
    """Runs a command as a user would, and returns what it printed on stdout and stderr."""
    process = start(module, *flags, **options)
    out, err = process.communicate(timeout=600)
    assert process.returncode == status, err
    assert "Traceback" not in err
    return out, err


def kill_when(path, module, *flags):
    """Starts a command, and sends SIGKILL as soon as it creates this path."""
    process = start(module, *flags)
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    process.kill()
    process.communicate()


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)
