"""The config sections that both tasks have. docs/settings.md explains each key."""

import dataclasses
from typing import TypeVar

from owtal_jax.core.config.settings import setting
from owtal_jax.core.errors import InputError


@dataclasses.dataclass(frozen=True)
class TrainOptions:
    steps: int | None = setting(None, at_least=1)
    batch_size: int | None = setting(None, at_least=1)
    checkpoint_every: int = setting(250, at_least=1)
    keep_checkpoints: int = setting(3, at_least=2)
    log_every: int = setting(10, at_least=1)
    precision: str = setting("float32", choices=("float32", "bfloat16"))


@dataclasses.dataclass(frozen=True)
class DataOptions:
    features: tuple[str, ...] = ()
    test_features: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    test_annotations: tuple[str, ...] = ()
    durations: tuple[str, ...] = ()
    train_subsets: tuple[str, ...] = ("train",)
    test_subsets: tuple[str, ...] = ("test",)
    group_by: str | None = None
    fps: float | None = setting(None, above=0)
    stride_s: float | None = setting(None, above=0)
    offset_s: float = setting(0.0, at_least=0)
    extractor: str | None = None
    extractor_version: int | None = setting(None, at_least=1)
    scale: float | None = setting(None, above=0)
    skip_missing: bool = True
    generated: bool = False
    how_to_obtain: str = ""


Data = TypeVar("Data", bound=DataOptions)


@dataclasses.dataclass(frozen=True)
class RuntimeOptions:
    """Where and how a run executes. None of these changes its result beyond rounding."""

    platform: str = setting("auto", choices=("auto", "cpu", "gpu", "tpu"))
    devices: int | None = setting(None, at_least=1)
    input: str = setting("auto", choices=("auto", "cached", "streamed"))
    steps_per_dispatch: int | None = setting(None, at_least=1)
    shard_dir: str | None = None
    cluster: bool = False
    coordinator: str | None = None
    processes: int | None = setting(None, at_least=1)
    process_id: int | None = setting(None, at_least=0)

    def __post_init__(self) -> None:
        is_set = [
            value is not None for value in (self.coordinator, self.processes, self.process_id)
        ]
        if any(is_set) and not (all(is_set) and (self.process_id or 0) < (self.processes or 0)):
            raise InputError(
                "Give all of runtime.coordinator, .processes and a smaller .process_id, or none."
            )
        if self.devices and (self.cluster or self.coordinator):
            raise InputError("runtime.devices is for one process; a cluster uses all its devices.")


def is_operational(key: str) -> bool:
    """Whether a setting leaves the trained weights alone, whatever its value."""
    return key.startswith(("runtime.", "evaluation.")) or key in (
        "train.checkpoint_every",
        "train.keep_checkpoints",
        "train.log_every",
    )
