"""A worked example of the kinds of error in docs/metrics.md."""

import numpy as np

from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.localization.metrics.errors import KINDS, count_kinds, diagnose
from owtal_jax.localization.types import Detections

CLASSES = ("jump", "run")
JUMP, RUN, UNKNOWN = range(3)
TRUTH = (Segment(0, 10, "jump"), Segment(20, 30, "run"), Segment(40, 80, "swim"))
EXAMPLE = [
    (JUMP, 0, 8, "correct"),
    (JUMP, 0, 10, "duplicate"),
    (RUN, 26, 36, "poor bounds"),
    (JUMP, 20, 30, "wrong class"),
    (UNKNOWN, 50, 52, "poor bounds"),
    (RUN, 79, 90, "background"),
]


def ranked(rows):
    table = np.reshape([row[:3] for row in rows], (-1, 3)).astype(float)
    return Detections(table[:, 0].astype(int), table[:, 1:], -np.arange(len(rows), dtype=float))


def kinds(rows, video, tiou=0.5):
    return [KINDS[kind] for kind in diagnose(ranked(rows), video, CLASSES, [tiou])[0]]


def test_the_worked_example():
    assert kinds(EXAMPLE, Video("a", segments=TRUTH)) == [row[3] for row in EXAMPLE]
    assert kinds(EXAMPLE, Video("a", segments=TRUTH), 0.25)[2] == "correct"


def test_a_close_segment_of_another_class_outweighs_a_near_one_of_its_own():
    segments = (Segment(0, 10, "run"), Segment(8, 12, "jump"))
    rows = [(JUMP, 0, 10), (JUMP, 6, 9), (JUMP, 1, 3), (JUMP, 59, 70)]
    found = kinds(rows, Video("a", segments=segments, ambiguous=((50, 60),)))
    assert found == ["wrong class", "poor bounds", "wrong class", "ambiguous"]


def test_counts_leave_out_videos_with_tags_alone():
    videos = [
        Video("a", segments=TRUTH),
        Video("unpredicted", segments=TRUTH[:1]),
        Video("empty"),
        Video("tagged", labels=("run",)),
    ]
    found = {"a": ranked(EXAMPLE)} | dict.fromkeys(["empty", "tagged"], ranked([(RUN, 0, 1)]))
    (counts,) = count_kinds(found, videos, CLASSES, [0.5])
    assert [{k: n for k, n in zip(KINDS, row, strict=True) if n} for row in counts] == [
        {"correct": 1, "duplicate": 1, "wrong class": 1, "missed": 1},
        {"poor bounds": 1, "background": 2, "missed": 1},
        {"poor bounds": 1, "missed": 1},
    ]
