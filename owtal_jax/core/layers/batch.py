"""A batch as the networks see it, and the terms of a loss over it.

Axis letters throughout: B examples of a batch, T rows in time, D channels, C known classes.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Shaped

Tree = TypeVar("Tree")
Variables = dict[str, Any]


class Batch(struct.PyTreeNode):
    """One device's examples of the global batch.

    Attributes:
        valid: False on padding in time.
        example_mask: False on the fillers that round the batch up to the device count.
        inputs: What the network reads besides features, such as a sentence's words.
        targets: What only the loss reads, such as `labels`. Empty in prediction.
        axis: The name of the axis across devices; None outside a mapped function.
    """

    features: Float[Array, "B T D"]
    valid: Bool[Array, "B T"]
    example_mask: Bool[Array, " B"]
    inputs: Mapping[str, Shaped[Array, "B ..."]] = struct.field(default_factory=dict)
    targets: Mapping[str, Shaped[Array, "B ..."]] = struct.field(default_factory=dict)
    axis: str | None = struct.field(pytree_node=False, default=None)

    @property
    def given(self) -> Mapping[str, Shaped[Array, "B ..."]]:
        """Inputs and targets together, under the name that released methods read them by."""
        return {**self.inputs, **self.targets}

    def across_devices(self, value: Shaped[Array, "..."]) -> Shaped[Array, "..."]:
        """The sum of a value over the devices."""
        return jax.lax.psum(value, self.axis) if self.axis else value

    def gather(self, values: Shaped[Array, "B ..."]) -> Shaped[Array, "global ..."]:
        """The values of every device's examples, fillers included, in the plan's order."""
        return jax.lax.all_gather(values, self.axis, tiled=True) if self.axis else values

    def mean(self, values: Float[Array, " B"]) -> Float[Array, ""]:
        """The mean over the global batch's examples, without fillers."""
        total = self.across_devices(jnp.where(self.example_mask, values, 0.0).sum())
        return total / self.across_devices(self.example_mask.sum())

    def every(self, stride: int, values: Tree) -> tuple["Batch", Tree]:
        """Every n-th example of the global batch, with its part of some per-example values.

        Where a device's examples do not divide by n, the others become fillers instead.
        """
        examples = len(self.example_mask)
        if examples % stride == 0:
            return jax.tree.map(lambda array: array[::stride], (self, values))
        first = examples * jax.lax.axis_index(self.axis) if self.axis else 0
        return self.replace(
            example_mask=self.example_mask & ((first + jnp.arange(examples)) % stride == 0)
        ), values


class Term(NamedTuple):
    """One term of a loss over the global batch. It is logged unweighted."""

    value: Float[Array, ""]
    weight: float = 1.0


Terms = dict[str, Term]
