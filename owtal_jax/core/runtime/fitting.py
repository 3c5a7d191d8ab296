"""Whether a model.json that may have been edited still fits the arrays beside it."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from owtal_jax.core.encoders.extractor import VERSIONS
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.layers.batch import Batch, Variables
from owtal_jax.core.runtime.plan import Example, Plan
from owtal_jax.core.storage.files import PathLike

ROWS = 32  # Of the video that a network is tried on.


@contextlib.contextmanager
def blaming(path: PathLike | None) -> Iterator[None]:
    """Puts any failure down to this model.json. Without one, failures pass as they are."""
    try:
        yield
    except Exception as error:  # A wrong size fails wherever in a network it is first used.
        if path is None:
            raise
        if isinstance(error, InputError):
            raise InputError(f"{path}: {error}") from error
        cause = f"{type(error).__name__}: {str(error).partition(' (https:')[0][:300]}"
        raise InputError(
            f"{path} does not fit the arrays beside it ({cause}). Copy the model again."
        ) from error


def require(holds: object, fault: str) -> None:
    if not holds:
        raise InputError(f"{fault}. Undo the edit, or copy the model again.")


def check_features(spec: FeatureSpec) -> None:
    widths, stride_s = spec.source_widths, spec.stride_s
    require(
        len(spec.stream_widths) in (1, 2) and min(widths) > 0,
        f"features has the source_widths {list(widths)}, which are not one or two streams",
    )
    require(
        {spec.offset.size, spec.scale.size} <= {1, spec.width},
        f"features describes {spec.width} channels, but its arrays have {spec.scale.size}",
    )
    require(
        stride_s is None or (math.isfinite(stride_s) and stride_s > 0),
        f"features.stride_s is {stride_s}, which is not a positive time",
    )
    require(0 <= spec.offset_s < math.inf, f"features.offset_s is {spec.offset_s}")
    if spec.extractor:
        version = spec.extractor.version
        if version not in VERSIONS:
            raise InputError(f"this release has no extractor version {version}. Upgrade owtal-jax.")


def trial_outputs(
    apply: Callable[[Variables, Batch], Any],
    init: Callable[[Batch], Variables],
    variables: Variables,
    example: Example,
    length: int,
    width: int,
) -> Any:
    """Arbitrary numbers in the shapes of one example's outputs. Nothing is compiled.

    Args:
        init: Gives new parameters, which must be the same ones as are stored.
    """
    plan = Plan.of([example], 1, length)
    features = jax.ShapeDtypeStruct((1, length, width), np.float32)
    # This comes first, as it stops at the first missing layer, however many are described.
    shapes = jax.eval_shape(lambda own, rows: apply(own, plan.batch(rows)), variables, features)
    made = jax.eval_shape(lambda rows: init(plan.batch(rows)), features)
    stored, described = (
        traverse_util.flatten_dict(tree, sep=".").keys() for tree in (variables["params"], made)
    )
    unused = sorted(stored - described)
    require(not unused, f"the network that it describes has no place for {some(unused, 3)}")
    numbers = sum(array.size for array in jax.tree.leaves(shapes))
    require(numbers < 1 << 27, f"its options ask for {numbers:,} outputs from {ROWS} rows")
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda array: rng.random(array.shape[1:]).astype(array.dtype), shapes)
