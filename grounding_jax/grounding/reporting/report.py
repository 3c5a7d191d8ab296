"""A grounding run's report.html: the figures that templates/report.html.jinja shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grounding_jax.grounding.metrics import TOP
from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations.records import Interval, Query
from owtal_jax.core.intervals import iou
from owtal_jax.core.presentation.charts import Bar, sample_evenly
from owtal_jax.core.presentation.html import write_page
from owtal_jax.core.storage import files


def write_report(
    path: files.PathLike,
    queries: Sequence[Query],
    answers: Mapping[Any, Answer],
    annotators: Mapping[Any, Sequence[Interval]] | None = None,
    **page: Any,
) -> None:
    """Writes one offline page. A section with nothing to show is left out.

    Args:
        answers: In seconds, by query id.
        annotators: Several people's moments, by query id.
        page: What every report has: `title`, `notes`, `settings` by dotted key, `tables` of metrics
            with the headline first, and `curves` of each loss term's (step, value) pairs.
    """
    annotators = annotators or {}
    reannotated, plain = sample_evenly(
        [query for query in queries if query.id in annotators],
        [query for query in queries if query.id not in annotators],
    )
    write_page(
        path,
        "report.html.jinja",
        __package__,
        num_queries=len(queries),
        timelines=[
            _timeline(query, answers.get(query.id), annotators.get(query.id, ()))
            for query in reannotated + plain
        ],
        **page,
    )


def _timeline(query: Query, answer: Answer | None, others: Sequence[Interval]) -> dict[str, Any]:
    duration_s = query.duration_s or (answer.duration_s if answer else None)
    truth = np.reshape(query.moments, (-1, 2)).clip(0, duration_s)
    ranked = answer.ranked[:TOP] if answer else np.zeros((0, 3))
    ious = iou(ranked[:, None, :2], truth).max(axis=1, initial=0).tolist()
    bars = []
    for at, (start, end, score) in enumerate(ranked):
        detail = f"score {score:.2f}, IoU {ious[at]:.2f}"
        bars.append(Bar(start, end, str(at + 1), "muted" if at else "primary", detail))
    return {
        "query": query,
        "duration_s": duration_s,
        "ious": ious,
        "truth": [Bar(start, end, color="accent") for start, end in truth],
        "others": [Bar(start, end, color="accent") for start, end in others],
        "answers": bars,
    }
