"""The two seams of localization: a backbone scores snippets, and a method decides what they are."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int
from scipy import special

from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch, Terms, Variables
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime.plan import Example
from owtal_jax.localization.decoding import decision
from owtal_jax.localization.types import Detections, Times, VideoPrediction

Arrays = dict[str, Any]
Classifier = Callable[[Float[Array, "B T D"], Noise], Float[Array, "B T C+1"]]


class Timing(NamedTuple):
    """What the training labels show of the actions' times. A saved model does not keep it.

    Attributes:
        lengths: The median rows of each class that has segments.
        is_complete: Whether every label is a segment.
        overlaps: Whether some classes' segments overlap.
    """

    stride_s: float | None = None
    lengths: tuple[float, ...] = ()
    is_complete: bool = False
    overlaps: bool = False


@dataclasses.dataclass(frozen=True)
class Shape:
    """What the training data fixes about a model."""

    classes: tuple[str, ...]
    stream_widths: tuple[int, ...]
    median_rows: int
    timing: Timing = dataclasses.field(default_factory=Timing)

    @property
    def training_rows(self) -> int:
        """A length to resample training videos to, where the config leaves it to the data."""
        return min(max(self.median_rows, 32), 256)


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """What batches are planned from.

    Attributes:
        proposals: Each video's from the last stage.
        times: Each video's segments and points; all empty where times are not used.
        groups: A number for each video, shared by those of one person, camera or site.
        partial: The positions of the partly checked videos, whose unmarked rows may show anything.
    """

    lengths: Int[np.ndarray, " N"]
    labels: Float[np.ndarray, "N C"]
    proposals: Sequence[Any]
    times: Sequence[Times] = ()
    groups: Sequence[int] = ()
    partial: Sequence[int] = ()

    @property
    def is_partial(self) -> Bool[np.ndarray, " N"]:
        return np.isin(np.arange(len(self.lengths)), self.partial)

    def pooled(self, pool: int) -> "TrainingSet":
        """In rows that each stand for so many."""
        times = [own.pooled(pool) for own in self.times]
        return dataclasses.replace(self, lengths=-(-self.lengths // pool), times=times)


class Snippets(NamedTuple):
    """A backbone's output for B videos of T snippets, with C classes and then background.

    Attributes:
        features: X of CELL's paper, (B, T, D).
        attention: A, each snippet's share in [0, 1] of being an action, (B, T).
        activations: S, each snippet's logits, (B, T, C + 1).
        video_logits: The logits whose softmax is the video's class scores P, (B, C + 1).
        auxiliary: What only the backbone's own loss reads.

    A module that is named by `--config.backbone` gives only the first three.
    """

    features: Float[Array, "B T D"]
    attention: Float[Array, "B T"]
    activations: Float[Array, "B T C+1"]
    video_logits: Float[Array, "B C+1"] | Any = None
    auxiliary: Mapping[str, Array] = {}


@dataclasses.dataclass(frozen=True)
class Analysis:
    """One video after the network, on the host.

    Attributes:
        rows: The video's own length. A backbone that resamples has another length T.
        proposals: The previous stage's proposals for this video.
        head: The outputs of the method's head. Any with a time axis are still padded.
    """

    rows: int
    attention: Float[np.ndarray, " T"]
    activations: Float[np.ndarray, "T C+1"]
    video_logits: Float[np.ndarray, " C+1"]
    head: Mapping[str, np.ndarray]
    proposals: Any = None

    @property
    def pooled_probabilities(self) -> Float[np.ndarray, " C"]:
        """The known classes' scores, for a backbone whose logits are log probabilities."""
        return np.exp(self.video_logits[:-1].astype(np.float64))

    @property
    def class_scores(self) -> Float[np.ndarray, " C"]:
        """P: the known classes' part of a softmax that includes background."""
        weights = np.exp(self.video_logits.astype(np.float64) - self.video_logits.max())
        return weights[:-1] / weights.sum()


class Analysed(NamedTuple):
    """Labelled videos, and each one's analysis by the trained networks."""

    videos: TrainingSet
    analyses: Sequence[Analysis]


@dataclasses.dataclass(frozen=True)
class LanguageOptions:
    """What CELL's class graph is built from.

    Attributes:
        vectors: A file of word vectors; by default, what `fetch` got.
        conceptnet: ConceptNet's assertions; by default, what `fetch` got.
        required: If false, a missing resource gets a stand-in, which the saved model records.
    """

    vectors: str | None = None
    conceptnet: str | None = None
    required: bool = True


@dataclasses.dataclass(frozen=True)
class NoOptions:
    pass


class HeadState(NamedTuple):
    """Arrays for a head, and sentences that tell the user of any stand-ins behind them."""

    arrays: Variables
    notes: tuple[str, ...]


