"""Finds the moments that sentences describe, with a trained model or --model=zero-shot."""

import itertools
import pathlib
from collections.abc import Callable

from grounding_jax.grounding.predictor import load_predictor
from grounding_jax.grounding.reporting.outputs import WRITERS, format_answers
from grounding_jax.grounding.types import Answer
from owtal_jax.core import cli
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.features import clips
from owtal_jax.core.runtime.process import keep_compiled_programs


def main() -> None:
    parser = cli.parser("grounding_jax.predict", __doc__)
    cli.add_model_flags(parser)
    parser.add_argument(
        "--query", required=True, action="append", metavar="TEXT", help="may be repeated"
    )
    clips.add_flags(parser)
    parser.add_argument(
        "--output", metavar="FILE", help=f"instead of printing: {', '.join(WRITERS)}"
    )
    flags = parser.parse_intermixed_args()
    write = cli.by_extension(WRITERS, flags.output)
    keep_compiled_programs()
    predictor = load_predictor(flags.model, flags.trust)
    media: dict[str, pathlib.Path] = {}

    def answer(read: Callable[[], clips.Clip]) -> list[Answer]:
        clip = read()
        if clip.media:
            media[clip.name] = clip.media
        return predictor(clip, flags.query)

    found, failures = cli.each(clips.from_flags(flags, predictor.features), answer)
    pairs = enumerate(itertools.product(found, flags.query))
    queries = [Query(qid, video, text, ()) for qid, (video, text) in pairs]
    answers = dict(
        zip((query.id for query in queries), itertools.chain(*found.values()), strict=True)
    )
    if write:
        write(flags.output, queries, answers, media)
    else:
        print(format_answers(queries, answers))
    if failures:
        raise failures


if __name__ == "__main__":
    cli.run(main)
