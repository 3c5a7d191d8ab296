"""CELL as a method: its head on a backbone's batches, with the switches of Table 5."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import numpy as np
from jaxtyping import Array

from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.language.resources import locate
from owtal_jax.core.layers.batch import Batch, Term, Terms, Variables
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.decoding import decision
from owtal_jax.localization.models import base
from owtal_jax.localization.models.base import Analysis, Arrays, Classifier, Method, Snippets
from owtal_jax.localization.models.cell.cee import INITIAL_MU, evidence_loss
from owtal_jax.localization.models.cell.graph import ClassGraph, build_graph
from owtal_jax.localization.models.cell.head import CELLHead, CELLOutput, cell_loss

_SYMBOLS = ("e_init", "u_init", "xi", "e_casc", "novelty")  # CELLOutput's fields, in an analysis.


@dataclasses.dataclass(frozen=True)
class CellOptions:
    """CELL's settings. The three switches are the ablations of the paper's Table 5.

    Attributes:
        mep: Uses MEP (Table 5).
        kbpl: Uses KBPL.
        adaptor: Uses the adaptor.
        top_divisor: r of Eq. 4.
        radii: M of Eq. 1-2.
        temperature: κ of Eq. 1-2.
        neighbours: Concepts for each class in the graph.
        min_strength: The weight that an edge must exceed.
        node_width: Of Eq. 7's layers.
        refresh_every: Steps between updates of μ.
    """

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


def video_classifier(classify: Classifier, noise: Noise) -> Callable[[Array], Array]:
    """f of Eq. 5, as in the authors' code: the backbone's classifier, without background."""
    return lambda video: classify(video[:, None], noise.fork("evidence"))[:, 0, :-1]


class _OnBatches(CELLHead):
    """Reads the graph and μ from the collection "state", where they are saved with the model."""

    use_kbpl: bool = True

    def __call__(  # type: ignore[override]
        self, snippets: Snippets, batch: Batch, classify: Classifier, noise: Noise
    ) -> dict[str, Array]:
        arrays: list[Any] = [self.get_variable("state", name) for name in ClassGraph._fields]
        outputs = super().__call__(
            snippets.features,
            snippets.attention,
            ClassGraph(*arrays) if self.use_kbpl else None,
            batch.valid,
            mu=self.get_variable("state", "mu", INITIAL_MU),
            classifier=video_classifier(classify, noise),
            noise=noise,
        )
        return {name: x for name, x in zip(_SYMBOLS, outputs, strict=True) if x is not None}


class Cell(Method):
    section = "cell"
    Options = CellOptions
    options: CellOptions

    def __init__(self, options: CellOptions, backbone: base.Backbone) -> None:
        super().__init__(options, backbone)
        if options.kbpl and options.adaptor:
            self.refresh_every = options.refresh_every

    def head(self) -> nn.Module:
        options = self.options
        return _OnBatches(
            num_classes=len(self.backbone.shape.classes),
            radii=options.radii,
            temperature=options.temperature,
            top_divisor=options.top_divisor,
            node_width=options.node_width,
            use_mep=options.mep,
            use_adaptor=options.adaptor,
            use_kbpl=options.kbpl,
        )

    def initial_state(
        self, language: base.LanguageOptions, unknown: Sequence[str]
    ) -> base.HeadState:
        if not self.options.kbpl:
            return base.HeadState({}, ())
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
        return base.HeadState(graph.arrays._asdict() | {"mu": np.float32(INITIAL_MU)}, notes)

    def loss(self, head: Mapping[str, Array], batch: Batch) -> Terms:
        arrays: list[Any] = [head.get(name) for name in _SYMBOLS]
        outputs, labels = CELLOutput(*arrays), batch.targets["labels"]
        terms = cell_loss(outputs, labels, example_mask=batch.example_mask, axis_name=batch.axis)
        return batch.mean_terms(terms)

    def refresh(self, state: Variables, analyses: Sequence[Analysis]) -> Variables:
        initial = np.array([analysis.head["u_init"] for analysis in analyses])
        return state | {"mu": np.float32(decision.quantile95(initial))}

    def novelty(self, analysis: Analysis, calibration: Arrays) -> float:
        return float(analysis.head["novelty"])


class Edl(Method):
    """Evidential deep learning (Sensoy et al., NeurIPS 2018), or CELL with every part off."""

    def head(self) -> nn.Module:
        return Cell(CellOptions(mep=False, kbpl=False), self.backbone).head()

    def loss(self, head: Mapping[str, Array], batch: Batch) -> Terms:
        return {"init": Term(batch.mean(evidence_loss(head["e_init"], batch.targets["labels"])))}

    def novelty(self, analysis: Analysis, calibration: Arrays) -> float:
        return float(analysis.head["novelty"])
