"""Imports TensorFlow for input only: without its chatter, and away from the accelerator."""

import importlib.util
import logging
import os
from typing import Any


def is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("tensorflow", "tensorflow_datasets"))


def _is_news(record: logging.LogRecord) -> bool:
    """TFDS warns of its own use of a deprecated field whenever it decodes an array."""
    return "FeatureConnector.dtype" not in record.getMessage()


def import_tfds() -> Any:
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":  # Importing JAX sets it to 1.
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import absl.logging
    import tensorflow_datasets as tfds

    absl.logging.get_absl_logger().addFilter(_is_news)
    # Otherwise every builder asks a public bucket whether it knows this data set.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


def import_tensorflow() -> Any:
    import_tfds()
    import tensorflow as tf

    if tf.config.get_visible_devices("GPU"):
        tf.config.set_visible_devices([], "GPU")
    return tf
