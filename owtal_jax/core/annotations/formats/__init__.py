"""Label formats: one module each, and one line in a table here."""

from typing import Protocol

from etils import epath

from owtal_jax.core.annotations.formats import (
    activitynet,
    activitynet_captions,
    boris_tabular,
    charades_sta,
    class_folders,
    cvat,
    elan,
    elan_text,
    label_studio,
    label_table,
    moment_detr,
    query_table,
    thumos_reduced,
    thumos_text,
    via,
)
from owtal_jax.core.annotations.records import Query, Record, Video


class Format(Protocol[Record]):
    """A module that recognises and reads one format.

    Its `read` is also given `group_by` and `fps`, if it has keywords of those names.
    """

    NAME: str

    def matches(self, path: epath.Path) -> bool: ...

    def read(self, path: epath.Path) -> list[Record]: ...


# The first that matches is read.
FORMATS: tuple[Format[Video], ...] = (
    cvat,
    via,
    boris_tabular,
    elan_text,
    thumos_reduced,
    thumos_text,
    activitynet,
    label_studio,
    elan,
    class_folders,
    label_table,
)
QUERY_FORMATS: tuple[Format[Query], ...] = (
    moment_detr,
    activitynet_captions,
    query_table,
    charades_sta,
)
