"""A saved model as graphs for `core.runtime.exporting`."""

import io
from typing import Any

import numpy as np

from grounding_jax.grounding import TASK
from grounding_jax.grounding.model import Model, Network
from grounding_jax.grounding.models.sentences import Language
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.runtime import exporting
from owtal_jax.core.storage import files


def graph(model: Model) -> exporting.Graph:
    network = Network(model.method)

    def apply(variables: Any, batch: Batch) -> Any:
        batch = batch.replace(inputs={**batch.inputs, "word_mask": batch.inputs["spoken"]})
        encoded = network.outputs("encode", variables, batch)
        return network.outputs("answer", variables, batch.replace(features=encoded))

    inputs = {
        name: (array.shape, array.dtype.name) for name, array in model.language.inputs([]).items()
    }
    inputs["spoken"] = inputs.pop("word_mask")  # Its name in the released export format.
    return exporting.Graph(apply, model.variables, inputs)


def word_table(language: Language) -> bytes:
    """Every word that the model has met, with its vector, as an .npz file."""
    words, buffer = [*language.vocabulary.words, *sorted(language.vectorless)], io.BytesIO()
    np.savez(buffer, words=np.array(words, str), vectors=language.vocabulary.embed(words))
    return buffer.getvalue()


def export(model: Model, folder: files.PathLike, format: str) -> None:
    description = {"task": TASK, **model.description()}
    words = {"words.npz": word_table(model.language)}
    exporting.write_export(folder, format, [graph(model)], model.features, description, words)
