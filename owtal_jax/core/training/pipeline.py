"""The tf.data pipeline, which carries out batch plans on the TFDS shards."""

import collections
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from owtal_jax.core.features.corpus import Corpus
from owtal_jax.core.features.shards import Shards, tf
from owtal_jax.core.runtime.plan import Plan

_PARALLEL_READS = 16
_BATCHES_AHEAD = 2


def batches(
    corpus: Corpus, plan: Callable[[int], Plan], steps: range
) -> Iterator[tuple[Plan, Float[np.ndarray, "B T D"]]]:
    """Each step's plan and features. Python only names the rows; tf.data fetches them."""
    shards, first = corpus.store, plan(steps.start)
    assert isinstance(shards, Shards)
    files = tf.constant([shards.files[key] for key in corpus.keys.values()])
    fields = ("video", "rows") if first.weights is None else ("video", "rows", "weights")
    planned: collections.deque[Plan] = collections.deque()

    def plans() -> Iterator[tuple[np.ndarray, ...]]:
        for step in steps:
            planned.append(next_plan := plan(step))
            yield tuple(getattr(next_plan, field) for field in fields)

    @tf.autograph.experimental.do_not_convert
    def example(video: Any, rows: Any, weights: Any = None) -> Any:
        """Reads, decodes and samples a video. The plan has padded its rows."""
        inputs = corpus.spec.inputs_at(shards.load(files[video]), rows, tf.experimental.numpy)
        return inputs if weights is None else tf.reduce_sum(inputs * weights[..., None], axis=-2)

    arrays = (getattr(first, field) for field in fields)
    signature = tuple(tf.TensorSpec([None] * array.ndim, array.dtype) for array in arrays)
    options = tf.data.Options()
    options.autotune.enabled = False  # It would trade memory for speed without a bound.
    dataset = (
        tf.data.Dataset.from_generator(plans, output_signature=signature)
        .unbatch()
        .map(example, num_parallel_calls=_PARALLEL_READS, deterministic=True)
        .batch(len(first.video))
        .prefetch(_BATCHES_AHEAD)
        .with_options(options)
    )
    for features in dataset.as_numpy_iterator():
        yield planned.popleft(), features
