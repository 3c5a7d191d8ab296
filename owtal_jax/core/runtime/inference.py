"""Runs a network over many videos, in length buckets and on every device."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from owtal_jax.core import progress
from owtal_jax.core.layers.batch import Batch, Variables
from owtal_jax.core.runtime.devices import AXIS, Devices
from owtal_jax.core.runtime.plan import Example, Plan, bucket

_QUEUED = 2  # Batches that the devices work on while the host reads the next.

Lengths = Sequence[int] | np.ndarray  # The rows of each video.
Read = Callable[[int], np.ndarray]  # From a video's number to its features.


class Inference:
    """A function of variables and a batch, compiled once for each length bucket.

    Args:
        apply: Returns arrays with one entry for each example.
        rows_per_device: Short videos share a call up to this many rows; 0 runs each alone.
    """

    def __init__(
        self,
        apply: Callable[[Variables, Batch], Any],
        devices: Devices,
        rows_per_device: int,
        padded_length: Callable[[int], int] = bucket,
        quiet: bool = False,
    ) -> None:
        def infer(variables: Variables, plan: Plan, features: Array) -> Any:
            batch = plan.batch(features, AXIS)
            return jax.tree.map(batch.gather, apply(variables, batch))

        self.devices, self._quiet = devices, quiet or not devices.is_lead
        self.step = devices.map(infer)
        self._rows_per_device, self._padded_length = rows_per_device, padded_length

    def __call__(self, variables: Variables, examples: Sequence[Example], read: Read) -> list[Any]:
        """Each example's padded outputs, from replicated variables. Every process gets all."""
        by_length = collections.defaultdict(list)
        for index, example in enumerate(examples):
            by_length[self._padded_length(len(example.rows))].append(index)
        results: dict[int, Any] = {}
        queue: collections.deque[tuple[list[int], Any]] = collections.deque()
        bar = progress.bar(None, "Predicting", "video", total=len(examples), disable=self._quiet)

        def collect(leave: int) -> None:
            while len(queue) > leave:
                chosen, outputs = queue.popleft()
                leaves, tree = jax.tree.flatten(self.devices.fetch(outputs))
                for place, index in enumerate(chosen):
                    results[index] = jax.tree.unflatten(tree, [leaf[place] for leaf in leaves])
                bar.update(len(chosen))

        with bar:
            for length, indices in by_length.items():
                size = len(self.devices.all) * max(1, self._rows_per_device // length)
                for start in range(0, len(indices), size):
                    chosen = indices[start : start + size]
                    plan = Plan.of([examples[index] for index in chosen], size, length)
                    plan = self.devices.own_part(plan)
                    inputs = self.devices.split((plan, plan.gather(read)))
                    queue.append((chosen, self.step(variables, *inputs)))
                    collect(leave=_QUEUED)
            collect(leave=0)
        return [results[index] for index in range(len(examples))]
