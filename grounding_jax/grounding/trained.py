"""A trained model on a device, asked about one video or about each video of an index."""

import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from grounding_jax.grounding.model import Answerer, Model
from grounding_jax.grounding.models.sentences import Sentence
from grounding_jax.grounding.types import Answer, Encoded
from owtal_jax.core import intervals
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.clips import Clip
from owtal_jax.core.retrieval.index import Index, Match, match
from owtal_jax.core.runtime.devices import Devices

_NMS_IOU = 0.5

logger = logging.getLogger(__name__)


class Trained:
    def __init__(self, model: Model) -> None:
        devices = Devices.first()
        self._model, self.features = model, model.features
        self._variables = devices.replicate(model.variables)
        self._answerer = Answerer(model.method, model.language, devices)

    def encode(self, inputs: Float[np.ndarray, "T F"]) -> Float[np.ndarray, "S D"]:
        return self._answerer.encode(self._variables, [0], [len(inputs)], lambda _: inputs)[0]

    def answer(self, video: Encoded, texts: Sequence[str]) -> list[Answer]:
        return self.ask(video, self.tag(texts))

    def index(self) -> Index:
        return _TrainedIndex(self)

    def tag(self, texts: Sequence[str]) -> list[Sentence]:
        language = self._model.language
        sentences = language.tag(texts)
        for text, sentence in zip(texts, sentences, strict=True):
            shown = text[:60]
            if not sentence:
                raise InputError(f"The query {shown!r} has no words. Describe the moment.")
            if len(sentence) > language.max_words:
                logger.warning("Only the first %d words of %r are read.", language.max_words, shown)
            if not any(language.has_met(word.text) for word in sentence):
                logger.warning("The model knows no word of %r, so its answer is a guess.", shown)
        return sentences

    def ask(self, video: Encoded, sentences: Sequence[Sentence]) -> list[Answer]:
        outputs = self._answerer.ask(self._variables, [(video.steps, one) for one in sentences])
        return [self._model.decode(one, video.length, video.timebase) for one in outputs]


class _TrainedIndex(Index):
    """Each video is asked in turn, and the model's own confidence ranks the answers."""

    def __init__(self, model: Trained) -> None:
        super().__init__(model.features)
        self._model = model
        self._encoded: dict[str, Encoded] = {}

    def add(self, name: str, clip: Clip) -> None:
        self._encoded[name] = Encoded(self._model.encode(clip.rows), len(clip.rows), clip.timebase)
        super().add(name, clip)

    def remove(self, name: str) -> None:
        super().remove(name)
        self._encoded.pop(name, None)

    def _search(self, text: str, top: int) -> list[Match]:
        sentences, found = self._model.tag([text]), []
        for name, video in sorted(self._encoded.copy().items()):
            (answer,) = self._model.ask(video, sentences)
            found += [match(name, *moment) for moment in _nms(answer.ranked)]
        return sorted(found, key=lambda one: -one.score)[:top]


def _nms(ranked: Float[np.ndarray, "N 3"]) -> list[Float[np.ndarray, " 3"]]:
    """A model offers one moment with several bounds, of which the surest is kept."""
    kept: list[np.ndarray] = []
    for moment in ranked[np.argsort(-ranked[:, 2], kind="stable")]:
        if all(intervals.iou(moment[:2], other[:2]) < _NMS_IOU for other in kept):
            kept.append(moment)
    return kept
