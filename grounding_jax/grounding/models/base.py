"""The seam of grounding: a method owns its network, loss, length policy and decoding.

Axis letters besides those of `Batch`: S words of a sentence, E width of a word vector,
K samples of a query.
"""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import flax.linen as nn
import numpy as np
import optax
from jaxtyping import Float, Int

from grounding_jax.grounding.types import Answer
from owtal_jax.core.intervals import iou
from owtal_jax.core.layers.batch import Batch, Terms, Variables

_EPOCHS = 100

Sampled = tuple[Int[np.ndarray, " T"], Float[np.ndarray, " 2"]]


class Method(abc.ABC):
    """Its settings are the dataclass `Options`, read from the config section named `section`.

    Moments are (start, end) as shares of the video. A batch's inputs are a sentence's `words`,
    `word_mask` and `relation` arrays.
    """

    section: ClassVar[str]
    Options: ClassVar[type]
    batch_size: ClassVar[int] = 32
    criterion: ClassVar[str] = "iou"

    def __init__(self, options: Any) -> None:
        self.options = options

    @abc.abstractmethod
    def network(self) -> nn.Module:
        """A module that is called with (batch, noise) in training, and has three more methods.

        `encode(batch)` encodes a video, whatever the query. On a batch of encoded videos,
        `answer(batch)` feeds `decode`, and `validation_outputs(batch)` feeds `validate`.
        """

    def default_steps(self, per_epoch: int) -> int:
        return _EPOCHS * per_epoch

    @abc.abstractmethod
    def optimizer(self, steps: int) -> optax.GradientTransformation: ...

    @property
    def follows_schedule(self) -> bool:
        """Whether the optimiser depends on the number of steps, which then cannot be raised."""
        return False

    @abc.abstractmethod
    def view(self, snippets: int) -> Int[np.ndarray, " T"]:
        """The snippets of a video that the network sees outside training."""

    @abc.abstractmethod
    def example(
        self, snippets: int, moment: Float[np.ndarray, " 2"], rng: np.random.Generator, index: int
    ) -> Sampled:
        """The snippets of a batch's `index`-th example, and its moment as shares of those."""

    @abc.abstractmethod
    def padded_length(self, snippets: int) -> int: ...

    @abc.abstractmethod
    def loss(self, outputs: Any, batch: Batch) -> Terms: ...

    def validate(
        self, outputs: Sequence[Any], moments: Float[np.ndarray, "N 2"], snippets: Sequence[int]
    ) -> tuple[float, Variables]:
        """The mean `criterion` on held-out moments, in [0, 1], and any state fitted to them.

        By default, each query's `validation_outputs` are its first moment.
        """
        return iou(np.array(outputs), moments).mean(), {}

    def calibrate(
        self,
        variables: Variables,
        trained_on: Float[np.ndarray, "M 2"],
        held_out: Float[np.ndarray, "N 2"],
        ask: Callable[[Variables], Sequence[Any]],
    ) -> Variables:
        """The variables to save, given the chosen ones and the training and held-out moments.

        `ask(variables)` gives the network's `answer` for each held-out moment's query.
        """
        return variables

    @abc.abstractmethod
    def decode(self, outputs: Mapping[str, np.ndarray], snippets: int) -> Answer: ...
