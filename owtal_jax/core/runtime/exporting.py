"""Networks as StableHLO or as a TensorFlow SavedModel, to run without this package."""

import argparse
import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import jax.export
import jax.numpy as jnp
from etils import epath
from jaxtyping import Array

from owtal_jax.core import cli
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.storage import files, folders

FORMAT_VERSION = 1
PLATFORMS = ("cpu", "cuda", "tpu")


@dataclasses.dataclass(frozen=True)
class Graph:
    """A network's function of (variables, batch).

    Attributes:
        other_inputs: The shape after the batch axis, and the type, of each besides the features.
    """

    apply: Callable[[Any, Batch], Mapping[str, Array]]
    variables: Any
    other_inputs: Mapping[str, tuple[Sequence[int], str]]

    def specs(self, width: int) -> dict[str, jax.ShapeDtypeStruct]:
        """Every input, with a symbolic batch size and number of rows."""
        batch, rows = jax.export.symbolic_shape("batch, rows")
        shapes = {"features": ((rows, width), "float32"), "valid": ((rows,), "bool")}
        return {
            name: jax.ShapeDtypeStruct((batch, *shape), dtype)
            for name, (shape, dtype) in {**shapes, **self.other_inputs}.items()
        }

    def __call__(self, variables: Any, inputs: Mapping[str, Array]) -> dict[str, Array]:
        valid, others = inputs["valid"], {name: inputs[name] for name in self.other_inputs}
        batch = Batch(inputs["features"], valid, jnp.ones_like(valid[:, 0]), others)
        return dict(self.apply(variables, batch))


def parse_flags(task: str, description: str | None) -> argparse.Namespace:
    parser = cli.parser(f"{task}.export", description)
    cli.add_model_flags(parser)
    parser.add_argument(
        "--output", required=True, metavar="DIR", help="a new folder, or an earlier export"
    )
    parser.add_argument("--format", choices=("stablehlo", "savedmodel"), default="stablehlo")
    return parser.parse_args()


def write_export(
    output: files.PathLike,
    format: str,
    graphs: Sequence[Graph],
    features: FeatureSpec,
    description: Mapping[str, Any],
    extra_files: Mapping[str, bytes],
) -> None:
    """Writes one graph for each network, and export.json, in place of any earlier export."""
    # Tracebacks would put the paths of this computer into a file that is made to be shared.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    scaling = {name: array.tolist() for name, array in features.arrays().items()}
    header = {"format_version": FORMAT_VERSION, "format": format, **description}
    header["features"] = features.description() | scaling
    with folders.writing(output, lambda folder: _earlier_export(folder, extra_files)) as folder:
        listed = [
            _write_graph(folder / f"network{index}", format, graph, features.width)
            for index, graph in enumerate(graphs)
        ]
        for name, data in extra_files.items():
            files.write_bytes(folder / name, data)
        files.write_json(folder / "export.json", header | {"graphs": listed})


def _write_graph(path: epath.Path, format: str, graph: Graph, width: int) -> dict[str, Any]:
    """Returns its entry in export.json."""
    specs = graph.specs(width)
    if format == "stablehlo":
        _write_stablehlo(path := path.with_suffix(".stablehlo"), graph, specs)
    else:
        _write_saved_model(path, graph, specs)
    outputs = jax.eval_shape(graph, graph.variables, specs)
    return {"file": path.name, "inputs": _described(specs), "outputs": _described(outputs)}


def _spelt(shape: Sequence[Any]) -> str:
    return ", ".join(map(str, shape))


def _described(specs: Mapping[str, Any]) -> dict[str, str]:
    return {name: f"{spec.dtype}[{_spelt(spec.shape)}]" for name, spec in specs.items()}


def _write_stablehlo(path: epath.Path, graph: Graph, specs: Mapping[str, Any]) -> None:
    function = jax.jit(lambda **inputs: graph(graph.variables, inputs))
    files.write_bytes(
        path, bytes(jax.export.export(function, platforms=PLATFORMS)(**specs).serialize())
    )


def _write_saved_model(path: epath.Path, graph: Graph, specs: Mapping[str, Any]) -> None:
    from owtal_jax.core.features.quiet_tensorflow import import_tensorflow

    tf = import_tensorflow()
    from jax.experimental import jax2tf

    leaves, tree = jax.tree.flatten(graph.variables)
    converted = jax2tf.convert(
        lambda leaves, inputs: graph(jax.tree.unflatten(tree, leaves), inputs),
        polymorphic_shapes=[None, {name: _spelt(spec.shape) for name, spec in specs.items()}],
        with_gradient=False,
        native_serialization_platforms=PLATFORMS,
    )
    module = tf.Module()
    module.weights = [tf.Variable(leaf, trainable=False) for leaf in leaves]
    signature = {
        name: tf.TensorSpec([n if isinstance(n, int) else None for n in s.shape], s.dtype, name)
        for name, s in specs.items()
    }
    serve = tf.function(lambda **inputs: converted(list(module.weights), inputs), autograph=False)
    tf.saved_model.save(module, os.fspath(path), serve.get_concrete_function(**signature))


def _earlier_export(folder: epath.Path, extra_files: Collection[str]) -> list[str]:
    """The names of the files that an export put in this folder."""
    with contextlib.suppress(InputError, TypeError):
        if {"format_version", "graphs"} <= set(files.read_json(folder / "export.json")):
            held = (entry.name for entry in folder.iterdir())
            graphs = [name for name in held if re.fullmatch(r"network\d+(\.stablehlo)?", name)]
            return [*graphs, "export.json", "bank.npz", *extra_files]
    return []
