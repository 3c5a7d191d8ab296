"""Finds a run's video files for the report. Apart from it, as feature sources may import JAX."""

import logging
import pathlib
from collections.abc import Mapping, Sequence

from owtal_jax.core.errors import InputError
from owtal_jax.core.features.sources import FeatureSource

logger = logging.getLogger(__name__)


def video_files(paths: Sequence[str], keys: Mapping[str, str]) -> dict[str, pathlib.Path]:
    """The files that are still there. `keys` maps the annotated ids to those under the paths."""
    try:
        videos = FeatureSource(paths).videos
    except InputError as error:
        logger.warning("The report has no pictures. %s", error)
        return {}
    found = videos.files if videos else {}
    return {video: found[key] for video, key in keys.items() if key in found}
