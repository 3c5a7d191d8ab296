"""CELL's head, which joins MEP, KBPL and CEE on any backbone, and its loss (Eq. 12)."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Term, Terms, all_gather
from owtal_jax.core.layers.masked import Dense, with_mask
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.cell import cee, kbpl, mep
from owtal_jax.localization.models.cell.graph import ClassGraph
from owtal_jax.localization.models.pooling import top_snippets


class CELLOutput(NamedTuple):
    """What `CELLHead` returns for B videos and C classes.

    Attributes:
        initial_evidence: Eq. 5, (B, C).
        initial_uncertainty: Its uncertainty, (B,), from which μ is set.
        scores: KBPL's ξ, (B, C); None without a graph.
        cascade_evidence: Eq. 11, (B, C); None without a graph.
        novelty: The final uncertainty in (0, 1], (B,): larger for an unknown action.
    """

    initial_evidence: Float[Array, "B C"]
    initial_uncertainty: Float[Array, " B"]
    scores: Float[Array, "B C"] | None
    cascade_evidence: Float[Array, "B C"] | None
    novelty: Float[Array, " B"]


class CELLHead(nn.Module):
    """From a backbone's snippets to each class's evidence and the video's novelty (Eq. 1-11).

    Attributes:
        num_classes: C, the number of known classes.
        radii, temperature, top_divisor: As in `MEP`.
        node_width: As in `KBPL`.
        use_mep: If false, the most attended snippets are plainly averaged (Table 5).
        use_adaptor: As in `CEE`.

    Example:
        >>> graph = ClassGraph.from_adjacency(np.eye(3), 1 - np.eye(3))
        >>> head, inputs = CELLHead(3), (jnp.ones((2, 9, 16)), jnp.ones((2, 9)), graph)
        >>> head.apply(head.init(jax.random.key(0), *inputs), *inputs).novelty.shape
        (2,)
    """

    num_classes: int
    radii: tuple[int, ...] = (1, 2, 4, 8)
    temperature: float = 0.1
    top_divisor: int = 7
    node_width: int = 512
    use_mep: bool = True
    use_adaptor: bool = True

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "B T D"],
        attention: Float[Array, "B T"],
        graph: ClassGraph | None,
        valid: Bool[Array, "B T"] | None = None,
        *,
        mu: Float[ArrayLike, ""] = cee.INITIAL_MU,
        classifier: Callable[[Float[Array, "B D"]], Float[Array, "B C"]] | None = None,
        train: bool = False,
        noise: Noise | None = None,
    ) -> CELLOutput:
        """`attention` is as in `MEP`, and `mu` as in `CEE`. No `graph` leaves out KBPL and CEE.

        `classifier` is f of Eq. 5, for which the authors use the backbone's own. By default it is
        a dense layer of the head.
        """
        if graph is not None and (count := len(graph.neighbour_mean)) != self.num_classes:
            raise InputError(f"The graph has {count} classes, but the head has {self.num_classes}.")
        features, valid = with_mask(features, valid)
        noise = noise or Noise.of(self, features.shape[0], train)
        if self.use_mep:
            perceive = mep.MEP(self.radii, self.temperature, self.top_divisor, name="mep")
            video = perceive(features, attention, valid, noise=noise)
        else:
            top = top_snippets(attention, valid, noise, self.top_divisor)
            video = top.mean(top.take(features))
        initial = cee.to_evidence((classifier or Dense(self.num_classes, name="classifier"))(video))
        uncertainty = cee.uncertainty(initial)
        if graph is None:
            return CELLOutput(initial, uncertainty, None, None, uncertainty)

        scores = kbpl.KBPL(self.node_width, name="kbpl")(video, graph)
        enhance = cee.CEE(self.use_adaptor)
        nn.share_scope(self, enhance)  # Saved models hold σ as the head's own parameter.
        cascade = enhance(initial, scores, mu)
        return CELLOutput(initial, uncertainty, scores, cascade, cee.uncertainty(cascade))


def cell_loss(
    outputs: CELLOutput,
    labels: Float[Array, "B C"],
    *,
    example_mask: Bool[Array, " B"] | None = None,
    axis_name: str | None = None,
) -> Terms:
    """Eq. 12 for `CELLHead`'s outputs and multi-hot labels, less the backbone's own loss L_cls.

    Returns:
        Terms for `total_loss`: "init" and, with a graph, "casc", of shape (B,), and the scalar
        "kbpl".

    Example:
        >>> evidence, novelty = jnp.ones((2, 3)), jnp.ones(2)
        >>> list(cell_loss(CELLOutput(evidence, novelty, None, None, novelty), jnp.eye(2, 3)))
        ['init']
    """
    terms = {"init": Term(cee.evidence_loss(outputs.initial_evidence, labels))}
    if outputs.scores is not None and outputs.cascade_evidence is not None:
        example_mask = jnp.ones(len(labels), bool) if example_mask is None else example_mask
        gathered = (all_gather(x, axis_name) for x in (outputs.scores, labels, example_mask))
        terms["kbpl"] = Term(kbpl.prototype_loss(*gathered))
        terms["casc"] = Term(cee.evidence_loss(outputs.cascade_evidence, labels))
    return terms
