"""Answers as `predict` prints and writes them."""

from collections.abc import Callable, Mapping, Sequence

from grounding_jax.grounding.predictions_file import write_predictions
from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.presentation import outputs

Answers = Mapping[int | str, Answer]


def _by_video(
    queries: Sequence[Query], answers: Answers, media: outputs.Media | None = None
) -> list[outputs.VideoSpans]:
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
        outputs.VideoSpans(video, found, durations[video], (media or {}).get(video), "query")
        for video, found in spans.items()
    ]


WRITERS: dict[str, Callable[..., None]] = {
    ".jsonl": lambda path, queries, answers, media=None: write_predictions(path, queries, answers),
    **outputs.writers(_by_video),
}


def format_answers(queries: Sequence[Query], answers: Answers) -> str:
    lines = []
    for query in queries:
        lines.append(f"{query.video}: {query.text[:200]}")
        for start, end, score in answers[query.id].ranked:
            lines.append(f"  {start:9.2f} s to {end:9.2f} s  score {score:5.3f}")
    return "\n".join(lines)
