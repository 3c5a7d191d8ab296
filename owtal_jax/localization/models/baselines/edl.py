"""Evidential deep learning (Sensoy et al., NeurIPS 2018), which is CELL with every part off."""

from collections.abc import Mapping

import flax.linen as nn
from jaxtyping import Array

from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.localization.models.base import Analysis, Arrays, Method
from owtal_jax.localization.models.cell.cee import evidence_loss
from owtal_jax.localization.models.cell.method import Cell, CellOptions


class Edl(Method):
    def head(self) -> nn.Module:
        return Cell(CellOptions(mep=False, kbpl=False), self.backbone).head()

    def loss(self, head: Mapping[str, Array], batch: Batch) -> Terms:
        return {"init": Term(batch.mean(evidence_loss(head["e_init"], batch.targets["labels"])))}

    def novelty(self, analysis: Analysis, calibration: Arrays) -> float:
        return float(analysis.head["novelty"])
