"""Extracted features. Up to a5494ef, they kept their video's folder only if its name recurred."""

import contextlib
import pathlib

from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import extracted, video_files


def adopt_flat_features(flat: pathlib.Path, target: pathlib.Path, video: pathlib.Path) -> None:
    """Moves the video's features to `target`, so that they are not made and listed twice."""
    if target.exists() or not flat.exists():
        return
    with contextlib.suppress(InputError):  # Extraction names what is wrong with either file.
        if (record := extracted.read_record(flat)) and record.stamp == video_files.stamp(video):
            target.parent.mkdir(parents=True, exist_ok=True)
            flat.replace(target)
