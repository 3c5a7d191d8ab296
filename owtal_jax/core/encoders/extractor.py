"""The settings that turn a video into features, as features and saved models record them."""

import dataclasses
import math
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from owtal_jax.core import crop
from owtal_jax.core.crop import Crop
from owtal_jax.core.encoders import motion, pretrained
from owtal_jax.core.encoders.decoding import Header
from owtal_jax.core.errors import InputError


class Version(NamedTuple):
    default_encoder: str
    motion_width: int


# Add one with any change to decoding, resizing or the motion stream that alters the features.
# The first cuts the middle from a frame where its encoder was trained so, and is all in float32.
VERSIONS = {
    1: Version(pretrained.DINOV2, motion.WIDTH),
    2: Version(pretrained.XCLIP, 98 + motion.WIDTH),
}
VERSION = max(VERSIONS)
DEFAULT_STRIDE_S = 0.5
STRIDE_LIMITS_S = (0.01, 3600.0)

# Motion is measured over about this time, whatever the frame rate.
_STEP_S = 0.125
_MAX_STEPS = 8

# For one core of the machine in docs/results.md.
_OPERATIONS_PER_S = {"float32": 60e9, "bfloat16": 150e9}
_DECODED_PIXELS_PER_S = 500e6


@dataclasses.dataclass(frozen=True)
class Extractor:
    """Equal extractors give the same features, wherever their encoder is stored."""

    encoder: str = dataclasses.field(compare=False)
    checksum: str
    stride_s: float
    version: int = VERSION
    crop: Crop = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "crop", crop.checked(self.crop, "The crop"))
        low, high = STRIDE_LIMITS_S
        if not (math.isfinite(self.stride_s) and low <= self.stride_s <= high):
            raise InputError(
                f"The stride for video files is {self.stride_s} s; give {low:g} to {high:g} s."
            )

    @classmethod
    def of(
        cls,
        encoder: str | None,
        stride_s: float | None,
        version: int | None = None,
        crop: Crop = (),
    ) -> "Extractor":
        """Downloads the encoder if need be. What is not given takes its default."""
        if (version := VERSION if version is None else version) not in VERSIONS:
            raise InputError(f"There is no extractor version {version}. Give 1 to {VERSION}.")
        found = pretrained.find(encoder or VERSIONS[version].default_encoder)
        stride_s = DEFAULT_STRIDE_S if stride_s is None else float(stride_s)
        return cls(found.name, found.checksum, stride_s, version, crop)

    @property
    def motion_width(self) -> int:
        return VERSIONS[self.version].motion_width

    @property
    def steps(self) -> int:
        """The even number of parts that a snippet's frames divide it into."""
        return 2 * min(max(round(self.stride_s / _STEP_S / 2), 1), _MAX_STEPS // 2)

    @property
    def key(self) -> str:
        part = f"-crop{crop.text(self.crop)}" if self.crop else ""
        return f"{self.checksum}-{self.stride_s!r}s-v{self.version}{part}"

    @property
    def flags(self) -> str:
        """Those with which `extract` makes these features."""
        return (
            f"--extractor={shlex.quote(self.encoder)} --stride_s={self.stride_s:g} "
            f"--extractor_version={self.version}"
        ) + (f" --crop={crop.text(self.crop)}" if self.crop else "")

    def open_encoder(self) -> pretrained.Encoder:
        """The encoder's files, if they and this release still give these features."""
        version = self.version if self.version in VERSIONS else None
        if (here := Extractor.of(self.encoder, self.stride_s, version, self.crop)) != self:
            raise InputError(
                f"The model expects features of {self}, but this machine would make those of "
                f"{here}. Use the encoder and release that it was trained with, or train again."
            )
        return pretrained.find(self.encoder)

    def cpu_seconds(self, videos: Sequence[Header]) -> float:
        """A rough estimate of the CPU time that extraction takes."""
        encoder = pretrained.find(self.encoder)
        dtype = "bfloat16" if self.version > 1 and pretrained.cpu_has_bfloat16() else "float32"
        operations = encoder.frames_per_snippet(self.steps) * encoder.operations_per_frame
        snippet_s = operations / _OPERATIONS_PER_S[dtype]
        return sum(
            video.duration_s
            * (snippet_s / self.stride_s + video.pixels_per_s / _DECODED_PIXELS_PER_S)
            for video in videos
        )

    def __str__(self) -> str:
        return (
            f"{self.encoder} (checksum {self.checksum}) every {self.stride_s:g} s, "
            f"extractor version {self.version}"
        ) + (f", cropped to {crop.text(self.crop)}" if self.crop else "")
