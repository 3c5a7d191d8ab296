"""The Flax modules and losses of DeNet, on plain arrays. See docs/extending.md.

Shapes use B examples, T snippets of F channels, S words of E channels, D hidden channels and K
samples. A moment is (start, end), as shares of its video. These arguments mean the same wherever
they appear:

    words: (B, S, E), the sentence's word vectors.
    relation: (B, S), true on its nouns and verbs.
    valid, word_mask: (B, T) and (B, S), false on the padding after a video's or sentence's end.
    train: Turns on dropout and sampling, from the "dropout" random stream, and batch statistics.
    example_mask: (B,), false on fillers that only round up the batch.
    axis_name: The `pmap` or `shard_map` axis over which the batch is split.
    noise: How this package's own trainer gives `train` and a random key for each example.
"""

from grounding_jax.grounding.models.denet.layers import (
    Regression,
    RegressionBranch,
    TemporalBlock,
    fuse,
)
from grounding_jax.grounding.models.denet.losses import attention_loss, min_loss, regression_loss
from grounding_jax.grounding.models.denet.network import DeNet, DeNetOutput, Prediction
from grounding_jax.grounding.models.encoders import SentenceEncoder, VideoEncoder

__all__ = [
    "DeNet",
    "DeNetOutput",
    "Prediction",
    "Regression",
    "RegressionBranch",
    "SentenceEncoder",
    "TemporalBlock",
    "VideoEncoder",
    "attention_loss",
    "fuse",
    "min_loss",
    "regression_loss",
]
