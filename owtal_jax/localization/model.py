"""A trained localization model: how it is stored, run on whole videos, and decoded."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NotRequired, TypedDict

import flax.linen as nn
import jax
import msgspec
import numpy as np
from jaxtyping import Array, Float

from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.config import settings
from owtal_jax.core.config.registry import Choice
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.spec import FeatureDescription, FeatureSpec
from owtal_jax.core.layers.batch import Batch, Terms, Variables
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime import shapes
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.inference import Inference, Lengths, Read
from owtal_jax.core.storage import files
from owtal_jax.core.storage.saved_model import SavedModel, require
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization import TASK, models
from owtal_jax.localization.decoding import decision
from owtal_jax.localization.decoding.options import DecodingOptions, unknown_share
from owtal_jax.localization.detector import Detector
from owtal_jax.localization.models.base import Analysis, Arrays, Method, Shape, Snippets
from owtal_jax.localization.types import VideoPrediction

ROWS_PER_DEVICE = 1024

logger = logging.getLogger(__name__)


def build_method(backbone: tuple[str, Any], method: tuple[str, Any], shape: Shape) -> Method:
    """A method on its backbone, each from a name and its options."""
    kind = models.METHODS.configured(method[0])
    return kind(method[1], models.backbones_under(kind).configured(backbone[0])(backbone[1], shape))


class Description(TypedDict):
    """What model.json must hold."""

    backbone: Choice
    method: Choice
    classes: tuple[str, ...]
    median_rows: Annotated[int, msgspec.Meta(ge=1, lt=1 << 31)]
    networks: Annotated[int, msgspec.Meta(ge=1)]
    threshold: NotRequired[float | None]
    closed_set: bool
    features: FeatureDescription
    notes: tuple[str, ...]
    decoding: dict[str, Any]
    taught_classes: NotRequired[tuple[str, ...]]


@dataclasses.dataclass(frozen=True)
class Model(Detector):
    """A trained model.

    Attributes:
        names: What the config called the "backbone" and the "method".
        stages: The variables of each stage's network.
        closed_set: Whether the model never answers unknown.
        notes: Sentences on any stand-ins and generated data behind the model.
    """

    names: Mapping[str, str]
    method: Method
    classes: tuple[str, ...]
    features: FeatureSpec
    stages: Sequence[Variables]
    calibration: Arrays
    closed_set: bool = False
    notes: tuple[str, ...] = ()
    decoding: DecodingOptions = dataclasses.field(default_factory=DecodingOptions)

    @property
    def threshold(self) -> float | None:
        threshold = float(self.calibration.get("threshold", decision.NEVER))
        return None if self.closed_set or threshold == decision.NEVER else threshold

    def answering(self, unknown: str | float) -> "Model":
        if (share := unknown_share(unknown)) is None:
            return dataclasses.replace(self, closed_set=self.closed_set or unknown == "off")
        self.method.check_takes_share(self.names["method"])
        calibration = self.method.with_share(self.calibration, share)
        return dataclasses.replace(self, calibration=calibration, closed_set=False)

    def caution(self) -> str | None:
        if self.threshold is not None or self.decoding.unknown == "off":
            return None
        return (
            "This model has no threshold for unknown actions, so it gives each one a known label "
            "or misses it. It was trained as a closed set, or on too few videos. Set unknown to "
            "off to accept that."
        )

    def score(self, videos: Sequence[Float[np.ndarray, "T D"]]) -> list[Analysis]:
        analyses = self._analyse(list(map(len, videos)), videos.__getitem__)
        return self.method.judge(analyses, self.calibration)

    @functools.cached_property
    def _analyse(self) -> Callable[[Lengths, Read], list[Analysis]]:
        analyser = Analyser(self.method, devices := Devices.first(), ROWS_PER_DEVICE)
        return functools.partial(analyser, devices.replicate(self.stages))

    def decode(
        self, scores: Analysis, timebase: Timebase, only: Sequence[int] | None = None
    ) -> VideoPrediction:
        return self.decode_rows(scores, only).in_seconds(timebase)

    def decode_rows(self, scores: Analysis, only: Sequence[int] | None) -> VideoPrediction:
        if self.closed_set or only is not None:
            return self.method.decode_known(scores, self.calibration, only)
        return self.method.decode(scores, self.calibration)

    def probabilities(self, scores: Analysis) -> Float[np.ndarray, "T C"]:
        return self.method.probabilities(scores, self.calibration)

    def describe(
        self, scores: Analysis, bounds: Float[np.ndarray, "N 2"]
    ) -> Float[np.ndarray, "N E"] | None:
        return self.method.describe(scores, bounds, self.calibration)

    def description(self) -> dict[str, Any]:
        parts: dict[str, Any] = {"backbone": self.method.backbone, "method": self.method}
        return {
            **{
                key: {"name": self.names[key], "options": dataclasses.asdict(part.options)}
                for key, part in parts.items()
            },
            "classes": self.method.backbone.shape.classes,
            "median_rows": self.method.backbone.shape.median_rows,
            "networks": len(self.stages),
            "threshold": self.threshold,
            "closed_set": self.closed_set,
            "features": self.features.description(),
            "notes": self.notes,
            "decoding": dataclasses.asdict(self.decoding),
        }

    def stored(self) -> SavedModel:
        arrays = {f"network{index}": stage for index, stage in enumerate(self.stages)}
        arrays |= {"calibration": self.calibration, "features": self.features.arrays()}
        return SavedModel(TASK, self.description(), arrays)

    def save(self, folder: files.PathLike) -> None:
        self.stored().save(folder)

    @classmethod
    def restore(cls, saved: SavedModel, trust: Sequence[type | str] = ()) -> "Model":
        """The trained part of a saved model."""
        with saved.restoring():
            model = cls._restore(saved, trust)
            if saved.edited:
                _check_entries(model, saved)
            # A user's own class may need inputs that are unknown here.
            if saved.edited and not any(":" in name for name in model.names.values()):
                for stage in range(len(model.stages)):
                    _check_shapes(model, stage)
        return model

    @classmethod
    def _restore(cls, saved: SavedModel, trust: Sequence[type | str]) -> "Model":
        stored, arrays = saved.description, saved.arrays
        features = FeatureSpec.restore(stored["features"], arrays["features"])
        shape = Shape(stored["classes"], features.stream_widths, stored["median_rows"])
        backbones = models.backbones_under(models.METHODS.trusted(stored["method"]["name"], trust))
        backbone = backbones.restore(stored["backbone"], trust, shape)
        return cls(
            names={key: stored[key]["name"] for key in ("backbone", "method")},
            method=models.METHODS.restore(stored["method"], trust, backbone),
            classes=stored["classes"],
            features=features,
            stages=[arrays[f"network{index}"] for index in range(stored["networks"])],
            calibration=arrays["calibration"],
            closed_set=stored["closed_set"],
            notes=stored["notes"],
            decoding=settings.read(DecodingOptions, stored["decoding"], "decoding"),
        )


def _check_entries(model: Model, saved: SavedModel) -> None:
    stored = saved.description
    names = (*model.classes, *stored.get("taught_classes", ()))
    require(
        len({*filter(str.strip, names)} - {UNKNOWN}) == len(names),
        f"its classes must be distinct names other than {UNKNOWN!r}",
    )
    require(len(model.features.stream_widths) <= 2, "features describes more than two streams")
    networks = sum(name.startswith("network") for name in saved.arrays)
    require(
        networks == len(model.stages), f"networks is {len(model.stages)}, but files has {networks}"
    )
    own = float(model.calibration.get("threshold", decision.NEVER))
    if (shown := stored.get("threshold")) is not None and not math.isclose(shown, own):
        logger.warning(
            "%s: threshold is only a record, and the model's own is used. To change what counts "
            "as unknown, give --unknown.",
            saved.edited,
        )


def _check_shapes(model: Model, stage: int) -> None:
    network, variables = Network(model.method, stage), model.stages[stage]
    proposals = np.zeros((0, 4)) if stage else None
    example = network.backbone.view(0, shapes.SNIPPETS, proposals, calibrating=False)
    head_state = variables.get("state", {}).get("head", {})
    shapes.check_parameters(
        variables["params"],
        lambda batch: network.init(jax.random.key(0), batch, head_state)[0],
        *(example, len(example.rows), model.features.width),
    )


class _BackboneWithHead(nn.Module):
    backbone: Any
    head: nn.Module | None

    def __call__(self, batch: Batch, noise: Noise) -> tuple[Snippets, dict[str, Array]]:
        snippets = self.backbone(batch, noise)
        if self.head is None:
            return snippets, {}
        return snippets, self.head(snippets, batch, self.backbone.classify, noise.fork("head"))


class Network:
    """One stage's backbone with a method's head, for training and for analysis.

    Its variables are {"params": …, "state": …}, each split into "backbone" and "head".
    """

    def __init__(self, method: Method, stage: int) -> None:
        self.method, self.backbone = method, method.backbone
        self.module = _BackboneWithHead(self.backbone.network(stage), method.head())

    def init(self, key: Array, batch: Batch, head_state: Variables) -> tuple[Variables, Variables]:
        variables = {"state": {"head": head_state}} if head_state else {}
        _, created = self.module.apply(
            variables, batch, Noise(), rngs={"params": key}, mutable=True
        )
        return created["params"], created.get("state", {})

    def loss(
        self, params: Variables, state: Variables, batch: Batch, noise: Noise
    ) -> tuple[Terms, Variables]:
        variables = {"params": params, "state": state}
        (snippets, head), updated = self.module.apply(variables, batch, noise, mutable="state")
        return self.backbone.loss(snippets, batch) | self.method.loss(head, batch), updated["state"]

    def outputs(self, variables: Variables, batch: Batch) -> dict[str, Any]:
        """What decoding needs of each video."""
        results: Any = self.module.apply(variables, batch, Noise())
        snippets, head = results
        names = ("attention", "activations", "video_logits")
        return {name: getattr(snippets, name) for name in names} | {"head": head}


class Analyser:
    """Passes whole videos through a method's networks, with variables that are replicated.

    Videos are numbered from 0: `lengths` has their rows, and `read` gives their features.
    """

    def __init__(self, method: Method, devices: Devices, rows_per_device: int = 0) -> None:
        self.devices, self._backbone = devices, method.backbone
        self.inference = functools.cache(
            lambda stage: Inference(Network(method, stage).outputs, devices, rows_per_device)
        )

    def __call__(
        self, stages: Sequence[Variables], lengths: Lengths, read: Read, calibrating: bool = False
    ) -> list[Analysis]:
        """The last stage's outputs. Each stage refines the proposals of the one before."""
        first = min(self._backbone.training_only_stages, len(stages) - 1)
        proposals: list[Any] = [None] * len(lengths)
        analyses = self.stage(first, stages[first], lengths, read, proposals, calibrating)
        for index in range(first + 1, len(stages)):
            proposals = [self._backbone.next_proposals(analysis, None) for analysis in analyses]
            analyses = self.stage(index, stages[index], lengths, read, proposals, calibrating)
        return analyses

    def stage(
        self,
        index: int,
        variables: Variables,
        lengths: Lengths,
        read: Read,
        proposals: Sequence[Any],
        calibrating: bool,
    ) -> list[Analysis]:
        views = [
            self._backbone.view(video, int(rows), proposals[video], calibrating)
            for video, rows in enumerate(lengths)
        ]
        analyses = []
        for video, output in enumerate(self.inference(index)(variables, views, read)):
            for name in ("attention", "activations"):
                output[name] = output[name][: len(views[video].rows)]
            if not all(np.isfinite(array).all() for array in jax.tree.leaves(output)):
                raise InputError(
                    "The model's output is not finite. The features are probably on a far larger "
                    "scale than those it was trained on."
                )
            analyses.append(Analysis(int(lengths[video]), **output, proposals=proposals[video]))
        return analyses
