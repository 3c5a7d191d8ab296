"""The features that a model expects, and the preprocessing that training and prediction share."""

import dataclasses
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Annotated, Any, TypedDict

import msgspec
import numpy as np
from jaxtyping import Float

from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.errors import InputError

_OTHER_SCALE = 5  # Features that are this many times larger or smaller are of another kind.

_Width = Annotated[int, msgspec.Meta(ge=1)]


class FeatureDescription(TypedDict):
    """A FeatureSpec less its arrays, as model.json records it."""

    source_widths: Annotated[tuple[_Width, ...], msgspec.Meta(min_length=1)]
    with_change: bool
    stride_s: Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)] | None
    extractor: Extractor | None
    offset_s: Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]
    magnitudes: tuple[float, ...]


@dataclasses.dataclass(frozen=True)
class FeatureSpec:
    """How stored rows become a network's input.

    Attributes:
        source_widths: The channels of each stored stream, in order.
        with_change: Whether the rows' change over time is appended as a second stream.
        offset, scale: The input is (rows − offset) × scale, for all channels or for each.
        extractor: What made the rows from video files; None if they were made elsewhere.
        offset_s: The time at which the first row starts.
        magnitudes: Each stored stream's root mean square in training, unless `offset` and `scale`
            tell it.
    """

    source_widths: tuple[int, ...]
    with_change: bool = False
    stride_s: float | None = None
    offset: Float[np.ndarray, " #D"] = dataclasses.field(default_factory=lambda: np.zeros(1, "f4"))
    scale: Float[np.ndarray, " #D"] = dataclasses.field(default_factory=lambda: np.ones(1, "f4"))
    extractor: Extractor | None = None
    offset_s: float = 0.0
    magnitudes: tuple[float, ...] = ()

    @property
    def stream_widths(self) -> tuple[int, ...]:
        return self.source_widths * 2 if self.with_change else self.source_widths

    @property
    def width(self) -> int:
        return sum(self.stream_widths)

    @property
    def expected(self) -> str:
        """The stored features, in words."""
        widths = " + ".join(map(str, self.source_widths))
        return f"rows of {widths}" + (f" from {self.extractor}" if self.extractor else "")

    def reading(self, made: Extractor) -> "FeatureSpec":
        """The spec for features of this extractor. A trained model has only its own."""
        return self

    def prepare(self, rows: Float[np.ndarray, "T stored"], where: str) -> Float[np.ndarray, "T D"]:
        if rows.shape[1] != sum(self.source_widths):
            raise InputError(
                f"{where} has {rows.shape[0]} rows of {rows.shape[1]} channels, but the model "
                f"expects {self.expected}. Use the kind of features that it was trained on."
            )
        return self.inputs_at(rows, np.arange(len(rows)))

    def inputs_at(self, stored: Any, rows: Any, xp: ModuleType = np) -> Any:
        """The input at some rows of one video. `xp` is NumPy, or TensorFlow's version of it."""

        def take(at: Any) -> Any:
            return xp.asarray(xp.take(stored, at, axis=0), np.float32)

        inputs = take(rows)
        if self.with_change:  # Central differences, which are one-sided at the ends.
            last = xp.size(stored) // stored.shape[1] - 1
            before, after = xp.maximum(rows - 1, 0), xp.minimum(rows + 1, last)
            apart = xp.asarray(xp.maximum(after - before, 1), np.float32)[..., None]
            inputs = xp.concatenate([inputs, (take(after) - take(before)) / apart], axis=-1)
        if self.offset.any() or (self.scale != 1).any():
            inputs = (inputs - self.offset) * self.scale
        return inputs

    def scale_fault(self, rows: Float[np.ndarray, "T stored"]) -> str | None:
        """In words, if a stream's values are far larger or smaller than they were in training."""
        usual, width = self.magnitudes, sum(self.source_widths)
        if not usual and len(self.scale) > 1:
            squares = np.square(self.offset, dtype=float) + np.square(self.scale, dtype=float) ** -1
            usual = self._magnitudes(squares[:width])
        own = self._magnitudes(_mean_squares(rows))
        for stream, (found, wanted) in enumerate(zip(own, usual, strict=False), 1):
            if wanted and not wanted / _OTHER_SCALE < found < wanted * _OTHER_SCALE:
                return (
                    f"values{f' in stream {stream}' * (len(own) > 1)} of about {found:.2g} (root "
                    f"mean square), but the model was trained on ones of about {wanted:.2g}"
                )
        return None

    def _magnitudes(self, squares: Float[np.ndarray, " stored"]) -> tuple[float, ...]:
        streams = np.split(squares, np.cumsum(self.source_widths)[:-1])
        return tuple(float(f"{np.sqrt(stream.mean()):.4g}") for stream in streams)

    def scaled(
        self, scale: float, videos: Iterable[Float[np.ndarray, "T stored"]] = ()
    ) -> "FeatureSpec":
        """With one scale for all channels, and the magnitudes of these videos."""
        squares = list(map(_mean_squares, videos))
        magnitudes = self._magnitudes(np.mean(squares, axis=0)) if squares else ()
        return dataclasses.replace(self, scale=np.full(1, scale, "f4"), magnitudes=magnitudes)

    def standardized(self, videos: Iterable[Float[np.ndarray, "T stored"]]) -> "FeatureSpec":
        """Centres each channel on these videos, and gives it about unit variance."""
        count, total, squares = 0, np.zeros(self.width), np.zeros(self.width)
        for video in videos:
            rows = self.prepare(video, "A training video").astype(np.float64)
            count += len(rows)
            total += rows.sum(axis=0)
            squares += np.square(rows).sum(axis=0)
        mean = total / count
        deviation = np.sqrt(np.maximum(squares / count - mean**2, 0.0))
        # The floor keeps a nearly constant channel from being blown up into noise.
        for stream in np.split(deviation, np.cumsum(self.stream_widths)[:-1]):
            varying = stream[stream > 1e-12]
            np.maximum(stream, 0.1 * np.median(varying) if len(varying) else 1.0, out=stream)
        return dataclasses.replace(
            self, offset=mean.astype("f4"), scale=(1 / deviation).astype("f4")
        )

    def description(self) -> dict[str, Any]:
        plain = {k: v for k, v in vars(self).items() if not isinstance(v, np.ndarray)}
        return plain | {"extractor": self.extractor and dataclasses.asdict(self.extractor)}

    def arrays(self) -> dict[str, np.ndarray]:
        return {"offset": self.offset, "scale": self.scale}

    @classmethod
    def restore(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "FeatureSpec":
        spec = cls(**msgspec.convert(description, FeatureDescription), **arrays)
        if spec.scale.size not in (1, spec.width):
            raise InputError(
                f"features describes {spec.width} channels, but its arrays have {spec.scale.size}. "
                "Copy the model again."
            )
        return spec


def _mean_squares(rows: Float[np.ndarray, "T D"]) -> Float[np.ndarray, " D"]:
    """In float64, without a copy of a long video."""
    return np.einsum("td,td->d", rows, rows, dtype=float) / len(rows)
