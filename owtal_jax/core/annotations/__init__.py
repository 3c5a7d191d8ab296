"""Annotation files of every supported format, read into the same records."""

from owtal_jax.core.annotations.annotators import read_annotators
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.reading import read_durations, read_queries, read_videos
from owtal_jax.core.annotations.records import (
    describe_defects,
    describe_unscored_points,
    describe_unscored_videos,
    select,
    without_classes,
)
