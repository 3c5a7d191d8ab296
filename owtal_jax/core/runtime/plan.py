"""Batch plans: which rows of which videos make a batch, decided from metadata alone."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from owtal_jax.core.layers.batch import Batch

_BATCHES_PER_POOL = 16


@dataclasses.dataclass(frozen=True)
class Example:
    """Rows of a video, and the arrays that go with them, as in `Batch`.

    Position t of the network's input is row `rows[t]` or, with weights, the weighted sum of
    the rows `rows[t, :]`. Each target and input has the same shape in every example of a batch.
    Row targets have an entry for each position, and join the targets padded with zeros.
    """

    video: int
    rows: Int[np.ndarray, "T *taps"]
    targets: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    weights: Float[np.ndarray, "T taps"] | None = None
    inputs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    row_targets: Mapping[str, Float[np.ndarray, "T ..."]] = dataclasses.field(default_factory=dict)


class Plan(NamedTuple):
    """Examples stacked and padded: NumPy arrays on the host, and JAX's in a step."""

    position: Int[np.ndarray, " B"]
    video: Int[np.ndarray, " B"]
    rows: Int[np.ndarray, "B T *taps"]
    weights: Float[np.ndarray, "B T taps"] | None
    valid: Bool[np.ndarray, "B T"]
    example_mask: Bool[np.ndarray, " B"]
    inputs: Mapping[str, np.ndarray]
    targets: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, examples: Sequence[Example], size: int, length: int) -> "Plan":
        """Pads to `size` examples of `length` rows. Fillers repeat the first, so stay finite."""
        filled = [*examples, *[examples[0]] * (size - len(examples))]

        def padded(arrays: Sequence[Any], dtype: type) -> np.ndarray:
            stack: np.ndarray = np.zeros((size, length, *arrays[0].shape[1:]), dtype)
            for target, array in zip(stack, arrays, strict=True):
                target[: len(array)] = array
            return stack

        def stacked(tables: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
            return {name: np.stack([table[name] for table in tables]) for name in tables[0]}

        blended = examples[0].weights is not None
        row_targets = {
            name: padded([example.row_targets[name] for example in filled], np.float32)
            for name in examples[0].row_targets
        }
        return cls(
            position=np.arange(size, dtype=np.int32),
            video=np.array([example.video for example in filled], np.int32),
            rows=padded([example.rows for example in filled], np.int32),
            weights=padded([each.weights for each in filled], np.float32) if blended else None,
            valid=np.arange(length) < np.array([[len(example.rows)] for example in filled]),
            example_mask=np.arange(size) < len(examples),
            inputs=stacked([example.inputs for example in filled]),
            targets=stacked([example.targets for example in filled]) | row_targets,
        )

    def blend(self, taken: Any) -> Any:
        """The input rows, from the rows that `rows` picks, in NumPy or JAX."""
        return taken if self.weights is None else (taken * self.weights[..., None]).sum(axis=-2)

    def gather(self, read: Callable[[int], np.ndarray]) -> Float[np.ndarray, "B T D"]:
        """The batch's features on the host, reading each of its videos once."""
        videos = {video: read(video) for video in set(self.video.tolist())}
        taken = [videos[video][rows] for video, rows in zip(self.video, self.rows, strict=True)]
        return self.blend(np.stack(taken))

    def batch(self, features: Float[Array, "B T D"], axis: str | None = None) -> Batch:
        fields: Any = (self.valid, self.example_mask, self.inputs, self.targets, axis)
        return Batch(features, *fields)


def generator(seed: int, *position: int) -> np.random.Generator:
    """Randomness that depends only on the seed and on where in the run it is used."""
    return np.random.default_rng([seed, len(position), *position])


def epoch_batches(
    count: int,
    batch_size: int,
    seed: int,
    stage: int,
    sizes: Int[np.ndarray, " count"] | None = None,
) -> Callable[[int], Int[np.ndarray, " B"]]:
    """The examples of each step, in shuffled epochs that keep their short last batch.

    With `sizes`, examples of like size are put together within pools of a few batches, which
    saves padding while the batches stay close to random.
    """
    per_epoch = -(-count // batch_size)

    @functools.lru_cache(maxsize=2)
    def epoch(number: int) -> list[np.ndarray]:
        rng = generator(seed, stage, number, 0)
        order = rng.permutation(count)
        if sizes is not None:
            pools = np.arange(count) // (_BATCHES_PER_POOL * batch_size)
            order = order[np.lexsort((sizes[order], pools))]
        return [order[i * batch_size :][:batch_size] for i in rng.permutation(per_epoch)]

    return lambda step: epoch(step // per_epoch)[step % per_epoch]


def bucket(rows: int) -> int:
    """The padded length for `rows`: 32, 64, 128, 256, and then two lengths to each doubling."""
    power = max(32, 1 << (rows - 1).bit_length())
    return 3 * power // 4 if 256 < rows <= 3 * power // 4 else power
