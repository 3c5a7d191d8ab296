"""A trained localization model: its stages' weights and calibration, stored and applied."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from owtal_jax.core.errors import InputError
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.layers.batch import Variables
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.inference import Inference
from owtal_jax.core.storage import files
from owtal_jax.core.storage.saved_model import SavedModel
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization import TASK, models
from owtal_jax.localization.decoding import decision
from owtal_jax.localization.models.base import Analysis, Arrays, Method, Shape
from owtal_jax.localization.models.network import Network
from owtal_jax.localization.types import VideoPrediction


def build_method(backbone: tuple[str, Any], method: tuple[str, Any], shape: Shape) -> Method:
    """A method on its backbone, each from a name and its options."""
    built = models.BACKBONES.configured(backbone[0])(backbone[1], shape)
    return models.METHODS.configured(method[0])(method[1], built)


@dataclasses.dataclass(frozen=True)
class Model:
    """All that prediction needs.

    Attributes:
        names: What the config called the "backbone" and the "method".
        closed_set: Whether the model never answers unknown.
        notes: Sentences on any stand-ins and generated data behind the model.
    """

    names: Mapping[str, str]
    method: Method
    features: FeatureSpec
    stages: Sequence[Variables]
    calibration: Arrays
    closed_set: bool = False
    notes: tuple[str, ...] = ()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.method.backbone.shape.classes

    @property
    def threshold(self) -> float | None:
        threshold = float(self.calibration.get("threshold", decision.NEVER))
        return None if self.closed_set or threshold == decision.NEVER else threshold

    def decode(
        self, analysis: Analysis, timebase: Timebase, only: Sequence[int] | None = None
    ) -> VideoPrediction:
        """Ranked detections in seconds: of whatever is there, or `only` of these known classes."""
        if self.closed_set or only is not None:
            prediction = self.method.decode_known(analysis, self.calibration, only)
        else:
            prediction = self.method.decode(analysis, self.calibration)
        bounds = timebase.seconds(prediction.detections.bounds)
        detections = dataclasses.replace(prediction.detections, bounds=bounds)
        detections = detections[bounds[:, 1] > bounds[:, 0]].ranked()
        return dataclasses.replace(
            prediction, detections=detections, duration_s=timebase.duration_s
        )

    def description(self) -> dict[str, Any]:
        parts: dict[str, Any] = {"backbone": self.method.backbone, "method": self.method}
        return {
            **{
                key: {"name": self.names[key], "options": dataclasses.asdict(part.options)}
                for key, part in parts.items()
            },
            "classes": self.classes,
            "median_rows": self.method.backbone.shape.median_rows,
            "networks": len(self.stages),
            "threshold": self.threshold,
            "closed_set": self.closed_set,
            "features": self.features.description(),
            "notes": self.notes,
        }

    def save(self, folder: files.PathLike) -> None:
        arrays = {f"network{index}": stage for index, stage in enumerate(self.stages)}
        arrays |= {"calibration": self.calibration, "features": self.features.arrays()}
        SavedModel(TASK, self.description(), arrays).save(folder)

    @classmethod
    def load(cls, folder: files.PathLike, trust: Sequence[type | str] = ()) -> "Model":
        with SavedModel.open(folder, TASK) as (stored, arrays):
            features = FeatureSpec.restore(stored["features"], arrays["features"])
            shape = Shape(tuple(stored["classes"]), features.stream_widths, stored["median_rows"])
            backbone = models.BACKBONES.restore(stored["backbone"], trust, shape)
            return cls(
                names={key: stored[key]["name"] for key in ("backbone", "method")},
                method=models.METHODS.restore(stored["method"], trust, backbone),
                features=features,
                stages=[arrays[f"network{index}"] for index in range(stored["networks"])],
                calibration=arrays["calibration"],
                closed_set=stored["closed_set"],
                notes=tuple(stored["notes"]),
            )


class Stages:
    """Runs videos through trained stages in turn, each reading what the last one proposals over."""

    def __init__(self, method: Method, devices: Devices, rows_per_device: int) -> None:
        self._method, self._devices, self._rows_per_device = method, devices, rows_per_device
        self._analysers: dict[int, Analyser] = {}
        self._stages: list[Variables] = []

    def analyser(self, stage: int) -> Analyser:
        if stage not in self._analysers:
            network = Network(self._method, stage)
            self._analysers[stage] = Analyser(network, self._devices, self._rows_per_device)
        return self._analysers[stage]

    def append(self, variables: Variables) -> None:
        self._stages.append(self._devices.replicate(variables))

    def __call__(
        self,
        lengths: Sequence[int] | np.ndarray,
        read: Callable[[int], np.ndarray],
        calibrating: bool = False,
    ) -> list[Analysis]:
        analyses: list[Analysis] = []
        for stage, variables in enumerate(self._stages):
            proposals = [
                self._method.backbone.next_proposals(analysis, None) for analysis in analyses
            ]
            analyses = self.analyser(stage)(
                variables, lengths, read, proposals or [None] * len(lengths), calibrating
            )
        return analyses


class Analyser:
    """Passes whole videos through a network."""

    def __init__(self, network: Network, devices: Devices, rows_per_device: int) -> None:
        self.backbone = network.backbone
        self.inference = Inference(network.outputs, devices, rows_per_device)

    def __call__(
        self,
        variables: Variables,
        lengths: Sequence[int] | np.ndarray,
        read: Callable[[int], np.ndarray],
        proposals: Sequence[Any],
        calibrating: bool,
    ) -> list[Analysis]:
        """Analyses videos 0, 1, … with replicated variables."""
        examples = [
            self.backbone.view(i, int(rows), proposals[i], calibrating)
            for i, rows in enumerate(lengths)
        ]
        analyses = []
        for example, output in zip(
            examples, self.inference(variables, examples, read), strict=True
        ):
            for name in ("attention", "activations"):
                output[name] = output[name][: len(example.rows)]
            if not all(np.isfinite(array).all() for array in jax.tree.leaves(output)):
                raise InputError(
                    "The model's output is not finite. The features are probably on a far larger "
                    "scale than those it was trained on."
                )
            analyses.append(
                Analysis(int(lengths[example.video]), **output, proposals=proposals[example.video])
            )
        return analyses
