"""Ranks moments across many videos, for sentences or for an example clip."""

import argparse
import logging
import re

from grounding_jax.grounding.library import results
from grounding_jax.grounding.library.library import TOP, Library, load
from owtal_jax.core import cli, progress
from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.sentences import read_sentences
from owtal_jax.core.annotations.table import cells
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.features.clips import Inputs
from owtal_jax.core.presentation.outputs.destinations import Destinations
from owtal_jax.core.retrieval.dual_encoder import ZERO_SHOT
from owtal_jax.core.retrieval.index import check_span, check_top
from owtal_jax.core.retrieval.text import check_has_words
from owtal_jax.core.runtime.process import keep_compiled_programs

logger = logging.getLogger("grounding_jax.search")


def main() -> None:
    flags = _parse_flags()
    inputs = Inputs.from_flags(flags)
    check_top(flags.top)
    examples = {f"like {text}": _example(text) for text in flags.like}
    texts = _sentences(flags)
    also_read = [*flags.queries, *(video for video, _, _ in examples.values())]
    destinations = Destinations.checked(flags, results.WRITERS, inputs, also_read)

    keep_compiled_programs()
    library = Library(inputs, load(flags.model, flags.trust) if flags.trust else flags.model)
    videos = {name: (v.timebase.duration_s, v.media) for name, v in library._index.videos.items()}
    if library.failures and not videos:
        raise InputError(f"No video could be searched. {next(iter(library.failures.values()))}")
    found = {
        text: library.search(text, flags.top) for text in progress.track(texts, "Asking", "query")
    }
    found |= {name: library.like(*example, flags.top) for name, example in examples.items()}
    if destinations.output:
        destinations.output(found, videos)
        for query in (query for query in found if results.nothing_matches(found[query])):
            logger.warning("Nothing matches %r well.", query[:200])
    else:
        print(results.format_results(found))
    destinations.write_extras(results.by_video(found, videos))
    if failed := library.failures:
        raise InputError(
            f"{len(failed)} of {len(failed) + len(videos)} videos failed: {some(failed)}. "
            "The rest were searched."
        )


def _parse_flags() -> argparse.Namespace:
    parser = cli.parser("grounding_jax.search", __doc__)
    Inputs.add_flags(parser)
    asked = parser.add_argument_group("what to find; each may be repeated")
    for flag, metavar, text in (
        ("--query", "TEXT", "a sentence"),
        ("--queries", "FILE", "a sentence on each line, or a table with a query column"),
        ("--like", "VIDEO@START-END", "an example, as in walk.mp4@12-15.5"),
    ):
        asked.add_argument(flag, action="append", default=[], metavar=metavar, help=text)
    cli.add_model_flags(parser, default=ZERO_SHOT)
    add = parser.add_argument
    add("--top", type=int, default=TOP, metavar="N", help=f"matches a query (default: {TOP})")
    Destinations.add_flags(parser, results.WRITERS)
    flags = parser.parse_intermixed_args()
    if not (flags.query or flags.queries or flags.like):
        parser.error("give --query, --queries or --like")
    return flags


def _sentences(flags: argparse.Namespace) -> list[str]:
    for text in flags.query:
        check_has_words(text)
    texts = [fields.sentence(text, "--query") for text in flags.query]
    texts += [text for path in flags.queries for text in read_sentences(path)]
    if repeats := len(texts) - len(distinct := list(dict.fromkeys(texts))):
        logger.info("A repeated query is asked once, which leaves out %d.", repeats)
    return distinct


def _example(text: str) -> tuple[str, float, float]:
    if not (parts := re.fullmatch(r"(.+)@([^@-]+)-([^@-]+)", text)):
        raise InputError(f"--like={text} must be VIDEO@START-END, as in walk.mp4@12-15.5.")
    start_s, end_s = (cells.seconds(parts[at].strip(), f"--like={text}") for at in (2, 3))
    return parts[1], *check_span(start_s, end_s)


if __name__ == "__main__":
    cli.run(main)
