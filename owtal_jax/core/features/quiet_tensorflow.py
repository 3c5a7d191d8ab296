"""Imports TensorFlow for input only: without its chatter, and away from the accelerator."""

import contextlib
import importlib.util
import logging
import os
from collections.abc import Iterator
from typing import Any

from owtal_jax.core.errors import InputError


def is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("tensorflow", "tensorflow_datasets"))


def _is_news(record: logging.LogRecord) -> bool:
    """TFDS warns of its own use of a deprecated field whenever it decodes an array."""
    return "FeatureConnector.dtype" not in record.getMessage()


def _is_not_an_exception(record: logging.LogRecord) -> bool:
    return not isinstance(record.msg, Exception)


@contextlib.contextmanager
def _explaining(package: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A package that does not fit its neighbours raises anything.
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(
            f"{package} cannot be imported ({type(error).__name__}: {cause}). "
            f"Mend what that names, or reinstall {package} in a new virtual environment."
        ) from error


def import_tfds() -> Any:
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":  # Importing JAX sets it to 1.
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import absl.logging

    logger = absl.logging.get_absl_logger()
    logger.addFilter(_is_news)
    # TFDS only logs a failure of its own import. Importing the part that failed raises it.
    logger.addFilter(_is_not_an_exception)
    try:
        with _explaining("tensorflow-datasets"):
            import tensorflow_datasets as tfds
            import tensorflow_datasets.public_api
    finally:
        logger.removeFilter(_is_not_an_exception)
    # Otherwise every builder asks a public bucket whether it knows this data set.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


def import_tensorflow() -> Any:
    import_tfds()
    with _explaining("TensorFlow"):
        import tensorflow as tf

    if tf.config.get_visible_devices("GPU"):
        tf.config.set_visible_devices([], "GPU")
    return tf
