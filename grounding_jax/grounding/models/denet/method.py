"""DeNet as the paper trains it, with settings for every variant of its ablations."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import optax
from jaxtyping import Array, Float, Int

from grounding_jax.grounding.models.base import Method, Sampled
from grounding_jax.grounding.models.denet import losses
from grounding_jax.grounding.models.denet.layers import Regression
from grounding_jax.grounding.models.denet.network import DeNet, DeNetOutput
from grounding_jax.grounding.models.encoders import Phrases
from grounding_jax.grounding.types import Answer
from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.layers.noise import Noise


@dataclasses.dataclass(frozen=True)
class DeNetOptions:
    """The paper's DeNet.

    Attributes:
        max_rows: A video of more snippets is sampled evenly.
        width: The hidden width.
        blocks: Temporal blocks in each branch (Figure 6).
        kernel_width: The convolutions' odd width, in snippets.
        heads: Attention heads.
        dropout: In the video encoder.
        position: Embeds each snippet's relative position.
        norm: `channels` normalises each snippet; `frobenius` reads Eq. 4 and 5 literally.
        decouple: False is Table 4's "w/o PoS".
        gaussian: `relation` and `both` are Table 4's "Relation" and "All".
        regress: `boundary` and `centre_width` are Table 5's "Boundary" and "Centerness".
        shared_branch: True is Table 5's "Single".
        min_loss: False is Table 5's "w/o min-loss".
        train_samples: K in training.
        samples: K in inference.
        train_deviation: σ in training.
        deviation: σ in inference.
        clusters: N, the number of K-means centroids.
        multi_weight: λ of Eq. 13.
        learning_rate: Of Adam.
    """

    max_rows: int = setting(128, at_least=1)
    width: int = setting(512, at_least=2)
    blocks: int = setting(3, at_least=0)
    kernel_width: int = setting(15, at_least=1)
    heads: int = setting(4, at_least=1)
    dropout: float = setting(0.5, at_least=0, below=1)
    position: bool = True
    norm: str = setting("channels", choices=("channels", "frobenius"))
    decouple: bool = True
    gaussian: str = setting("modified", choices=("modified", "relation", "both"))
    regress: str = setting("both", choices=("both", "boundary", "centre_width"))
    shared_branch: bool = False
    min_loss: bool = True
    train_samples: int = setting(5, at_least=1)
    samples: int = setting(200, at_least=1)
    train_deviation: float = setting(1.0, at_least=0)
    deviation: float = setting(2.0, at_least=0)
    clusters: int = setting(5, at_least=1)
    multi_weight: float = setting(0.02, at_least=0)
    learning_rate: float = setting(4e-4, above=0)

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.heads:
            raise InputError(f"denet.width must be even and a multiple of the {self.heads} heads.")
        if self.kernel_width % 2 == 0:
            raise InputError("denet.kernel_width must be odd.")
        if self.samples < self.clusters:
            raise InputError(f"denet.samples must be at least the {self.clusters} clusters.")


class BatchDeNet(DeNet):
    """DeNet with the interface of `Method.network`."""

    def __call__(self, batch: Batch, noise: Noise) -> DeNetOutput:  # type: ignore[override]
        given: dict[str, Any] = {**batch.inputs, "noise": noise, "axis_name": batch.axis}
        return super().__call__(
            batch.features, valid=batch.valid, example_mask=batch.example_mask, **given
        )

    def encode(self, batch: Batch) -> Float[Array, "B T D"]:
        return self.video(batch.features, batch.valid)

    def validation_outputs(self, batch: Batch) -> Float[Array, "B 2"] | dict[str, Array]:
        return self._single(*self._encoded(batch)).moment()

    def answer(self, batch: Batch) -> dict[str, Array]:
        return self._predict(*self._encoded(batch), self.samples)._asdict()

    def _encoded(self, batch: Batch) -> tuple[Array, Array, Phrases]:
        sentence = (batch.inputs[name] for name in ("words", "relation", "word_mask"))
        return batch.features, batch.valid, self.sentence(*sentence)


class DeNetMethod(Method):
    section = "denet"
    Options: ClassVar[type] = DeNetOptions
    Module: ClassVar[type[BatchDeNet]] = BatchDeNet
    options: DeNetOptions

    def network(self) -> BatchDeNet:
        """Each attribute of the module is the option of the same name."""
        names = {field.name for field in dataclasses.fields(self.Module)}
        return self.Module(**{k: v for k, v in vars(self.options).items() if k in names})

    def optimizer(self, steps: int) -> optax.GradientTransformation:
        return optax.adam(self.options.learning_rate)

    def view(self, snippets: int, offset: float = 0.5) -> Int[np.ndarray, " T"]:
        """Every snippet or, of a longer video, `max_rows` evenly spaced ones."""
        kept = min(snippets, self.options.max_rows)
        return np.minimum((np.arange(kept) + offset) * snippets // kept, snippets - 1).astype(int)

    def example(
        self, snippets: int, moment: Float[np.ndarray, " 2"], rng: np.random.Generator, index: int
    ) -> Sampled:
        return self.view(snippets, rng.random()), moment

    def padded_length(self, snippets: int) -> int:
        step = 16 if 32 < snippets <= 64 else 32
        return min(-(-snippets // step) * step, self.options.max_rows)

    def loss(self, outputs: DeNetOutput, batch: Batch) -> Terms:
        """Eq. 13."""
        single, moment = outputs.single, batch.targets["moment"]
        return {
            "regression": Term(batch.mean(losses.regression_loss(single, moment))),
            "attention": Term(batch.mean(losses.attention_loss(single, moment, batch.valid))),
            "multi": Term(self._multi_loss(outputs.samples, batch), self.options.multi_weight),
        }

    def _multi_loss(self, samples: Regression, batch: Batch) -> Float[Array, ""]:
        each = losses.sample_losses(samples, batch.targets["moment"], batch.valid)
        return batch.mean(each.min(axis=0) if self.options.min_loss else each.mean(axis=0))

    def decode(self, outputs: Mapping[str, np.ndarray], snippets: int) -> Answer:
        """The single output replaces its nearest centroid, and the rest follow by distance."""
        distances = np.linalg.norm(outputs["centroids"] - outputs["single"], axis=1)
        scored = np.column_stack([outputs["centroids"], outputs["shares"]]).astype(np.float64)
        centroids = scored[np.argsort(distances, kind="stable")]
        ranked = centroids.copy()
        ranked[0, :2] = outputs["single"]
        return Answer(ranked, centroids)
