"""A trained grounding model: how it is stored, asked about videos, and decoded."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, TypedDict

import jax
import numpy as np
from jaxtyping import Array, Float

from grounding_jax.grounding import TASK, models
from grounding_jax.grounding.models.base import Method
from grounding_jax.grounding.models.sentences import Language, LanguageDescription, Sentence
from grounding_jax.grounding.types import Answer
from owtal_jax.core import progress
from owtal_jax.core.config.registry import Choice
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.spec import FeatureDescription, FeatureSpec
from owtal_jax.core.layers.batch import Batch, Terms, Variables
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime import shapes
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.inference import Inference, Lengths, Read
from owtal_jax.core.runtime.plan import Example
from owtal_jax.core.storage import files
from owtal_jax.core.storage.saved_model import SavedModel
from owtal_jax.core.timebase import Timebase

_VIDEOS_AT_ONCE = 64
_SHORTEST_SHARE = 1e-3


def build_method(method: tuple[str, Any]) -> Method:
    return models.METHODS.configured(method[0])(method[1])


class _Description(TypedDict):
    """What model.json must hold."""

    method: Choice
    features: FeatureDescription
    language: LanguageDescription
    notes: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Model:
    """All that prediction needs. `notes` tell of any stand-ins and generated data behind it."""

    name: str
    method: Method
    features: FeatureSpec
    language: Language
    variables: Variables
    notes: tuple[str, ...] = ()

    def decode(
        self, outputs: Any, snippets: int, timebase: Timebase, duration_s: float | None = None
    ) -> Answer:
        """Ranked moments in seconds. `duration_s` is the video's, if its features end elsewhere."""
        answer, end_s = self.method.decode(outputs, snippets), timebase.duration_s
        return in_seconds(answer, end_s, duration_s or end_s, timebase.offset_s)

    def description(self) -> dict[str, Any]:
        return {
            "method": {"name": self.name, "options": dataclasses.asdict(self.method.options)},
            "features": self.features.description(),
            "language": self.language.description(),
            "notes": self.notes,
        }

    def save(self, folder: files.PathLike) -> None:
        arrays = {"network0": self.variables, "features": self.features.arrays()}
        SavedModel(TASK, self.description(), arrays | self.language.arrays()).save(folder)

    @classmethod
    def load(cls, folder: files.PathLike, trust: Sequence[type | str] = ()) -> "Model":
        saved = SavedModel.load(folder, TASK, _Description)
        stored, arrays = saved.description, saved.arrays
        with saved.restoring():
            model = cls(
                name=stored["method"]["name"],
                method=models.METHODS.restore(stored["method"], trust),
                features=FeatureSpec.restore(stored["features"], arrays["features"]),
                language=Language.restore(stored["language"], arrays),
                variables=arrays["network0"],
                notes=stored["notes"],
            )
            if saved.edited and model.name in models.METHODS.paths:  # Others' inputs are unknown.
                _check_shapes(model)
        return model


def _check_shapes(model: Model) -> None:
    method, moment = model.method, {"moment": np.array([0, 1], np.float32)}
    example = Example(0, method.view(shapes.SNIPPETS), moment, inputs=model.language.inputs([]))
    shapes.check_parameters(
        model.variables["params"],
        lambda batch: Network(method).init(jax.random.key(0), batch)[0],
        *(example, method.padded_length(len(example.rows)), model.features.width),
    )


class Network:
    """A method's network, with the functions that training and inference compile.

    Its variables are {"params": …, "state": …}. In training, the extras hold the state.
    """

    def __init__(self, method: Method) -> None:
        self.method, self.module = method, method.network()

    def init(self, key: Array, batch: Batch) -> tuple[Variables, Variables]:
        noise = Noise.at(np.zeros(2, np.uint32), 0, np.arange(len(batch.example_mask)))
        created = self.module.init(key, batch, noise)
        return created["params"], {"state": created.get("state", {})}

    def loss(
        self, params: Variables, extras: Variables, batch: Batch, noise: Noise
    ) -> tuple[Terms, Variables]:
        variables = {"params": params, "state": extras["state"]}
        outputs, updated = self.module.apply(variables, batch, noise, mutable="state")
        return self.method.loss(outputs, batch), extras | dict(updated)

    def outputs(self, name: str, variables: Variables, batch: Batch) -> Any:
        """The result of the module's `encode`, `answer` or `validation_outputs`."""
        return self.module.apply(variables, batch, method=name)


