"""How long training will take on this machine, and its memory, from timing a few real steps."""

import collections
import itertools
import math
import resource
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np

from owtal_jax.core.config.options import RuntimeOptions, TrainOptions
from owtal_jax.core.features.corpus import Corpus
from owtal_jax.core.features.summary import in_words
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.training import feeds
from owtal_jax.core.training.loop import Stepper
from owtal_jax.core.training.step import Stage, Streamed

_PLANS = 100
_TIMED_S = 1.0


def estimate(
    stages: Sequence[Stage],
    corpus: Corpus,
    train: TrainOptions,
    runtime: RuntimeOptions,
    tables: Mapping[str, int],
) -> Iterator[str]:
    """Lines for `check`. `tables` has the number of trainings that each table needs."""
    try:
        devices = Devices.of_this_process(runtime)
    except RuntimeError as error:
        yield f"\nNo time is estimated, as JAX cannot open the device: {error}"
        return
    where = f"{len(devices.all)} × {devices.all[0].device_kind}"
    # The stages after the first are alike, so one is timed for all.
    steps = [len(stages[0].steps), sum(len(stage.steps) for stage in stages[1:])]
    try:
        timed = [_step_seconds(stage, corpus, train.precision, devices) for stage in stages[:2]]
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        yield f"\nA training step does not fit in the memory of {where}. Lower train.batch_size."
        return
    seconds = sum(count * each for count, each in zip(steps, timed, strict=False))
    cached = feeds.cached_bytes(corpus, devices, runtime, train.precision)
    if memory := devices.platform != "cpu" and devices.local[0].memory_stats():
        peak = f"{(memory['peak_bytes_in_use'] + cached / len(devices.all)) / 1e9:.1f} GB a device"
    else:
        unit = 1 if sys.platform == "darwin" else 1024
        peak = (
            f"{(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit + cached) / 1e9:.1f} GB"
        )
    yield f"\nOn {where}, {sum(steps):,} steps take about {in_words(seconds)} and at least {peak}."
    yield "  Shards, compiling, longer batches and testing add time, and may triple the memory."
    yield "  A table needs a run's memory, and this time if its trainings are like this one:"
    for name, count in tables.items():
        yield f"    --table={name}: {count} trainings, {in_words(count * seconds)}"


def _step_seconds(stage: Stage, corpus: Corpus, precision: str, devices: Devices) -> float:
    """Times the commonest shape of batch, and scales that to the mean length."""
    size, width = devices.round_up(stage.batch_size), corpus.spec.width
    plans = [stage.plan(step, size) for step in itertools.islice(stage.steps, _PLANS)]
    lengths = [plan.valid.shape[1] for plan in plans]
    usual = collections.Counter(lengths).most_common(1)[0][0]
    plan = plans[lengths.index(usual)]
    source = Streamed(devices.put(devices.split(plan.gather(corpus.read))))
    dispatch = feeds.Dispatch.of([plan], source, devices)
    stepper = Stepper(stage, precision, devices, stage.initial_state(width, seed=0))

    def run(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            stepper.launch(dispatch, lambda *_: None)
            stepper.collect(leave=1)
        stepper.collect()
        return (time.perf_counter() - began) / count

    run(1)  # Compiles.
    seconds = run(1)
    if seconds < _TIMED_S:
        seconds = run(math.ceil(_TIMED_S / seconds))
    return seconds * float(np.mean(lengths)) / usual
