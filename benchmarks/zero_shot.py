"""Scores zero-shot grounding on one sample video, whose moments are model-labelled."""

import argparse
import json
import pathlib

import numpy as np

from grounding_jax import Grounder
from owtal_jax.core.intervals import iou

MOMENTS = pathlib.Path(__file__).with_name("zero_shot_moments.jsonl")


def overlaps(spans: np.ndarray, query: dict) -> np.ndarray:
    """Each span's best IoU with a moment of the query."""
    return iou(spans[:, None], np.array(query["relevant_windows"])).max(axis=1)


def print_row(name: str, ious: np.ndarray) -> None:
    figures = [*((ious >= level).mean() for level in (0.3, 0.5, 0.7)), ious.mean()]
    print(f"| {name} | " + " | ".join(f"{100 * figure:.1f}" for figure in figures) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", help="one-by-one-person-detection.mp4, of Intel's sample videos")
    video = parser.parse_args().video
    queries = [json.loads(line) for line in MOMENTS.read_text().splitlines()]
    answers = Grounder.load("zero-shot").predict(video, [query["query"] for query in queries])
    found = np.zeros(len(queries))
    for index, (query, (best, *_)) in enumerate(zip(queries, answers, strict=True)):
        (found[index],) = overlaps(np.array([[best.start_s, best.end_s]]), query)
        print(f"{best.start_s:5.0f} to {best.end_s:3.0f} s  {found[index]:.2f}  {query['query']}")
    spans = np.column_stack(np.triu_indices(int(queries[0]["duration"]) + 1, 1))
    every = np.array([overlaps(spans, query) for query in queries])
    print("\n| | R@1 at 0.3 | at 0.5 | at 0.7 | mIoU |\n|---|---|---|---|---|")
    print_row("Zero-shot", found)
    print_row("A random span", every)
    print_row("The best constant span, chosen on these labels", every[:, every.mean(0).argmax()])


if __name__ == "__main__":
    main()