class Backbone(abc.ABC):
    """A snippet network with its loss, sampler, optimiser, stages and proposal rule.

    Its settings are the dataclass `Options`, read from the config section named `section`.
    """

    section: ClassVar[str] = ""
    Options: ClassVar[type] = NoOptions
    batch_size: ClassVar[int]
    with_change: ClassVar[bool] = True  # The default of data.with_change.
    training_only_stages: int = 0  # The first so many only make targets for the next.
    pool: int = 1  # So many of a video's snippets are averaged into each one that it sees.
    class_threshold: float = 0.2

    def __init__(self, options: Any, shape: Shape) -> None:
        self.options, self.shape = options, shape

    @abc.abstractmethod
    def default_steps(self, videos: int, batch_size: int) -> int: ...

    def stages(self, steps: int) -> list[range]:
        """The steps of each stage. Each starts from fresh weights."""
        return [range(steps)]

    @abc.abstractmethod
    def network(self, stage: int) -> nn.Module:
        """A module from (batch, noise) to Snippets, whose `classify` method is a Classifier."""

    @abc.abstractmethod
    def optimizer(self, stage: int) -> optax.GradientTransformation: ...

    @abc.abstractmethod
    def sampler(
        self, training: TrainingSet, batch_size: int, seed: int, stage: int
    ) -> Callable[[int], Sequence[Example]]:
        """The examples of each step of a stage, counted from 0. Each has `labels` as a target."""

    def padded_length(self, rows: int) -> int:
        """The length of a training batch whose longest example has this many rows."""
        return rows

    def view(self, video: int, rows: int, proposals: Any, calibrating: bool) -> Example:
        """How a whole video enters the network: a training one if `calibrating`, or a new one."""
        return Example(video, np.arange(rows))

    @abc.abstractmethod
    def loss(self, snippets: Snippets, batch: Batch) -> Terms: ...

    def closed_set(self, analysis: Analysis) -> tuple[int, ...]:
        """The classes to localize if nothing is unknown."""
        return decision.closed_set_classes(analysis.class_scores, self.class_threshold)

    @abc.abstractmethod
    def propose(self, analysis: Analysis, chosen: Sequence[int], novelty: float) -> Detections:
        """Detections of the chosen labels, in the video's own rows."""

    def probabilities(self, analysis: Analysis) -> Float[np.ndarray, "rows C"]:
        """Each class's probability in each of the video's own rows."""
        classes = special.softmax(analysis.activations.astype(np.float64), axis=1)[:, :-1]
        return analysis.attention[:, None] * classes

    def next_proposals(self, analysis: Analysis, labels: Float[np.ndarray, " C"] | None) -> Any:
        """A video's proposals for the next stage. Only training videos have labels."""
        return None

    def blank_proposals(self, rows: int, labels: Float[np.ndarray, " C"]) -> Any:
        """Stands in for `next_proposals`, so that a later stage can be timed before training."""
        return np.zeros((0, 4))


