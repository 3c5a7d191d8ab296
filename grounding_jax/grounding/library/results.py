"""Matches as `search` prints and writes them."""

import logging
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from grounding_jax.grounding.predictions_file import write_predictions
from grounding_jax.grounding.types import Answer
from owtal_jax.core import progress
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError
from owtal_jax.core.presentation import html, outputs, pictures
from owtal_jax.core.presentation.outputs import Span, VideoSpans, player, table
from owtal_jax.core.presentation.text import align
from owtal_jax.core.retrieval.index import Match
from owtal_jax.core.storage.files import PathLike

# Each query's matches, best first.
Results = Mapping[str, Sequence[Match]]
# The duration of each video, and its file if it has one.
Videos = Mapping[str, tuple[float, pathlib.Path | None]]

logger = logging.getLogger(__name__)


def nothing_matches(matches: Sequence[Match]) -> bool:
    return not any(match.is_good for match in matches)


def format_results(results: Results) -> str:
    blocks = []
    for query, matches in results.items():
        lines = [query[:200]]
        if nothing_matches(matches):
            lines.append("  Nothing matches well." + " These come closest:" * bool(matches))
        if matches:
            rows = [
                [
                    *(m.video, f"{m.start_s:.2f} s", f"to {m.end_s:.2f} s"),
                    *(f"score {m.score:.3f}", "" if m.is_good else "weak"),
                ]
                for m in matches
            ]
            lines += [f"  {line}" for line in align(rows).splitlines()]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def by_video(results: Results, videos: Videos) -> list[VideoSpans]:
    spans: dict[str, list[Span]] = {}
    for one in _in_order(results):
        spans.setdefault(one.id, []).extend(one.spans)
    return [VideoSpans(video, found, *videos[video], "query") for video, found in spans.items()]


def _in_order(results: Results) -> list[VideoSpans]:
    """One for each match, so that a table runs by rank and not by video."""
    return [
        VideoSpans(m.video, [span], label_column="query")
        for query, matches in results.items()
        for rank, m in enumerate(matches, 1)
        for span in [Span(m.start_s, m.end_s, query, m.score, {"rank": rank})]
    ]


def _write_lines(path: PathLike, results: Results, videos: Videos) -> None:
    """A line for each pair of a query and a video that it matches."""
    pairs: dict[tuple[str, str], list[tuple[float, float, float]]] = {}
    for query, matches in results.items():
        for m in matches:
            pairs.setdefault((m.video, query), []).append((m.start_s, m.end_s, m.score))
    queries = [Query(qid, *pair, ()) for qid, pair in enumerate(pairs)]
    answers = {
        q.id: Answer(np.array(pairs[q.video, q.text]), duration_s=videos[q.video][0])
        for q in queries
    }
    write_predictions(path, queries, answers)


def _write_page(path: PathLike, results: Results, videos: Videos) -> None:
    def card(match: Match) -> dict[str, Any]:
        picture = url = None
        if media := videos[match.video][1]:
            url = player.url(media, path)
            try:
                picture = pictures.data_url(media, (match.start_s + match.end_s) / 2)
            except InputError as error:
                logger.warning("A match has no picture. %s", error)
        return {"match": match, "picture": picture, "url": url}

    sections = [
        {"query": query, "is_weak": nothing_matches(matches), "cards": list(map(card, matches))}
        for query, matches in progress.track(results.items(), "Taking pictures", "query")
    ]
    html.write_page(path, "matches.html.jinja", __package__, sections=sections, videos=len(videos))


WRITERS: dict[str, Callable[[PathLike, Results, Videos], None]] = {
    **outputs.writers(by_video),
    ".csv": lambda path, results, _: table.write(path, _in_order(results)),
    ".html": _write_page,
    ".jsonl": _write_lines,
}
