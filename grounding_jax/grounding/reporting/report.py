"""A grounding run's report.html."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grounding_jax.grounding.metrics import TOP
from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations.records import Interval, Query
from owtal_jax.core.intervals import iou
from owtal_jax.core.presentation.report.curves import loss_curves
from owtal_jax.core.presentation.report.markup import Html, caption, legend
from owtal_jax.core.presentation.report.page import page, section, table
from owtal_jax.core.presentation.report.timelines import Bar, spread, timeline
from owtal_jax.core.presentation.text_tables import Table
from owtal_jax.core.storage import files

MAX_QUERIES = 40


def write_report(
    path: files.PathLike,
    *,
    title: str,
    notes: Sequence[str],
    settings: Mapping[str, object],
    tables: Sequence[Table],
    curves: Mapping[str, Sequence[tuple[int, float]]],
    queries: Sequence[Query],
    answers: Mapping[Any, Answer],
    annotators: Mapping[Any, Sequence[Interval]] | None = None,
) -> None:
    """Writes one offline page. A section with nothing to show is left out.

    Args:
        tables: The metrics; the first is the headline.
        curves: Each loss term's (step, value) pairs.
        answers: In seconds, by query id.
        annotators: Several people's moments, by query id.
    """
    sections = [
        section(name, table(header, rows, headline=at == 0))
        for at, (name, header, rows) in enumerate(tables)
    ]
    if tables:
        notes = [*notes, "The floor gives every query the same shares of its video."]
    if any(map(len, curves.values())):
        sections.append(section("Training losses by step", loss_curves(curves)))
    if queries:
        sections.append(_timelines(queries, answers, annotators or {}))
    files.write_text(path, page(title, notes, sections, settings))


def _timelines(
    queries: Sequence[Query],
    answers: Mapping[Any, Answer],
    annotators: Mapping[Any, Sequence[Interval]],
) -> Html:
    plain = [query for query in queries if query.id not in annotators]
    reannotated = [query for query in queries if query.id in annotators]
    reannotated = spread(reannotated, max(MAX_QUERIES // 2, MAX_QUERIES - len(plain)))
    sample = reannotated + spread(plain, MAX_QUERIES - len(reannotated))
    text = "Answers are numbered by rank. Hover over a bar for its times and score."
    if len(sample) < len(queries):
        share = f", {len(reannotated)} of them with several annotators" if reannotated else ""
        text = f"An even sample of {len(sample)} of the {len(queries):,} queries{share}. {text}"
    tones = [("accent", "annotation"), ("primary", "first answer"), ("muted", "later answer")]
    drawn = (_timeline(q, answers.get(q.id), annotators.get(q.id, ())) for q in sample)
    return section("Answers against the annotations", caption(text), legend(tones), *drawn)


def _timeline(query: Query, answer: Answer | None, others: Sequence[Interval]) -> Html:
    duration_s = query.duration_s or (answer.duration_s if answer else None)
    truth = np.reshape(query.moments, (-1, 2)).clip(0, duration_s)
    ranked = answer.ranked[:TOP] if answer else np.zeros((0, 3))
    overlaps = iou(ranked[:, None, :2], truth).max(axis=1, initial=0)
    lanes = {"Truth": [Bar(start, end, "", "accent") for start, end in truth]}
    if others:
        lanes["Others"] = [Bar(start, end, "", "accent") for start, end in others]
    lanes["Answers"] = [
        Bar(
            start,
            end,
            str(at + 1),
            "muted" if at else "primary",
            f"score {score:.2f}, IoU {overlaps[at]:.2f}",
        )
        for at, (start, end, score) in enumerate(ranked)
    ]
    detail = query.video
    if len(ranked):
        detail += f" · IoU {overlaps[0]:.2f} first, {overlaps.max():.2f} best"
    return timeline(query.text, lanes, duration_s, detail)
