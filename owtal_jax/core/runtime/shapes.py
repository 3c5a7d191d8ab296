"""Whether stored parameters have the shapes of the network that a model.json describes."""

from collections.abc import Callable

import jax
import numpy as np
from flax import traverse_util

from owtal_jax.core.errors import InputError, some
from owtal_jax.core.layers.batch import Batch, Variables
from owtal_jax.core.runtime.plan import Example, Plan

SNIPPETS = 32  # Any length gives the same parameters.


def check_parameters(
    stored: Variables, init: Callable[[Batch], Variables], example: Example, length: int, width: int
) -> None:
    """`init` makes the parameters for a batch of this example. It is traced, and never run."""
    plan = Plan.of([example], 1, length)
    features = jax.ShapeDtypeStruct((1, length, width), np.float32)
    try:
        described = jax.eval_shape(lambda x: init(plan.batch(x)), features)
    except Exception as error:  # A wrong size fails in whichever layer first uses it.
        cause = str(error).partition(" (https:")[0][:300]
        raise InputError(f"its network cannot be built ({cause}). Copy the model again.") from error
    has, needs = (
        {name: array.shape for name, array in traverse_util.flatten_dict(tree, sep=".").items()}
        for tree in (stored, described)
    )
    if misfits := sorted(name for name in has | needs if has.get(name) != needs.get(name)):
        raise InputError(
            f"its network does not fit the stored {some(misfits, 3)}. Copy the model again."
        )
