"""Finds the moments that sentences describe, with a trained model or --model=zero-shot."""

from grounding_jax.grounding.predictor import Grounder, predict_videos
from grounding_jax.grounding.reporting.outputs import WRITERS, format_answers
from owtal_jax.core import cli
from owtal_jax.core.features.clips import Inputs
from owtal_jax.core.presentation.outputs.destinations import Destinations
from owtal_jax.core.runtime.process import keep_compiled_programs


def main() -> None:
    parser = cli.parser("grounding_jax.predict", __doc__)
    cli.add_model_flags(parser)
    parser.add_argument(
        "--query", required=True, action="append", metavar="TEXT", help="may be repeated"
    )
    Inputs.add_flags(parser)
    Destinations.add_flags(parser, WRITERS, extras=False)
    flags = parser.parse_intermixed_args()
    inputs = Inputs.from_flags(flags)
    destinations = Destinations.checked(flags, WRITERS, inputs)

    keep_compiled_programs()
    grounder = Grounder.load(flags.model, trust=flags.trust)
    queries, answers, media, failures = predict_videos(grounder, inputs, flags.query)
    if destinations.output:
        destinations.output(queries, answers, media)
    else:
        print(format_answers(queries, answers))
    if failures:
        raise failures


if __name__ == "__main__":
    cli.run(main)