class Method:
    """Tells known from unknown: an optional trained head, a calibration and a decoder.

    A subclass needs only `novelty`. By default τ is the 95th percentile of the calibration
    videos' novelty, and Algorithm 1 of CELL decodes. See docs/extending.md.

    Attributes:
        Options: A dataclass of settings, read from the config section named `section`.
        options: Its values in this run.
        backbone: The backbone under the method; `backbone.shape.classes` names the C classes.

    Example:
        >>> class LeastConfident(Method):
        ...     def novelty(self, analysis, calibration):
        ...         return float(1 - analysis.class_scores.max())
    """

    section: ClassVar[str] = ""
    Options: ClassVar[type] = NoOptions
    refresh_every: int | None = None
    trains_as: ClassVar[str | None] = None  # Methods with the same name here train alike.
    learns_from_empty: ClassVar[bool] = False  # Whether it trains on videos with no action.
    learns_from_times: ClassVar[bool] = False  # Whether it uses segments and points.
    learns_from_partial: ClassVar[bool] = False  # Whether it trains on partly checked videos.
    guesses_groups: ClassVar[bool] = False  # Whether names stand in for data.group_by.
    default_backbone: ClassVar[str] = "co2net"
    module_host: ClassVar[str] = "snippet"  # The backbone that trains a user's Flax module.
    held_out: ClassVar[float] = 0.0  # The default of calibration.held_out.

    def __init__(self, options: Any, backbone: Backbone) -> None:
        self.options, self.backbone = options, backbone

    def head(self) -> nn.Module | None:
        """A Flax module to train on top of the backbone, or None.

        It is called with `(snippets, batch, classify, noise)`: the backbone's `Snippets`; a batch
        whose `valid` (B, T) is false on padding; the backbone's classifier, from `(features,
        noise)` to logits (B, T, C + 1); and the noise whose `dropout(x, rate, name)` is off in
        prediction. It returns a dict of arrays, each with a first axis of B videos.
        """
        return None

    def initial_state(self, language: LanguageOptions, unknown: Sequence[str]) -> HeadState:
        """The head's untrained variables, in the collection "state"."""
        return HeadState({}, ())

    def loss(self, head: Mapping[str, Array], batch: Batch) -> Terms:
        """Terms to add to the backbone's loss.

        Args:
            head: What the head returned.
            batch: Its `given["labels"]` are multi-hot, (B, C). Reduce with `batch.mean`, which
                spans the devices and skips fillers.

        Returns:
            A scalar `Term` under each name to be logged.
        """
        return {}

    def refresh(self, state: Variables, analyses: Sequence[Analysis]) -> Variables:
        """New head state from the training videos, every `refresh_every` steps and at the end."""
        return state

    def fit(self, analyses: Sequence[Analysis], labels: Float[np.ndarray, "N C"]) -> Arrays:
        """Whatever `novelty` needs to know of the training videos, once training has ended.

        Args:
            analyses: The N training videos, as `novelty` gets one.
            labels: Their multi-hot labels, (N, C).

        Returns:
            Named NumPy arrays. They are saved with the model, and come back as `calibration`.
        """
        return {}

    def novelty(self, analysis: Analysis, calibration: Arrays) -> float:
        """A score that is larger for a video that is more likely to hold an unknown action.

        Args:
            analysis: One video in NumPy: `attention` (T,), `activations` (T, C + 1),
                `class_scores` (C,), and its part of the head's arrays as `head`.
            calibration: What `fit` returned.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `novelty`.")

    def calibrate(self, trained: Analysed, held_out: Analysed) -> Arrays:
        """The arrays that `decode` needs. τ comes from held-out videos if there are any."""
        fitted = self.fit(trained.analyses, trained.videos.labels)
        analyses = held_out.analyses or trained.analyses
        novelties = np.array([self.novelty(analysis, fitted) for analysis in analyses])
        return fitted | {"threshold": np.float64(decision.quantile95(novelties))}

    def with_share(self, calibration: Arrays, share: float) -> Arrays:
        """A calibration that calls this share of known segments unknown, if the method has one."""
        raise NotImplementedError

    @classmethod
    def check_takes_share(cls, name: str) -> None:
        """Refuses a share of unknown segments for a method that does not define `with_share`."""
        if cls.with_share is Method.with_share:
            raise InputError(
                f"The method {name} has a fixed threshold for unknown actions, so unknown cannot "
                "be a share. Give auto or off, or train with the method exemplar."
            )

    def unknown_bonus(self, novelty: float) -> float:
        """Maps a video's novelty to the u in [0, 1] that its unknown proposals' scores include."""
        return novelty

    def judge(self, analyses: Sequence[Analysis], calibration: Arrays) -> list[Analysis]:
        """Work for `decode` that is faster on many videos at once. It gets what this returns."""
        return list(analyses)

    def decode(self, analysis: Analysis, calibration: Arrays) -> VideoPrediction:
        """The video's detections, in its own rows."""
        scores, novelty = analysis.class_scores, self.novelty(analysis, calibration)
        closed_set = self.backbone.closed_set(analysis)
        chosen = decision.choose_classes(scores, novelty, calibration["threshold"], closed_set)
        detections = self.backbone.propose(analysis, chosen, self.unknown_bonus(novelty))
        return VideoPrediction(detections, chosen, scores, novelty)

    def decode_known(
        self, analysis: Analysis, calibration: Arrays, chosen: Sequence[int] | None = None
    ) -> VideoPrediction:
        """Detections of the given known classes, or of the likely ones in a closed set."""
        chosen = self.backbone.closed_set(analysis) if chosen is None else tuple(chosen)
        detections = self.backbone.propose(analysis, chosen, 0.0)
        novelty = self.novelty(analysis, calibration)
        return VideoPrediction(detections, chosen, analysis.class_scores, novelty)

    def probabilities(self, analysis: Analysis, calibration: Arrays) -> Float[np.ndarray, "rows C"]:
        """The curves that segments are cut from."""
        return self.backbone.probabilities(analysis)

    def describe(
        self, analysis: Analysis, bounds: Float[np.ndarray, "N 2"], calibration: Arrays
    ) -> Float[np.ndarray, "N E"] | None:
        """Vectors that point alike for alike segments, by which the report groups unknown ones."""
        return None


def coupled_adam(learning_rate: float, weight_decay: float) -> optax.GradientTransformation:
    """Adam with L2 added to the gradient, as in PyTorch. AdamW would hardly decay at all here."""
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.adam(learning_rate))
