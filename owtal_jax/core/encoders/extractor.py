"""The settings that turn a video into features, as features and saved models record them."""

import dataclasses
import math
from collections.abc import Sequence

from owtal_jax.core.encoders import pretrained
from owtal_jax.core.encoders.decoding import Header
from owtal_jax.core.errors import InputError

# Raise it with any change to decoding, resizing or the motion stream that alters the features.
VERSION = 1
DEFAULT_STRIDE_S = 0.5
STRIDE_LIMITS_S = (0.01, 3600.0)

# For one core of the machine in docs/speed.md.
_OPERATIONS_PER_S = 60e9
_DECODED_PIXELS_PER_S = 500e6


@dataclasses.dataclass(frozen=True)
class Extractor:
    """Equal extractors give the same features, wherever their encoder is stored."""

    encoder: str = dataclasses.field(compare=False)
    checksum: str
    stride_s: float
    version: int = VERSION

    def __post_init__(self) -> None:
        low, high = STRIDE_LIMITS_S
        if not (math.isfinite(self.stride_s) and low <= self.stride_s <= high):
            raise InputError(
                f"The stride for video files is {self.stride_s} s; give {low:g} to {high:g} s."
            )

    @classmethod
    def of(cls, encoder: str | None, stride_s: float | None) -> "Extractor":
        """Downloads the encoder if need be. What is not given takes its default."""
        found = pretrained.find(encoder or pretrained.DINOV2)
        stride_s = DEFAULT_STRIDE_S if stride_s is None else float(stride_s)
        return cls(found.name, found.checksum, stride_s)

    @property
    def key(self) -> str:
        return f"{self.checksum}-{self.stride_s!r}s-v{self.version}"

    def open_encoder(self) -> pretrained.Encoder:
        """The encoder's files, if they and this release still give these features."""
        if (here := Extractor.of(self.encoder, self.stride_s)) != self:
            raise InputError(
                f"The model expects features of {self}, but this machine would make those of "
                f"{here}. Use the encoder and release that it was trained with, or train again."
            )
        return pretrained.find(self.encoder)

    def cpu_seconds(self, videos: Sequence[Header]) -> float:
        """A rough estimate of the CPU time that extraction takes."""
        row_s = pretrained.find(self.encoder).operations_per_row / _OPERATIONS_PER_S
        return sum(
            video.duration_s * (row_s / self.stride_s + video.pixels_per_s / _DECODED_PIXELS_PER_S)
            for video in videos
        )

    def __str__(self) -> str:
        return (
            f"{self.encoder} (checksum {self.checksum}) every {self.stride_s:g} s, "
            f"extractor version {self.version}"
        )
