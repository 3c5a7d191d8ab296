"""Knowledge-guided bipolar prototype learning (Eq. 7-9)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from owtal_jax.core.layers.masked import Dense, normalize
from owtal_jax.localization.models.cell.graph import ClassGraph


def bipolar_score(
    video_features: Float[Array, "B D"],
    positive: Float[Array, "C D"],
    negative: Float[Array, "C D"],
) -> Float[Array, "B C"]:
    """Eq. 8 with the negative cosine as distance: ξ in [−2, 2]."""
    return normalize(video_features) @ (normalize(positive) - normalize(negative)).T


class KBPL(nn.Module):
    """Knowledge-guided bipolar prototype learning (Eq. 7, 8): how well a video fits each class.

    Each class has a positive prototype from its own node of a graph, and a negative one from its
    neighbours. The score ξ in [−2, 2] is the video's cosine with the first, less the second.

    Attributes:
        node_width: The width of the nodes after Eq. 7.

    Example:
        >>> graph, video = ClassGraph.from_adjacency(np.eye(3), 1 - np.eye(3)), jnp.ones((2, 16))
        >>> variables = KBPL().init(jax.random.key(0), video, graph)
        >>> KBPL().apply(variables, video, graph).shape
        (2, 3)
    """

    node_width: int = 512

    @nn.compact
    def __call__(
        self, video_features: Float[Array, "B D"], graph: ClassGraph
    ) -> Float[Array, "B C"]:
        vectors, hop_weights, neighbour_mean = map(jnp.asarray, graph)
        width = video_features.shape[-1]
        by_hop = hop_weights @ Dense(self.node_width, name="message")(vectors)
        nodes = Dense(self.node_width, name="hops")(jnp.concatenate(list(by_hop), axis=-1))
        nodes += Dense(self.node_width, name="own")(vectors)
        positive = Dense(width, name="positive")(nodes[: len(neighbour_mean)])
        negative = Dense(width, name="negative")(neighbour_mean @ nodes)
        return bipolar_score(video_features, positive, negative)


def log_share_of_members(
    scores: Float[Array, "B C"], labels: Float[Array, "B C"], example_mask: Bool[Array, " B"]
) -> tuple[Float[Array, " C"], Bool[Array, " C"]]:
    """For each class, the log of its own videos' share of a softmax over the batch.

    Returns:
        That, or 0 for a class that no video has; and which classes some video has.
    """
    members = (labels > 0) & example_mask[:, None]
    present = members.any(axis=0)

    def log_total(mask: Array) -> Array:
        return jax.nn.logsumexp(jnp.where(mask, scores, -jnp.inf), axis=0)

    everyone = example_mask[:, None]
    return log_total(jnp.where(present, members, everyone)) - log_total(everyone), present


def prototype_loss(
    scores: Float[Array, "B C"],
    labels: Float[Array, "B C"],
    example_mask: Bool[Array, " B"] | None = None,
) -> Float[Array, ""]:
    """Eq. 9: for each class, its own videos should have the best scores of the batch.

    Args:
        scores: ξ from `KBPL`, (B, C).
        labels: Multi-hot, (B, C).

    Returns:
        A scalar, since videos are compared. It divides by C, however few classes are present.

    Example:
        >>> round(float(prototype_loss(jnp.zeros((2, 2)), jnp.eye(2))), 3)  # log 2
        0.693
    """
    example_mask = jnp.ones(len(labels), bool) if example_mask is None else example_mask
    return -log_share_of_members(scores, labels, example_mask)[0].mean()
