"""Checks that each baseline has our losses and gradients, given our weights, at a small size."""

from typing import Any

import jax
import numpy as np
import torch
from flax.traverse_util import flatten_dict

from benchmarks import workloads
from benchmarks.speed import data, torch_cell, torch_denet
from grounding_jax.grounding.model import Network as GroundingNetwork
from grounding_jax.grounding.models.denet.method import DeNetMethod, DeNetOptions
from owtal_jax.core.layers.batch import Batch, Variables
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.training.step import Loss
from owtal_jax.localization.model import Network, build_method
from owtal_jax.localization.models.base import Shape
from owtal_jax.localization.models.cell.method import CellOptions
from owtal_jax.localization.models.co2net import CO2NetOptions

TOLERANCE = 1e-4
RENAMED = {"kernel": "weight", "scale": "weight", "offset": "bias"}
LSTM_NAMES = {"input.kernel": "weight_ih", "input.bias": "bias_ih", "recurrent": "weight_hh"}

rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.normal(0, 0.2, shape).astype("f4")


def in_torch_layout(params: Variables, model: torch.nn.Module) -> dict[str, torch.Tensor]:
    shapes, converted = dict(model.named_parameters()), {}
    for name, array in flatten_dict(params, sep=".").items():
        *path, leaf = name.removeprefix("head.").split(".")
        key = ".".join([*path, RENAMED.get(leaf, leaf)])
        if name.startswith("sentence."):
            _, layer, part = name.split(".", 2)
            key = f"sentence.{LSTM_NAMES[part]}_l{int(layer[-1]) - 1}"
            key += "_reverse" * layer.startswith("backward")
        array = np.array(array).T if leaf in ("kernel", "recurrent") else np.array(array)
        converted[key] = torch.tensor(array).reshape(shapes[key].shape)
    return converted


def load(model: torch.nn.Module, params: Variables) -> None:
    """PyTorch's LSTM has a second bias, which is zeroed."""
    weights = in_torch_layout(params, model)
    for name, parameter in model.named_parameters():
        parameter.data.copy_(0 if "bias_hh" in name else weights[name])


def ours(loss: Loss, params: Variables, *arguments: Any) -> tuple[jax.Array, Variables]:
    def total(params: Variables) -> jax.Array:
        return sum(term.weight * term.value for term in loss(params, *arguments)[0].values())

    return jax.jit(jax.value_and_grad(total))(params)


def difference(want: tuple[jax.Array, Variables], model: Any, loss: torch.Tensor) -> float:
    """The larger of the loss's relative error and the whole gradient's."""
    loss.backward()
    wanted = in_torch_layout(want[1], model)
    error = torch.cat([(model.get_parameter(n).grad - g).flatten() for n, g in wanted.items()])
    size = torch.cat([gradient.flatten() for gradient in wanted.values()]).norm()
    return max(abs(loss.item() / float(want[0]) - 1), (error.norm() / size).item())


def cell() -> float:
    backbone = ("co2net", CO2NetOptions(attention_width=8, fused_width=32))
    shape = Shape(tuple("abcdefghijklmno"), (16, 16), 40)
    network = Network(build_method(backbone, ("cell", CellOptions(node_width=8)), shape), 0)
    labels = np.eye(data.CLASSES, dtype="f4")[[0, 0, 1, 1, 2, 2, 3, 0, 4, 5]]
    features = 5 * normal(10, 40, 32)
    batch = Batch(features, np.ones((10, 40), bool), np.ones(10, bool), targets={"labels": labels})
    state = workloads.class_graph()
    shapes, _ = jax.eval_shape(network.init, jax.random.key(0), batch, state)
    params = jax.tree.map(lambda x: normal(*x.shape), shapes)
    model = torch_cell.Cell(data.CLASSES, 32, 8).eval()
    load(model, params)
    graph = [torch.tensor(state[name]) for name in ("vectors", "hop_weights", "neighbour_mean")]
    want = ours(network.loss, params, {"head": state}, batch, Noise())
    return difference(want, model, model(torch.tensor(features), torch.tensor(labels), graph))


def denet() -> float:
    method, noise = (
        DeNetMethod(DeNetOptions(width=16, dropout=0)),
        Noise.at([1, 2], 0, np.arange(3)),
    )
    sentences = jax.tree.map(lambda *parts: np.stack(parts), *map(data.sentence, range(3)))
    moments = np.array([[0.2, 0.7], [0.4, 0.41], [0, 1]], "f4")
    features, valid = normal(3, 24, 12), np.arange(24) < np.array([[24], [9], [17]])
    batch = Batch(features, valid, np.ones(3, bool), sentences, {"moment": moments})
    shapes = jax.eval_shape(lambda: GroundingNetwork(method).init(jax.random.key(0), batch))
    params, extras = jax.tree.map(lambda x: normal(*x.shape), shapes)
    model = torch_denet.DeNet(12, 16)
    model.video.drop.p = 0
    load(model, params)
    arrays = sentences | {"features": features, "valid": valid}
    arrays["word_counts"] = sentences["word_mask"].sum(axis=1)
    inputs = torch_denet.Inputs(**jax.tree.map(torch.tensor, arrays))
    draws = np.array(noise.fork("query").normal(5, 2, 16))[:, :, 1].swapaxes(0, 1)
    want = ours(GroundingNetwork(method).loss, params, extras, batch, noise)
    return difference(want, model, model.loss(inputs, torch.tensor(draws), torch.tensor(moments)))


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_disable_most_optimizations", True)
    for name, check in (("CELL", cell), ("DeNet", denet)):
        print(
            f"{name}: the baseline's loss and gradient are within {(error := check()):.0e} of ours"
        )
        if not error < TOLERANCE:
            raise SystemExit(f"The {name} baseline computes another function than ours.")


if __name__ == "__main__":
    main()
