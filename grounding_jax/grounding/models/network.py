"""Answers queries with a network, encoding each video once for all of its queries."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from grounding_jax.grounding.models.base import Method
from grounding_jax.grounding.models.sentences import Language, Sentence
from grounding_jax.grounding.types import Answer
from owtal_jax.core import progress
from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Variables
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.inference import Inference
from owtal_jax.core.runtime.plan import Example

_VIDEOS_AT_ONCE = 64
_SHORTEST_SHARE = 1e-3


class Search:
    """Runs the network's `answer` or `best`.

    With no `rows_per_device`, each query runs alone, so its answer is the same to the last bit
    whatever else is asked. Its many samples keep the device busy.
    """

    def __init__(
        self,
        method: Method,
        language: Language,
        devices: Devices,
        output: str = "answer",
        rows_per_device: int = 0,
    ) -> None:
        self._method, self._language, self._devices = method, language, devices
        network = method.network()

        def inference(name: str) -> Inference:
            def apply(variables: Variables, batch: Any) -> Any:
                return network.apply(variables, batch, method=name)

            return Inference(apply, devices, rows_per_device, method.padded_length, quiet=True)

        self.encode, self.ask = inference("encode"), inference(output)

    def __call__(
        self,
        variables: Variables,
        videos: Sequence[int] | np.ndarray,
        sentences: Sequence[Sentence],
        lengths: Sequence[int] | np.ndarray,
        read: Callable[[int], np.ndarray],
    ) -> list[Any]:
        """The outputs for each sentence about its video, from replicated variables."""
        asked = collections.defaultdict(list)
        for query, video in enumerate(videos):
            asked[int(video)].append(query)
        views = [Example(video, self._method.view(int(lengths[video]))) for video in asked]
        outputs: dict[int, Any] = {}
        quiet = not self._devices.is_lead
        with progress.bar(None, "Answering", "query", total=len(sentences), disable=quiet) as bar:
            for start in range(0, len(views), _VIDEOS_AT_ONCE):
                group = views[start : start + _VIDEOS_AT_ONCE]
                encoded = self.encode(variables, group, read)
                examples = {
                    query: Example(
                        i, np.arange(len(view.rows)), inputs=self._language.inputs(sentences[query])
                    )
                    for i, view in enumerate(group)
                    for query in asked[view.video]
                }
                found = self.ask(variables, list(examples.values()), encoded.__getitem__)
                outputs |= dict(zip(examples, found, strict=True))
                bar.update(len(examples))
        return [outputs[query] for query in range(len(sentences))]


def in_seconds(answer: Answer, span_s: float, duration_s: float) -> Answer:
    """Scales shares of the rows' span to seconds, with 0 ≤ start < end ≤ duration."""
    limit = min(span_s, duration_s)
    shortest = min(_SHORTEST_SHARE * limit, 0.01)

    def scaled(moments: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "N 3"]:
        if not np.isfinite(moments).all():
            raise InputError("The model's output is not finite. Check the scale of the features.")
        start = np.clip(np.round(moments[:, 0] * span_s, 4), 0, limit - shortest)
        end = np.clip(np.round(moments[:, 1] * span_s, 4), start + shortest, limit)
        return np.column_stack([start, end, np.round(moments[:, 2], 6)])

    centroids = None if answer.centroids is None else scaled(answer.centroids)
    return dataclasses.replace(
        answer, ranked=scaled(answer.ranked), centroids=centroids, duration_s=duration_s
    )
