"""The backbones and methods, by the names that configs and saved models use."""

import dataclasses
from typing import Any

from owtal_jax.core.config.registry import Registry

BACKBONES = Registry(
    "backbone",
    {
        "co2net": "owtal_jax.localization.models.co2net:CO2NetBackbone",
        "asmloc": "owtal_jax.localization.models.asmloc.backbone:ASMLocBackbone",
        "snippet": "owtal_jax.localization.models.cell_segment.backbone:SnippetBackbone",
        "context": "owtal_jax.localization.models.exemplar.backbone:ContextBackbone",
    },
)

METHODS = Registry(
    "method",
    {
        "cell": "owtal_jax.localization.models.cell.method:Cell",
        "cell_released": "owtal_jax.localization.models.cell.released:ReleasedCell",
        "trivial": "owtal_jax.localization.models.baselines.plain:Trivial",
        "softmax": "owtal_jax.localization.models.baselines.plain:SoftMax",
        "openmax": "owtal_jax.localization.models.baselines.openmax:OpenMax",
        "arpl": "owtal_jax.localization.models.baselines.arpl:Arpl",
        "edl": "owtal_jax.localization.models.cell.method:Edl",
        "cell_segment": "owtal_jax.localization.models.cell_segment.method:CellSegment",
        "exemplar": "owtal_jax.localization.models.exemplar.method:Exemplar",
    },
)


def backbones_under(method: Any) -> Registry:
    """BACKBONES, where a plain Flax module stands for the one that trains it for this method."""
    import flax.linen as nn  # `fetch` reaches the class graph through here, without JAX.

    def adapt(kind: Any) -> Any:
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            return kind
        return type(kind.__name__, (BACKBONES.configured(method.module_host),), {"module": kind})

    return dataclasses.replace(BACKBONES, adapt=adapt)