class Answerer:
    """Encodes videos and asks sentences of them, with variables that are replicated.

    With no `rows_per_device`, each query runs alone, so its answer is the same to the last bit
    whatever else is asked. Its many samples keep the device busy.

    Args:
        output: The network's function that is asked: "answer" or "validation_outputs".
    """

    def __init__(
        self,
        method: Method,
        language: Language,
        devices: Devices,
        output: str = "answer",
        rows_per_device: int = 0,
    ) -> None:
        def inference(name: str) -> Inference:
            apply = functools.partial(Network(method).outputs, name)
            return Inference(apply, devices, rows_per_device, method.padded_length, quiet=True)

        self._method, self._language, self._devices = method, language, devices
        self._encoding, self.asking = inference("encode"), inference(output)

    def encode(
        self, variables: Variables, videos: Sequence[int], lengths: Lengths, read: Read
    ) -> list[Float[np.ndarray, "T D"]]:
        """The encoding of each of these videos, which serves every sentence."""
        views = [Example(video, self._method.view(int(lengths[video]))) for video in videos]
        padded = self._encoding(variables, views, read)
        return [video[: len(view.rows)] for video, view in zip(padded, views, strict=True)]

    def ask(
        self, variables: Variables, queries: Sequence[tuple[Float[np.ndarray, "T D"], Sentence]]
    ) -> list[Any]:
        """The outputs for each pair of an encoded video and a sentence."""
        examples = [
            Example(index, np.arange(len(video)), inputs=self._language.inputs(sentence))
            for index, (video, sentence) in enumerate(queries)
        ]
        return self.asking(variables, examples, lambda index: queries[index][0])

    def __call__(
        self,
        variables: Variables,
        videos: Sequence[int] | np.ndarray,
        sentences: Sequence[Sentence],
        lengths: Lengths,
        read: Read,
    ) -> list[Any]:
        """The outputs for each sentence about its video, a few videos at a time."""
        asked = collections.defaultdict(list)
        for query, video in enumerate(videos):
            asked[int(video)].append(query)
        order, quiet = list(asked), not self._devices.is_lead
        outputs: dict[int, Any] = {}
        with progress.Task("Answering", "query", len(sentences), quiet=quiet) as task:
            for start in range(0, len(order), _VIDEOS_AT_ONCE):
                group = order[start : start + _VIDEOS_AT_ONCE]
                encoded = zip(group, self.encode(variables, group, lengths, read), strict=True)
                pairs = {q: (x, sentences[q]) for video, x in encoded for q in asked[video]}
                outputs |= zip(pairs, self.ask(variables, list(pairs.values())), strict=True)
                task.advance(len(pairs))
        return [outputs[query] for query in range(len(sentences))]


def in_seconds(answer: Answer, end_s: float, duration_s: float, offset_s: float = 0.0) -> Answer:
    """Scales shares of the video, from offset to end, to seconds with start < end ≤ duration."""
    limit, span_s = min(end_s, duration_s), end_s - offset_s
    shortest = min(_SHORTEST_SHARE * limit, 0.01)

    def scaled(moments: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "N 3"]:
        if not np.isfinite(moments).all():
            raise InputError("The model's output is not finite. Check the scale of the features.")
        start = np.clip(np.round(offset_s + moments[:, 0] * span_s, 4), 0, limit - shortest)
        end = np.clip(np.round(offset_s + moments[:, 1] * span_s, 4), start + shortest, limit)
        return np.column_stack([start, end, np.round(moments[:, 2], 6)])

    centroids = None if answer.centroids is None else scaled(answer.centroids)
    return dataclasses.replace(
        answer, ranked=scaled(answer.ranked), centroids=centroids, duration_s=duration_s
    )
