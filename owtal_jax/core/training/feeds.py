"""The two ways to carry plans out: from a corpus cached on the device, or streamed by tf.data."""

import itertools
import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from owtal_jax.core.config.options import RuntimeOptions
from owtal_jax.core.errors import InputError
from owtal_jax.core.features import quiet_tensorflow
from owtal_jax.core.features.corpus import Corpus
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.plan import Plan
from owtal_jax.core.training.step import Cached, Streamed

logger = logging.getLogger(__name__)

_CPU_CACHE_BYTES = 256 << 20  # A CPU's step hides streaming, so only small corpora are cached.
_DEVICE_CACHE_SHARE = 0.3
_ACCELERATOR_STEPS_PER_DISPATCH = 25


class Dispatch(NamedTuple):
    """The input of one call to the device: a stack of plans, of which `steps` are to run."""

    plans: Plan
    steps: int
    source: Cached | Streamed


class Feed:
    """Turns a range of steps into dispatches. Both ways give the same batches."""

    def __init__(self, corpus: Corpus, devices: Devices, runtime: RuntimeOptions) -> None:
        self._corpus, self._devices = corpus, devices
        self._cached = None
        size = int(corpus.lengths.sum()) * corpus.spec.width * 4
        fits = size <= _cache_budget(devices) or not quiet_tensorflow.is_installed()
        if runtime.input == "cached" or (runtime.input == "auto" and fits):
            self._cached = devices.replicate(_concatenate(corpus))
        elif not quiet_tensorflow.is_installed():
            raise InputError("Streaming needs tensorflow-cpu and tensorflow-datasets installed.")
        default = 1 if devices.platform == "cpu" else _ACCELERATOR_STEPS_PER_DISPATCH
        self._steps_per_dispatch = runtime.steps_per_dispatch or default
        how = "cached on the device" if self._cached else "streamed from shards"
        logger.info("Training features: %.0f MB, %s", size / 1e6, how)

    def dispatches(self, plan: Callable[[int], Plan], steps: range) -> Iterator[Dispatch]:
        def own_plan(step: int) -> Plan:
            return self._devices.own_part(plan(step))

        if self._cached is None:
            from owtal_jax.core.training import pipeline

            # A batch starts for the devices when it is drawn, while the step before it runs.
            for planned, features in pipeline.batches(self._corpus, own_plan, steps):
                source = Streamed(self._devices.put(self._devices.split(features)))
                yield Dispatch(self._stack([planned], 1), 1, source)
            return
        for _, alike in itertools.groupby(map(own_plan, steps), key=lambda plan: plan.rows.shape):
            while plans := list(itertools.islice(alike, self._steps_per_dispatch)):
                stack = self._stack(plans, self._steps_per_dispatch)
                yield Dispatch(stack, len(plans), self._cached)

    def _stack(self, plans: list[Plan], size: int) -> Plan:
        split = [self._devices.split(plan) for plan in plans]
        split += split[:1] * (size - len(split))
        return jax.tree.map(lambda *arrays: np.stack(arrays, axis=1), *split)


def _cache_budget(devices: Devices) -> float:
    memory = devices.local[0].memory_stats() if devices.platform != "cpu" else None
    return _DEVICE_CACHE_SHARE * memory["bytes_limit"] if memory else _CPU_CACHE_BYTES


def _concatenate(corpus: Corpus) -> Cached:
    ends = np.cumsum(corpus.lengths)
    starts = ends - corpus.lengths
    rows = np.empty((ends[-1], corpus.spec.width), np.float32)
    for position, (start, end) in enumerate(zip(starts, ends, strict=True)):
        rows[start:end] = corpus.read(position)
    return Cached(rows, starts.astype(np.int32))
