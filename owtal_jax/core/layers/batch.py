"""A batch as the networks see it, and the terms of a loss over it.

Axis letters throughout: B examples of a batch, T rows in time, D channels, C known classes.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Shaped

Variables = dict[str, Any]


class Term(NamedTuple):
    """One term of a loss. Training minimises the weighted sum, and logs each term unweighted.

    Attributes:
        value: A scalar for the whole batch, as `batch.mean` gives. The losses of `owtal_jax.nn`
            leave it with one entry for each example where they can.
        weight: Its factor in the sum.

    Example:
        >>> Term(jnp.array(3.0), weight=0.5).weight
        0.5
    """

    value: Float[Array, "..."]
    weight: float = 1.0


Terms = dict[str, Term]


def total_loss(terms: Mapping[str, Term]) -> Float[Array, ""]:
    """The scalar to minimise: the weighted sum of the means of a loss's named `terms`.

    Example:
        >>> float(total_loss({"a": Term(jnp.array([1.0, 3.0])), "b": Term(jnp.array(4.0), 0.5)}))
        4.0
    """
    return jnp.asarray(sum(term.weight * jnp.mean(term.value) for term in terms.values()))


def all_gather(values: Shaped[Array, "B ..."], axis_name: str | None) -> Shaped[Array, "all ..."]:
    """The values of every device's examples, fillers included, in the global batch's order."""
    return jax.lax.all_gather(values, axis_name, tiled=True) if axis_name else values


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
        return all_gather(values, self.axis)

    def mean(self, values: Float[Array, " B"]) -> Float[Array, ""]:
        """The mean over the global batch's examples, without fillers."""
        total = self.across_devices(jnp.where(self.example_mask, values, 0.0).sum())
        return total / self.across_devices(self.example_mask.sum())

    def mean_terms(self, terms: Terms) -> Terms:
        """Reduces those terms that have a value for each example."""
        return {
            name: Term(self.mean(value) if value.ndim else value, weight)
            for name, (value, weight) in terms.items()
        }
