"""Answers as `predict` prints and writes them."""

import functools
from collections.abc import Callable, Mapping, Sequence

from grounding_jax.grounding.predictions_file import write_predictions
from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.presentation import outputs
from owtal_jax.core.storage import files

Answers = Mapping[int | str, Answer]


def _write(
    extension: str,
    path: files.PathLike,
    queries: Sequence[Query],
    answers: Answers,
    media: outputs.Media | None = None,
) -> None:
    if extension == ".jsonl":
        write_predictions(path, queries, answers)
    else:
        outputs.FORMATS[extension](path, _findings(queries, answers, media or {}))


def _findings(
    queries: Sequence[Query], answers: Answers, media: outputs.Media
) -> list[outputs.Findings]:
    spans: dict[str, list[outputs.Span]] = {}
    durations = {}
    for query in queries:
        answer = answers[query.id]
        durations[query.video] = answer.duration_s or query.duration_s
        spans.setdefault(query.video, []).extend(
            outputs.Span(start, end, query.text, score, {"rank": rank})
            for rank, (start, end, score) in enumerate(answer.ranked.tolist(), 1)
        )
    return [
        outputs.Findings(video, found, durations[video], media.get(video), "query")
        for video, found in spans.items()
    ]


WRITERS: dict[str, Callable[..., None]] = {
    extension: functools.partial(_write, extension) for extension in (".jsonl", *outputs.FORMATS)
}


def format_answers(queries: Sequence[Query], answers: Answers) -> str:
    lines = []
    for query in queries:
        lines.append(f"{query.video}: {query.text[:200]}")
        for start, end, score in answers[query.id].ranked:
            lines.append(f"  {start:9.2f} s to {end:9.2f} s  score {score:5.3f}")
    return "\n".join(lines)
