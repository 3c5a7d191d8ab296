"""The contender for proposals, NMS and mAP."""

import os
import pathlib
from typing import Any

import numpy as np

from benchmarks import postprocessing
from benchmarks.speed import data
from benchmarks.speed.contest import Contender
from owtal_jax.core import annotations
from owtal_jax.core.annotations.records import Segment, Video


def generated_videos() -> list[Video]:
    """212 videos of THUMOS-14's lengths, with an action of a few seconds in every 14."""
    rng, videos = np.random.default_rng(0), []
    for index, duration_s in enumerate(data.durations(data.THUMOS_S, 212)):
        labels = sorted({f"class{index % 20:02}", f"class{(index + (index % 7 == 0)) % 20:02}"})
        starts = np.arange(0, duration_s - 8, 14)
        segments = [Segment(s, s + rng.uniform(1, 8), rng.choice(labels).item()) for s in starts]
        videos.append(Video(str(index), "test", duration_s, tuple(labels), tuple(segments)))
    return videos


class Scoring(Contender):
    """THUMOS-14's test set, each video looped `times`. The network's outputs are generated."""

    def __init__(self, times: int) -> None:
        if reference := os.environ.get("OWTAL_REFERENCE_DATA"):
            path = pathlib.Path(reference, "data/annotations/thumos14/Thumos14reduced-Annotations")
            videos = annotations.select(annotations.read_videos([path]), ["test"], str(path))
        else:
            videos = generated_videos()
        self._facts = {"annotations": "real" if reference else "generated"}
        self._videos = [postprocessing.looped(video, times) for video in videos]
        self._propose = postprocessing.proposer(self._videos)

    def turn(self) -> int:
        metrics = postprocessing.measure(self._propose(), self._videos, "snippet")
        self._facts["detections"] = metrics["detections"]
        return 1

    def facts(self) -> dict[str, Any]:
        return self._facts
