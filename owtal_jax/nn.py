"""The Flax modules and losses of CELL and its backbones, on plain arrays. See docs/extending.md.

Shapes use B videos, T snippets, F input channels, D hidden channels and C known classes.
These optional arguments mean the same wherever they appear:

    valid: (B, T), false on the padding after a video's end.
    train: Turns on dropout, from the "dropout" random stream, and batch statistics.
    example_mask: (B,), false on fillers that only round up the batch.
    axis_name: The `pmap` or `shard_map` axis over which the batch is split.
    noise: How this package's own trainer gives `train` and a random key for each example.
"""

from owtal_jax.core.layers.batch import total_loss
from owtal_jax.localization.models.asmloc.network import ASMLoc, asmloc_loss
from owtal_jax.localization.models.base import Snippets
from owtal_jax.localization.models.cell.cee import CEE, evidence_loss, uncertainty
from owtal_jax.localization.models.cell.graph import ClassGraph
from owtal_jax.localization.models.cell.head import CELLHead, CELLOutput, cell_loss
from owtal_jax.localization.models.cell.kbpl import KBPL, prototype_loss
from owtal_jax.localization.models.cell.mep import MEP
from owtal_jax.localization.models.co2net import CO2Net, co2net_loss

__all__ = [
    "CEE",
    "KBPL",
    "MEP",
    "ASMLoc",
    "CELLHead",
    "CELLOutput",
    "CO2Net",
    "ClassGraph",
    "Snippets",
    "asmloc_loss",
    "cell_loss",
    "co2net_loss",
    "evidence_loss",
    "prototype_loss",
    "total_loss",
    "uncertainty",
]
