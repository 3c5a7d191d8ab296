"""A saved model as graphs for `core.runtime.exporting`."""

from typing import Any

import jax
import numpy as np

from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.runtime import exporting
from owtal_jax.core.storage import files
from owtal_jax.localization import TASK
from owtal_jax.localization.model import Model, Network


def graph(model: Model, stage: int) -> exporting.Graph:
    network = Network(model.method, stage)

    def apply(variables: Any, batch: Batch) -> dict[str, Any]:
        outputs = network.outputs(variables, batch)
        return outputs.pop("head") | outputs

    example = network.backbone.view(0, 1, np.zeros((0, 4)) if stage else None, calibrating=False)
    inputs = {name: (array.shape, array.dtype.name) for name, array in example.inputs.items()}
    return exporting.Graph(apply, model.stages[stage], inputs)


def export(model: Model, folder: files.PathLike, format: str) -> None:
    graphs = [graph(model, stage) for stage in range(len(model.stages))]
    calibration = jax.tree.map(lambda array: np.asarray(array).tolist(), model.calibration)
    description = {"task": TASK, **model.description(), "calibration": calibration}
    exporting.write_export(folder, format, graphs, model.features, description, {})
