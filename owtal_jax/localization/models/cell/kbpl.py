"""Knowledge-guided bipolar prototype learning (Eq. 7-9)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from owtal_jax.core.layers.masked import Dense, normalize


class Prototypes(nn.Module):
    """Eq. 7, and from its nodes a positive and a negative prototype for each class."""

    node_width: int
    width: int

    @nn.compact
    def __call__(
        self,
        vectors: Float[Array, "N E"],
        hop_weights: Float[Array, "3 N N"],
        neighbour_mean: Float[Array, "C N"],
    ) -> tuple[Float[Array, "C D"], Float[Array, "C D"]]:
        by_hop = hop_weights @ Dense(self.node_width, name="message")(vectors)
        nodes = Dense(self.node_width, name="hops")(jnp.concatenate(list(by_hop), axis=-1))
        nodes += Dense(self.node_width, name="own")(vectors)
        positive = Dense(self.width, name="positive")(nodes[: len(neighbour_mean)])
        return positive, Dense(self.width, name="negative")(neighbour_mean @ nodes)


def bipolar_score(
    video_features: Float[Array, "B D"],
    positive: Float[Array, "C D"],
    negative: Float[Array, "C D"],
) -> Float[Array, "B C"]:
    """Eq. 8 with the negative cosine as distance: ξ in [−2, 2]."""
    return normalize(video_features) @ (normalize(positive) - normalize(negative)).T


def log_share_of_members(
    scores: Float[Array, "B C"], labels: Float[Array, "B C"], example_mask: Bool[Array, " B"]
) -> tuple[Float[Array, " C"], Bool[Array, " C"]]:
    """For each class, the log of its own videos' share of a softmax over the batch.

    Returns:
        That, or 0 for a class that no video has; and which classes some video has.
    """
    members = (labels > 0) & example_mask[:, None]
    present = members.any(axis=0)
    counted = jnp.where(present, members, example_mask[:, None])
    own = jax.nn.logsumexp(jnp.where(counted, scores, -jnp.inf), axis=0)
    return own - jax.nn.logsumexp(
        jnp.where(example_mask[:, None], scores, -jnp.inf), axis=0
    ), present


def prototype_loss(
    scores: Float[Array, "B C"], labels: Float[Array, "B C"], example_mask: Bool[Array, " B"]
) -> Float[Array, ""]:
    """Eq. 9, over the global batch. It divides by C, however few classes are present."""
    return -log_share_of_members(scores, labels, example_mask)[0].mean()
