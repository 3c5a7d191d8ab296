"""A rough estimate of the CPU time that extraction takes."""

import math
from collections.abc import Sequence

from owtal_jax.core.encoders import pretrained
from owtal_jax.core.encoders.decoding import Header
from owtal_jax.core.encoders.extractor import Extractor

# For one core of the machine in docs/speed.md.
_OPERATIONS_PER_S = 60e9
_DECODED_PIXELS_PER_S = 500e6


def cpu_seconds(headers: Sequence[Header], extractor: Extractor) -> float:
    encoder = pretrained.find(extractor.encoder)
    tower = encoder.tower("vision")
    tokens, width = math.prod(encoder.input_size) / tower["patch_size"] ** 2, tower["hidden_size"]
    operations = tower["num_hidden_layers"] * tokens * width * (24 * width + 4 * tokens)
    encoding = operations / _OPERATIONS_PER_S / extractor.stride_s
    return sum(h.duration_s * (encoding + h.pixels_per_s / _DECODED_PIXELS_PER_S) for h in headers)
