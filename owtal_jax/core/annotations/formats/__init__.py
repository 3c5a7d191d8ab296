"""Label formats: one module each, and one line in a table here."""

from typing import Protocol

from etils import epath

from owtal_jax.core.annotations.formats import (
    action_lists,
    activitynet,
    activitynet_captions,
    boris_tabular,
    charades_sta,
    class_folders,
    cvat,
    deepethogram,
    elan,
    elan_text,
    frame_labels,
    label_studio,
    label_table,
    moment_detr,
    multithumos,
    query_table,
    subtitle_labels,
    subtitle_queries,
    tacos,
    thumos_reduced,
    thumos_text,
    via,
    youcook2,
)
from owtal_jax.core.annotations.options import LabelOptions
from owtal_jax.core.annotations.records import Query, Record, Video


class Format(Protocol[Record]):
    """A module that recognises and reads one format."""

    NAME: str

    def matches(self, path: epath.Path) -> bool: ...

    def read(self, path: epath.Path, options: LabelOptions) -> list[Record]: ...


# The first that matches is read.
FORMATS: tuple[Format[Video], ...] = (
    cvat,
    via,
    boris_tabular,
    elan_text,
    thumos_reduced,
    thumos_text,
    multithumos,
    activitynet,
    action_lists,
    label_studio,
    elan,
    deepethogram,
    frame_labels,
    subtitle_labels,
    label_table,
    class_folders,
)
QUERY_FORMATS: tuple[Format[Query], ...] = (
    moment_detr,
    tacos,
    activitynet_captions,
    youcook2,
    subtitle_queries,
    query_table,
    charades_sta,
)
