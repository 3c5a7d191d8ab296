"""Runs compiled functions on inputs of any size: videos in length buckets, and rows in parts."""

import collections
import concurrent.futures
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from owtal_jax.core import progress
from owtal_jax.core.host import ahead
from owtal_jax.core.layers.batch import Batch, Variables
from owtal_jax.core.runtime.devices import AXIS, Devices
from owtal_jax.core.runtime.plan import Example, Plan, bucket

_AHEAD = 3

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
        batches = []
        for length, indices in by_length.items():
            size = len(self.devices.all) * max(1, self._rows_per_device // length)
            batches += [(indices[i : i + size], size, length) for i in range(0, len(indices), size)]

        def load(indices: list[int], size: int, length: int) -> Any:
            plan = self.devices.own_part(Plan.of([examples[i] for i in indices], size, length))
            return self.devices.split((plan, plan.gather(read)))

        # Threads read ahead of the devices, and the devices work ahead of the results' reader.
        results = {}
        task = progress.Task("Predicting", "video", len(examples), quiet=self._quiet)
        with task, concurrent.futures.ThreadPoolExecutor(_AHEAD) as readers:
            loading = ahead((readers.submit(load, *batch) for batch in batches), _AHEAD)
            running = ahead((self.step(variables, *inputs.result()) for inputs in loading), _AHEAD)
            for (indices, *_), outputs in zip(batches, running, strict=True):
                leaves, tree = jax.tree.flatten(self.devices.fetch(outputs))
                for place, index in enumerate(indices):
                    results[index] = jax.tree.unflatten(tree, [leaf[place] for leaf in leaves])
                task.advance(len(indices))
        return [results[index] for index in range(len(examples))]


class RowWise:
    """`apply(constants, columns)` on one device, for a function that treats each row by itself."""

    def __init__(
        self, apply: Callable[[Any, Any], Array], constants: Any, rows_at_once: int = 256
    ) -> None:
        self._apply, self._size = Devices.first().sharded(apply, constants), rows_at_once

    def __call__(self, *columns: Any) -> np.ndarray:
        """Each column is an array, or a tree of arrays, with an entry for each row."""
        rows, size = len(jax.tree.leaves(columns)[0]), self._size

        def part(first: int) -> Any:
            return jax.tree.map(lambda column: padded(column[first : first + size], size), columns)

        # An accelerator's default would spoil differences of products, such as distances.
        with jax.default_matmul_precision("highest"):
            parts = [self._apply(part(first)) for first in range(0, max(rows, 1), size)]
        return np.concatenate(parts)[:rows]


def padded(array: np.ndarray, rows: int) -> np.ndarray:
    """With zeros after its own rows."""
    return np.concatenate([array, np.zeros((rows - len(array), *array.shape[1:]), array.dtype)])
