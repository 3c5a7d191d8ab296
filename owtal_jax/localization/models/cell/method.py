"""CELL as the paper describes it, with the switches of its Table 5."""

import dataclasses
from collections.abc import Mapping, Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.language.resources import locate
from owtal_jax.core.layers.batch import Batch, Term, Terms, Variables
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.decoding import decision
from owtal_jax.localization.models.base import (
    Analysis,
    Arrays,
    Backbone,
    Classifier,
    HeadState,
    LanguageOptions,
    Method,
    Snippets,
)
from owtal_jax.localization.models.cell import cee, kbpl, mep
from owtal_jax.localization.models.cell.evidence import collect_evidence, evidence_loss, uncertainty
from owtal_jax.localization.models.cell.graph import build_graph

_GRAPH = ("vectors", "hop_weights", "neighbour_mean")


@dataclasses.dataclass(frozen=True)
class CellOptions:
    mep: bool = True
    kbpl: bool = True
    adaptor: bool = True
    top_divisor: int = setting(7, at_least=1)
    radii: tuple[int, ...] = setting((1, 2, 4, 8), at_least=1)
    temperature: float = setting(0.1, above=0)
    neighbours: int = setting(10, at_least=1)
    min_strength: float = setting(0.5, at_least=0)
    node_width: int = setting(512, at_least=1)
    refresh_every: int = setting(375, at_least=1)

    def __post_init__(self) -> None:
        if not self.radii:
            raise InputError("cell.radii is empty. To do without MEP, set cell.mep=false.")


class CellHead(nn.Module):
    options: CellOptions

    @nn.compact
    def __call__(
        self, snippets: Snippets, batch: Batch, classify: Classifier, noise: Noise
    ) -> dict[str, Array]:
        options = self.options
        chosen = mep.choose_snippets(snippets.attention, batch.valid, noise, options.top_divisor)
        if options.mep:
            perceive = mep.Perception(options.radii, options.temperature, name="mep")
            video = perceive(snippets.features, batch.valid, chosen)
        else:
            video = chosen.mean(chosen.take(snippets.features))
        initial = collect_evidence(video, classify, noise)
        outputs = {"e_init": initial, "u_init": uncertainty(initial)}
        if not options.kbpl:
            return outputs | {"novelty": outputs["u_init"]}

        graph: list[Array] = [self.get_variable("state", name) for name in _GRAPH]
        prototypes = kbpl.Prototypes(options.node_width, video.shape[-1], name="kbpl")(*graph)
        scores = kbpl.bipolar_score(video, *prototypes)
        strength = jnp.ones_like(outputs["u_init"])
        if options.adaptor:
            sigma = self.param("sigma", nn.initializers.constant(cee.INITIAL_SIGMA), ())
            strength = cee.adaptor(outputs["u_init"], self.get_variable("state", "mu"), sigma)
        cascade = cee.cascade_evidence(initial, scores, strength)
        return outputs | {"xi": scores, "e_casc": cascade, "novelty": uncertainty(cascade)}


class Cell(Method):
    section = "cell"
    Options = CellOptions
    options: CellOptions

    def __init__(self, options: CellOptions, backbone: Backbone) -> None:
        super().__init__(options, backbone)
        if options.kbpl and options.adaptor:
            self.refresh_every = options.refresh_every

    def head(self) -> nn.Module:
        return CellHead(self.options)

    def initial_state(self, language: LanguageOptions, unknown: Sequence[str]) -> HeadState:
        if not self.options.kbpl:
            return HeadState({}, ())
        graph = build_graph(
            self.backbone.shape.classes,
            locate("glove", language.vectors, language.required),
            locate("conceptnet", language.conceptnet, language.required),
            self.options.neighbours,
            self.options.min_strength,
        )
        notes = graph.notes
        if named := graph.mentions(unknown):
            # Leaving them out would use knowledge of the test set.
            notes += (f"The class graph happens to name held-out classes: {some(named)}.",)
        arrays = {name: getattr(graph, name) for name in _GRAPH}
        return HeadState(arrays | {"mu": np.float32(cee.INITIAL_MU)}, notes)

    def loss(self, head: Mapping[str, Array], batch: Batch) -> Terms:
        """Eq. 12, less the backbone's L_cls."""
        labels = batch.targets["labels"]
        terms = {"init": Term(batch.mean(evidence_loss(head["e_init"], labels)))}
        if self.options.kbpl:
            everywhere = map(batch.gather, (head["xi"], labels, batch.example_mask))
            terms["kbpl"] = Term(kbpl.prototype_loss(*everywhere))
            terms["casc"] = Term(batch.mean(evidence_loss(head["e_casc"], labels)))
        return terms

    def refresh(self, state: Variables, analyses: Sequence[Analysis]) -> Variables:
        initial = np.array([analysis.head["u_init"] for analysis in analyses])
        return state | {"mu": np.float32(decision.quantile95(initial))}

    def novelty(self, analysis: Analysis, calibration: Arrays) -> float:
        return float(analysis.head["novelty"])
