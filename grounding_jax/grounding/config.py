"""The config: its sections, defaults and checked form."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from grounding_jax.grounding import TASK, models
from grounding_jax.grounding.models.sentences import LanguageOptions
from owtal_jax.core.config import options, settings
from owtal_jax.core.config.options import RuntimeOptions, TrainOptions
from owtal_jax.core.config.settings import setting


@dataclasses.dataclass(frozen=True)
class DataOptions(options.DataOptions):
    """The videos and their queries.

    Attributes:
        boundary_noise: The most that a training moment's ends move, once, as a share of its length.
    """

    boundary_noise: float = setting(0.0, at_least=0, below=0.51)


@dataclasses.dataclass(frozen=True)
class SelectionOptions:
    """Model selection: by mean IoU or, for `denet_span`, by likelihood.

    Attributes:
        held_out: Share of training videos that select and calibrate the weights; 0 keeps the last.
        every: Steps between validations. Unset, one epoch.
    """

    held_out: float = setting(0.1, at_least=0, below=1)
    every: int | None = setting(None, at_least=1)


@dataclasses.dataclass(frozen=True)
class EvaluationOptions:
    """How test queries are scored.

    Attributes:
        annotators: Five-annotator files, for the multi-label metrics.
        beta: β, the mean IoU with the other annotations that one needs to count in R_β.
        strict_iou: A hit needs an IoU above the threshold, not just equal to it.
    """

    annotators: str | None = None
    beta: float = setting(0.5, at_least=0, below=1)
    strict_iou: bool = False


_SECTIONS: dict[str, type] = {
    "train": TrainOptions,
    "data": DataOptions,
    "language": LanguageOptions,
    "selection": SelectionOptions,
    "evaluation": EvaluationOptions,
    "runtime": RuntimeOptions,
}


def all_sections() -> dict[str, type]:
    return _SECTIONS | models.METHODS.sections()


def default_config() -> ConfigDict:
    """Every setting, at the DeNet paper's value where it has one. Recipes start from this."""
    return settings.build_config(TASK, all_sections(), method="denet")


@dataclasses.dataclass(frozen=True)
class Settings:
    """A config after checking. `method` is a name with its options."""

    seed: int
    method: tuple[str, Any]
    train: TrainOptions
    data: DataOptions
    language: LanguageOptions
    selection: SelectionOptions
    evaluation: EvaluationOptions
    runtime: RuntimeOptions

    @classmethod
    def of(cls, config: ConfigDict) -> "Settings":
        sections = settings.read_sections(config, _SECTIONS)
        return cls(settings.read_seed(config), models.METHODS.chosen(config), **sections)
