"""The config: its sections, defaults and checked form. docs/settings.md is made from them."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict, config_dict

from owtal_jax.core.config import options, settings
from owtal_jax.core.config.options import RuntimeOptions, TrainOptions
from owtal_jax.core.config.settings import setting
from owtal_jax.localization import TASK, models
from owtal_jax.localization.decoding.options import DecodingOptions, unknown_share
from owtal_jax.localization.metrics.settings import PROTOCOLS, TOP_K_RULES, UNLISTED, Scoring
from owtal_jax.localization.models.base import LanguageOptions


@dataclasses.dataclass(frozen=True)
class DataOptions(options.DataOptions):
    """What localization adds to the `data` section.

    Attributes:
        streams: 2 splits the channels into two streams.
        with_change: Appends a lone stream's time derivative; by default only for our methods.
        unknown: Classes held out of training.
        keep_mixed: Trains on videos with both known and held-out classes, as CELL does.
        supervision: With `auto`, `exemplar` also learns from points and segments.
        use_rejections: `exemplar` also learns that rejected stretches do not show their class.
        test_prefers_segments: A drawn test set takes videos with segments first.
        unlisted: Videos of `test_features` with no row hold no action, or are not scored.
    """

    streams: int = setting(1, at_least=1, below=3)
    with_change: bool | None = None
    unknown: tuple[str, ...] = ()
    keep_mixed: bool = False
    supervision: str = setting("tags", choices=("tags", "auto"))
    use_rejections: bool = False
    test_prefers_segments: bool = True
    unlisted: str | None = setting(None, choices=UNLISTED)


@dataclasses.dataclass(frozen=True)
class CalibrationOptions:
    """The videos that set τ, the threshold for unknown.

    Attributes:
        held_out: Share of training videos kept back to set the unknown threshold; by default 0,
            as in the paper, or 0.15 for `cell_segment`.
    """

    held_out: float | None = setting(None, at_least=0, below=1)


@dataclasses.dataclass(frozen=True)
class EvaluationOptions:
    """How the test set is scored.

    Attributes:
        protocol: `snippet` rounds times to the stride.
        tiou: Thresholds of AP.
        top_k: Also scores each video's best K detections.
        top_k_rule: How those are picked.
        closed_set: The model never answers unknown.
        exclude: Drops test videos with these classes.
    """

    protocol: str = setting("seconds", choices=PROTOCOLS)
    tiou: tuple[float, ...] = Scoring.tiou
    top_k: tuple[int, ...] = ()
    top_k_rule: str = setting("quota", choices=TOP_K_RULES)
    closed_set: bool = False
    exclude: tuple[str, ...] = ()


_SECTIONS: dict[str, type] = {
    "train": TrainOptions,
    "data": DataOptions,
    "language": LanguageOptions,
    "calibration": CalibrationOptions,
    "decoding": DecodingOptions,
    "evaluation": EvaluationOptions,
    "runtime": RuntimeOptions,
}


def is_decoding(key: str) -> bool:
    """Whether a setting only turns scores into segments, and so can change without training."""
    return key.startswith("decoding.") or key == "co2net.class_threshold"


def all_sections() -> dict[str, type]:
    return _SECTIONS | models.BACKBONES.sections() | models.METHODS.sections()


def default_config() -> ConfigDict:
    """Every setting, at the CELL paper's value where it has one. Recipes start from this."""
    unset = config_dict.placeholder(str)
    return settings.build_config(TASK, all_sections(), backbone=unset, method="cell")


@dataclasses.dataclass(frozen=True)
class Settings:
    """A config after checking. `backbone` and `method` are each a name with its options."""

    seed: int
    backbone: tuple[str, Any]
    method: tuple[str, Any]
    train: TrainOptions
    data: DataOptions
    language: LanguageOptions
    calibration: CalibrationOptions
    decoding: DecodingOptions
    evaluation: EvaluationOptions
    runtime: RuntimeOptions

    @classmethod
    def of(cls, config: ConfigDict) -> "Settings":
        method = models.METHODS.chosen(config)
        kind = models.METHODS.configured(method[0])
        parts = (models.backbones_under(kind).chosen(config, kind.default_backbone), method)
        checked = cls(
            settings.read_seed(config), *parts, **settings.read_sections(config, _SECTIONS)
        )
        checked.scoring()
        if unknown_share(checked.decoding.unknown):
            kind.check_takes_share(method[0])
        return checked

    def scoring(self) -> Scoring:
        chosen = self.evaluation
        return Scoring(chosen.protocol, chosen.tiou, chosen.top_k, chosen.top_k_rule)
