"""Prediction: `encode` reads and encodes a video once, and `predict` asks sentences of it."""

import dataclasses
import itertools
import logging
import os
import pathlib
from collections.abc import Callable, Sequence
from typing import overload

import numpy as np
from jaxtyping import Float

from grounding_jax.grounding.model import Answerer, Model
from grounding_jax.grounding.models import zero_shot
from grounding_jax.grounding.models.sentences import Sentence
from grounding_jax.grounding.types import Answer
from owtal_jax.core import cli
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError
from owtal_jax.core.features import clips
from owtal_jax.core.features.clips import Features
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.storage import files
from owtal_jax.core.timebase import Timebase

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Moment:
    """An answer to a query. A list's order is its ranking; `score` is the method's confidence."""

    start_s: float
    end_s: float
    score: float


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo:
    """One video's rows as a model has encoded them. Its fields are private."""

    owner: "Grounder" = dataclasses.field(repr=False)
    rows: Float[np.ndarray, "T D"] = dataclasses.field(repr=False)
    num_rows: int  # Before any resampling.
    timebase: Timebase


class Grounder:
    """Finds the moments that sentences describe.

    Example:
        >>> grounder = grounding_jax.Grounder.load("runs/moments")
        >>> best = grounder.predict("new.mp4", "someone jumps")[0]
        >>> print(best.start_s, best.end_s)
    """

    def __init__(self, model: Model) -> None:
        devices = Devices.first()
        self._model, self._features = model, model.features
        self._variables = devices.replicate(model.variables)
        self._answerer = Answerer(model.method, model.language, devices)

    @classmethod
    def load(cls, directory: files.PathLike, *, trust: Sequence[type | str] = ()) -> "Grounder":
        """Opens a saved model.

        Args:
            directory: A run directory or its `model/`. "zero-shot" needs no training: it is our
                own rule on SigLIP, and "zero-shot:NAME" takes another SigLIP's name or folder.
            trust: Your own method's class, or its import path, if the model uses one.
        """
        name, _, encoder = os.fspath(directory).partition(":")
        if isinstance(directory, str) and name == zero_shot.NAME:
            return ZeroShotGrounder(zero_shot.ZeroShot(encoder))
        return cls(Model.load(directory, trust))

    def encode(
        self,
        features: Features,
        *,
        stride_s: float | None = None,
        duration_s: float | None = None,
        offset_s: float | None = None,
    ) -> EncodedVideo:
        """Does the work that no sentence changes, so that `predict` can be asked again and again.

        Args:
            features: A video, a (rows, channels) array, its file, or two files for two streams.
            stride_s: Seconds between rows, if not those that the model was trained with.
            duration_s: The time that the rows span evenly, in place of a stride.
            offset_s: When the first row starts, if not as in the model's training.

        Example:
            >>> video = grounder.encode("new.mp4")
            >>> moments = grounder.predict(video, "someone jumps")
        """
        clip = clips.one_clip(features, self._features, stride_s, duration_s, offset_s)
        return EncodedVideo(self, self._encode(clip.rows), len(clip.rows), clip.timebase)

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        features: Features | EncodedVideo,
        queries: str,
        *,
        stride_s: float | None = ...,
        duration_s: float | None = ...,
        offset_s: float | None = ...,
    ) -> list[Moment]: ...

    @overload
    def predict(
        self,
        features: Features | EncodedVideo,
        queries: Sequence[str],
        *,
        stride_s: float | None = ...,
        duration_s: float | None = ...,
        offset_s: float | None = ...,
    ) -> list[list[Moment]]: ...

    def predict(
        self,
        features: Features | EncodedVideo,
        queries: str | Sequence[str],
        *,
        stride_s: float | None = None,
        duration_s: float | None = None,
        offset_s: float | None = None,
    ) -> list[Moment] | list[list[Moment]]:
        """Ranked moments of one video for a sentence, or a list of those for a list of sentences.

        Args:
            features: What `encode` takes, with its three times, or what it returns.
        """
        texts = [queries] if isinstance(queries, str) else list(queries)
        if not all(isinstance(text, str) for text in texts):
            raise InputError("Each query must be text.")
        if isinstance(video := features, EncodedVideo):
            clips.check_encoded(video.owner is self, stride_s, duration_s, offset_s)
        else:
            video = self.encode(video, stride_s=stride_s, duration_s=duration_s, offset_s=offset_s)
        answers = self._answer(video, texts)
        moments = [[Moment(*row) for row in answer.ranked.tolist()] for answer in answers]
        return moments[0] if isinstance(queries, str) else moments

    def _encode(self, rows: Float[np.ndarray, "T F"]) -> Float[np.ndarray, "T D"]:
        return self._answerer.encode(self._variables, [0], [len(rows)], lambda _: rows)[0]

    def _answer(self, video: EncodedVideo, texts: Sequence[str]) -> list[Answer]:
        return self._ask(video, self._read(texts))

    def _read(self, texts: Sequence[str]) -> list[Sentence]:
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

    def _ask(self, video: EncodedVideo, sentences: Sequence[Sentence]) -> list[Answer]:
        outputs = self._answerer.ask(self._variables, [(video.rows, one) for one in sentences])
        return [self._model.decode(one, video.num_rows, video.timebase) for one in outputs]


class ZeroShotGrounder(Grounder):
    def __init__(self, rule: zero_shot.ZeroShot) -> None:
        self.rule, self._features = rule, rule.features

    def _encode(self, rows: Float[np.ndarray, "T F"]) -> Float[np.ndarray, "T D"]:
        return self.rule.encode(rows)

    def _answer(self, video: EncodedVideo, texts: Sequence[str]) -> list[Answer]:
        return self.rule.answer(video.rows, video.timebase, texts)


def predict_videos(
    grounder: Grounder, inputs: clips.Inputs, texts: Sequence[str]
) -> tuple[list[Query], dict[int | str, Answer], dict[str, pathlib.Path], InputError | None]:
    """The `predict` command: queries, their answers, the files of real videos, and what failed."""
    media: dict[str, pathlib.Path] = {}

    def predict(read: Callable[[], clips.Clip]) -> list[Answer]:
        if (clip := read()).media:
            media[clip.name] = clip.media
        return grounder._answer(grounder.encode(clip), texts)

    found, failures = cli.each(inputs.readers(grounder._features), predict)
    pairs = enumerate(itertools.product(found, texts))
    queries = [Query(qid, video, text, ()) for qid, (video, text) in pairs]
    return queries, dict(enumerate(itertools.chain(*found.values()))), media, failures
