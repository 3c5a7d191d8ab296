"""The paper recipes' real networks and batches at full size, on made-up metadata."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from grounding_jax.grounding import config as grounding_config
from grounding_jax.grounding import model as grounding_model
from grounding_jax.grounding.model import Answerer, Network
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.inference import Inference
from owtal_jax.core.runtime.plan import Example, Plan, bucket
from owtal_jax.core.training.step import Stage, State
from owtal_jax.localization.config import Settings
from owtal_jax.localization.model import Analyser, build_method
from owtal_jax.localization.models.base import Shape, TrainingSet
from owtal_jax.localization.task import make_stage

LONGEST_THUMOS_VIDEO = 2614
GRAPH_NODES = 165  # 15 classes, each with 10 neighbours.


@dataclasses.dataclass(frozen=True)
class Workload:
    """`inference` gives the step for some devices, one device's plan, and its rows' width."""

    method: Any
    stage: Stage
    width: int
    corpus_rows: int
    precision: str
    inference: Callable[[Devices], tuple[Inference, Plan, int]]

    def initial_state(self) -> State:
        return self.stage.initial_state(self.width, seed=0)


def class_graph() -> dict[str, np.ndarray]:
    """The state of CELL's head, with a random graph."""
    rng = np.random.default_rng(0)
    return {
        "vectors": rng.normal(size=(GRAPH_NODES, 300)).astype("f4"),
        "hop_weights": rng.dirichlet(np.ones(GRAPH_NODES), (3, GRAPH_NODES)).astype("f4"),
        "neighbour_mean": rng.dirichlet(np.ones(GRAPH_NODES), 15).astype("f4"),
        "mu": np.float32(0.2),
    }


def localization(
    recipe: str,
    stage: int = 0,
    lengths: Sequence[int] = (330,) * 150,
    width: int = 2048,
    **overrides: str,
) -> Workload:
    settings = Settings.of(Recipe.parse(recipe, overrides).config("owtal_jax"))
    method = build_method(
        settings.backbone, settings.method, Shape(tuple("abcdefghijklmno"), (width // 2,) * 2, 235)
    )
    proposals = np.array([[0, 10, 14, 1.0]]) if stage else None
    labels = np.eye(15, dtype="f4")[np.arange(len(lengths)) % 15]
    examples = TrainingSet(np.array(lengths), labels, [proposals] * len(lengths))
    task = make_stage(method, class_graph(), examples, settings, stage, range(5000))

    def inference(devices: Devices) -> tuple[Inference, Plan, int]:
        slot = method.backbone.view(0, LONGEST_THUMOS_VIDEO, proposals, calibrating=False)
        return (
            Analyser(method, devices).inference(stage),
            Plan.of([slot], 1, bucket(len(slot.rows))),
            width,
        )

    return Workload(method, task, width, sum(lengths), settings.train.precision, inference)


def grounding(recipe: str, width: int, corpus_rows: int, **overrides: str) -> Workload:
    settings = grounding_config.Settings.of(Recipe.parse(recipe, overrides).config("grounding_jax"))
    method, words = grounding_model.build_method(settings.method), settings.language.max_words
    sentence = {
        "words": np.ones((words, 300), "f4"),
        "word_mask": np.ones(words, bool),
        "relation": np.arange(words) % 2 == 0,
    }
    slot = Example(0, np.arange(128), {"moment": np.array([0.2, 0.5], "f4")}, inputs=sentence)
    network, optimizer = Network(method), method.optimizer(5000)
    task = Stage(range(5000), 32, lambda _: [slot] * 32, network.init, network.loss, optimizer)

    def inference(devices: Devices) -> tuple[Inference, Plan, int]:
        search = Answerer(method, None, devices)
        return (
            search.asking,
            Plan.of([Example(0, slot.rows, inputs=sentence)], 1, 128),
            method.options.width,
        )

    return Workload(method, task, width, corpus_rows, settings.train.precision, inference)


PAPERS: dict[str, Callable[[], Workload]] = {
    "thumos": functools.partial(localization, "thumos"),
    "thumos, bfloat16": functools.partial(
        localization, "thumos", **{"train.precision": "bfloat16"}
    ),
    "activitynet, base stage": functools.partial(localization, "activitynet"),
    "activitynet, later stages": functools.partial(localization, "activitynet", stage=1),
    "charades": functools.partial(grounding, "charades", 1024, 250_000),
    "activitynet_captions": functools.partial(grounding, "activitynet_captions", 500, 2_000_000),
}
