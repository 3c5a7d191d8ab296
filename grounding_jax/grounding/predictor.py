"""The Python interface to a trained grounding model."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from typing import overload

from grounding_jax.grounding.model import Model
from grounding_jax.grounding.models import zero_shot
from grounding_jax.grounding.models.network import Search, in_seconds
from grounding_jax.grounding.types import Answer
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.clips import Clip, Features, one_clip
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.storage import files

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Moment:
    """An answer to a query. A list's order is its ranking; `score` is the method's confidence."""

    start_s: float
    end_s: float
    score: float


class Grounder:
    """Finds the moments that sentences describe. Get one from `Grounder.load`."""

    def __init__(self, predictor: "Predictor | zero_shot.ZeroShot") -> None:
        self._predictor = predictor

    @classmethod
    def load(cls, directory: files.PathLike, *, trust: Sequence[type | str] = ()) -> "Grounder":
        """Opens a run directory or its `model/`. `trust` names your own method, if it uses one.

        "zero-shot" needs no training: it is our own rule on SigLIP's features, and not DeNet.
        """
        return cls(load_predictor(directory, trust))

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        features: Features,
        queries: str,
        *,
        stride_s: float | None = ...,
        duration_s: float | None = ...,
    ) -> list[Moment]: ...

    @overload
    def predict(
        self,
        features: Features,
        queries: Sequence[str],
        *,
        stride_s: float | None = ...,
        duration_s: float | None = ...,
    ) -> list[list[Moment]]: ...

    def predict(
        self,
        features: Features,
        queries: str | Sequence[str],
        *,
        stride_s: float | None = None,
        duration_s: float | None = None,
    ) -> list[Moment] | list[list[Moment]]:
        """Ranked moments of one video for a sentence, or a list of those for a list of sentences.

        Args:
            features: A video, a (rows, channels) array, its file, or two files for two streams.
            stride_s: Seconds between rows, if not those that the model was trained with.
            duration_s: The time that the rows span evenly, in place of a stride.
        """
        texts = [queries] if isinstance(queries, str) else list(queries)
        if not all(isinstance(text, str) for text in texts):
            raise InputError("Each query must be text.")
        clip = one_clip(features, self._predictor.features, stride_s, duration_s)
        answers = self._predictor(clip, texts)
        moments = [[Moment(*row) for row in answer.ranked.tolist()] for answer in answers]
        return moments[0] if isinstance(queries, str) else moments


def load_predictor(
    model: files.PathLike, trust: Sequence[type | str]
) -> "Predictor | zero_shot.ZeroShot":
    """A saved model, "zero-shot", or "zero-shot:" and another SigLIP's name or folder."""
    name, _, encoder = os.fspath(model).partition(":")
    if isinstance(model, str) and name == zero_shot.NAME:
        return zero_shot.ZeroShot(encoder)
    return Predictor(Model.load(model, trust))


class Predictor:
    """A model on one device, applied to one video at a time."""

    def __init__(self, model: Model) -> None:
        devices = Devices.first()
        self.features = model.features
        self._model, self._variables = model, devices.replicate(model.variables)
        self._search = Search(model.method, model.language, devices)

    def __call__(self, clip: Clip, texts: Sequence[str]) -> list[Answer]:
        language, rows, duration_s = self._model.language, len(clip.rows), clip.timebase.duration_s
        sentences = language.tag(texts)
        for text, sentence in zip(texts, sentences, strict=True):
            if not sentence:
                raise InputError(f"The query {text[:60]!r} has no words. Describe the moment.")
            if len(sentence) > language.max_words:
                logger.warning(
                    "Only the first %d words of %r are read.", language.max_words, text[:60]
                )
            if not any(language.has_met(word.text) for word in sentence):
                logger.warning(
                    "The model knows no word of %r, so its answer is a guess.", text[:60]
                )
        outputs = self._search(
            self._variables, [0] * len(texts), sentences, [rows], lambda _: clip.rows
        )
        return [
            in_seconds(self._model.method.decode(o, rows), duration_s, duration_s) for o in outputs
        ]
