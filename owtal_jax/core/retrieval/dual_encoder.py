"""What every zero-shot model stands on: an encoder whose frames and texts share one space."""

import dataclasses

from owtal_jax.core.encoders import pretrained
from owtal_jax.core.encoders.extractor import VERSIONS, Extractor
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.retrieval.text import TextEmbedder

ZERO_SHOT = "zero-shot"


def zero_shot_encoder(model: object, default: str = pretrained.XCLIP) -> str | None:
    """The encoder that "zero-shot:ENCODER" or "zero-shot" names. None for any other model."""
    if not isinstance(model, str):
        return None
    name, _, encoder = model.partition(":")
    return (encoder or default) if name == ZERO_SHOT else None


class DualEncoder:
    """An encoder with a text tower, by its name or folder.

    Attributes:
        features: What to read videos as, for `embeddings.frame_embeddings`.
    """

    def __init__(self, name: str, stride_s: float | None = None) -> None:
        encoder = pretrained.find(name)
        self.text = TextEmbedder(encoder)  # Refuses an encoder before its weights are downloaded.
        self.name = encoder.name
        extractor = Extractor.of(encoder.name, stride_s)
        widths = encoder.width, extractor.motion_width
        self.features = _AnyVersion(widths, stride_s=extractor.stride_s, extractor=extractor)


class _AnyVersion(FeatureSpec):
    """No motion is read, and these encoders see the whole frame in every extractor version."""

    def reading(self, made: Extractor) -> FeatureSpec:
        if not self.extractor or made.version not in VERSIONS:
            return self
        extractor = dataclasses.replace(self.extractor, version=made.version)
        widths = (self.source_widths[0], extractor.motion_width)
        return dataclasses.replace(self, source_widths=widths, extractor=extractor)
