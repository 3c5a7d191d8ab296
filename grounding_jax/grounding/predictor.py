"""Prediction: `encode` reads and encodes a video once, and `predict` asks sentences of it."""

import dataclasses
import itertools
import pathlib
from collections.abc import Callable, Sequence
from typing import Protocol, overload

import numpy as np
from jaxtyping import Float

from grounding_jax.grounding.model import Model
from grounding_jax.grounding.models.zero_shot import ZeroShot
from grounding_jax.grounding.trained import Trained
from grounding_jax.grounding.types import Answer, Encoded
from owtal_jax.core import cli
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.encoders.pretrained import SIGLIP
from owtal_jax.core.errors import InputError
from owtal_jax.core.features import clips
from owtal_jax.core.features.clips import Features
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.retrieval.dual_encoder import zero_shot_encoder
from owtal_jax.core.retrieval.index import Index
from owtal_jax.core.storage import files


class GroundingModel(Protocol):
    """What a trained model and a zero-shot one both do."""

    @property
    def features(self) -> FeatureSpec: ...

    def encode(self, inputs: Float[np.ndarray, "T F"]) -> Float[np.ndarray, "S D"]:
        """The work on a video that no sentence changes."""

    def answer(self, video: Encoded, texts: Sequence[str]) -> list[Answer]: ...

    def index(self) -> Index:
        """A new, empty one that this model searches."""


@dataclasses.dataclass(frozen=True)
class Moment:
    """An answer to a query. A list's order is its ranking; `score` is the method's confidence."""

    start_s: float
    end_s: float
    score: float


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo(Encoded):
    """One video as a `Grounder` has encoded it. Its fields are private."""

    owner: "Grounder" = dataclasses.field(repr=False)


class Grounder:
    """Finds the moments that sentences describe.

    Example:
        >>> grounder = grounding_jax.Grounder.load("runs/moments")
        >>> best = grounder.predict("new.mp4", "someone jumps")[0]
        >>> print(best.start_s, best.end_s)
    """

    def __init__(self, model: GroundingModel) -> None:
        self._model = model

    @classmethod
    def load(cls, directory: files.PathLike, *, trust: Sequence[type | str] = ()) -> "Grounder":
        """Opens a saved model.

        Args:
            directory: A run directory or its `model/`. "zero-shot" needs no training: it is our
                own rule on SigLIP, and "zero-shot:NAME" takes another SigLIP's name or folder.
            trust: Your own method's class, or its import path, if the model uses one.
        """
        if encoder := zero_shot_encoder(directory, SIGLIP):
            return cls(ZeroShot(encoder))
        return cls(Trained(Model.load(directory, trust)))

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
            features: A video, a (steps, channels) array, its file, or two files for two streams.
            stride_s: Seconds between time steps, if not those that the model was trained with.
            duration_s: The time that the steps span evenly, in place of a stride.
            offset_s: When the first step starts, if not as in the model's training.

        Example:
            >>> video = grounder.encode("new.mp4")
            >>> moments = grounder.predict(video, "someone jumps")
        """
        clip = clips.one_clip(features, self._model.features, stride_s, duration_s, offset_s)
        return EncodedVideo(self._model.encode(clip.rows), len(clip.rows), clip.timebase, self)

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
        answers = self._model.answer(video, texts)
        moments = [[Moment(*row) for row in answer.ranked.tolist()] for answer in answers]
        return moments[0] if isinstance(queries, str) else moments


def predict_videos(
    grounder: Grounder, inputs: clips.Inputs, texts: Sequence[str]
) -> tuple[list[Query], dict[int | str, Answer], dict[str, pathlib.Path], InputError | None]:
    """The `predict` command: queries, their answers, the files of real videos, and what failed."""
    media: dict[str, pathlib.Path] = {}

    def predict(read: Callable[[], clips.Clip]) -> list[Answer]:
        if (clip := read()).media:
            media[clip.name] = clip.media
        return grounder._model.answer(grounder.encode(clip), texts)

    found, failures = cli.each(inputs.readers(grounder._model.features), predict)
    pairs = enumerate(itertools.product(found, texts))
    queries = [Query(qid, video, text, ()) for qid, (video, text) in pairs]
    return queries, dict(enumerate(itertools.chain(*found.values()))), media, failures
