"""Times proposals, NMS and metrics on real annotations and generated curves, in CPU seconds."""

import argparse
import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from owtal_jax.core import annotations
from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.localization.decoding.proposals import (
    CO2NET_THRESHOLDS,
    co2net_proposals,
    threshold_runs,
)
from owtal_jax.localization.decoding.suppression import hard_nms, soft_nms
from owtal_jax.localization.metrics import Scoring, score
from owtal_jax.localization.types import Predictions, VideoPrediction

STRIDE_S = 0.64
KNOWN_CLASSES = 15
LONG_VIDEO_ROWS = 100_000
T = TypeVar("T")


def timed(work: Callable[[], T], repeats: int) -> tuple[T, float]:
    """The result, and the least CPU time that it took."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def duration_s(video: Video) -> float:
    return video.duration_s or max((segment.end_s for segment in video.segments), default=60.0)


def looped(video: Video, times: int) -> Video:
    """The video played several times in a row."""
    length = duration_s(video)
    segments = tuple(
        Segment(segment.start_s + loop * length, segment.end_s + loop * length, segment.label)
        for loop in range(times)
        for segment in video.segments
    )
    return dataclasses.replace(video, duration_s=times * length, segments=segments)


def network_outputs(video: Video, classes: Sequence[str], rng: np.random.Generator) -> tuple:
    """Arguments for `co2net_proposals`, with a smooth attention that follows the annotations."""
    rows = max(1, round(duration_s(video) / STRIDE_S))
    logits = rng.normal(-0.8, 3.2, rows + 8)
    for segment in video.segments:
        logits[4 + int(segment.start_s / STRIDE_S) : 5 + int(segment.end_s / STRIDE_S)] += 3
    attention = 1 / (1 + np.exp(-np.convolve(logits, np.hanning(9) / 4, "valid")))
    chosen = {classes.index(name) if name in classes else len(classes) for name in video.labels}
    activations = rng.normal(2, 1, (rows, len(classes) + 1)).astype(np.float32)
    return attention, activations, rng.random(len(classes)), tuple(chosen or {0}), rng.random()


def proposer(videos: Sequence[Video]) -> Callable[[], Predictions]:
    """Generates the network's outputs, and gives the work that follows them."""
    classes = tuple(sorted({name for video in videos for name in video.labels})[:KNOWN_CLASSES])
    rng = np.random.default_rng(0)
    outputs = {video.id: network_outputs(video, classes, rng) for video in videos}

    def predict() -> Predictions:
        said = {}
        for name, (attention, activations, class_scores, chosen, novelty) in outputs.items():
            found = co2net_proposals(attention, activations, class_scores, chosen, novelty)
            found = dataclasses.replace(found, bounds=found.bounds * STRIDE_S)
            said[name] = VideoPrediction(found, chosen, class_scores, novelty)
        return Predictions(classes, said, threshold=0.5, stride_s=STRIDE_S)

    return predict


def measure(predictions: Predictions, videos: Sequence[Video], protocol: str) -> dict:
    return score(predictions, videos, Scoring(protocol, top_k=(5, 10, 20, 50, 100)))


def time_test_set(videos: Sequence[Video], protocol: str, repeats: int) -> None:
    predictions, proposing = timed(proposer(videos), repeats)
    metrics, measuring = timed(lambda: measure(predictions, videos, protocol), repeats)
    print(
        f"{len(videos):,} videos, {metrics['detections']:,} detections: proposals and NMS "
        f"{proposing:.2f} s, all metrics {measuring:.2f} s, total {proposing + measuring:.2f} s"
    )


def time_long_videos() -> None:
    rng = np.random.default_rng(0)
    for name, floor in (("white noise", 0.0), ("white noise under one long run", 0.15)):
        runs = threshold_runs(rng.uniform(floor, 1, LONG_VIDEO_ROWS), CO2NET_THRESHOLDS)
        scores = rng.normal(size=len(runs))
        _, soft = timed(functools.partial(soft_nms, runs, scores), 1)
        _, hard = timed(functools.partial(hard_nms, runs, scores, 0.45, 1.0), 1)
        print(
            f"{LONG_VIDEO_ROWS:,} rows of {name}, {len(runs):,} proposals: "
            f"soft-NMS {soft:.2f} s, hard NMS {hard:.2f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("thumos", help="THUMOS-14 annotations with the 212 test videos")
    parser.add_argument("--activitynet", help="ActivityNet-1.3 annotations")
    parser.add_argument("--repeats", type=int, default=3)
    flags = parser.parse_args()
    videos = annotations.select(annotations.read_videos([flags.thumos]), ["test"], flags.thumos)
    for times in (1, 10):
        time_test_set([looped(video, times) for video in videos], "snippet", flags.repeats)
    if path := flags.activitynet:
        videos = annotations.select(annotations.read_videos([path]), ["validation"], path)
        time_test_set(videos, "seconds", flags.repeats)
    time_long_videos()


if __name__ == "__main__":
    main()
