"""Adds classes to a saved model, or improves its own, from a few marked segments or points."""

import os

from owtal_jax.core import cli
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.clips import Inputs
from owtal_jax.core.retrieval.dual_encoder import zero_shot_encoder
from owtal_jax.localization.predictor import Localizer
from owtal_jax.localization.zero_shot import model as zero_shot


def main() -> None:
    parser = cli.parser("owtal_jax.teach", __doc__)
    cli.add_model_flags(parser)
    Inputs.add_flags(parser)
    parser.add_argument(
        "--annotations", required=True, metavar="FILE", help="the examples, with their times"
    )
    cli.add_label_flags(parser)
    parser.add_argument("--output", required=True, metavar="DIR", help="a new folder")
    flags = parser.parse_intermixed_args()
    if zero_shot_encoder(flags.model) and not os.path.isdir(flags.model):
        raise InputError(zero_shot.CANNOT_BE_TAUGHT)
    localizer = Localizer.load(flags.model, trust=flags.trust)
    inputs = Inputs.from_flags(flags)
    given = {name: getattr(flags, name) for name in ("output", "fps", "columns", "rename")}
    taught = localizer.teach(flags.annotations, inputs, **given)
    print(f"{flags.output} knows {', '.join(taught.classes)}.")


if __name__ == "__main__":
    cli.run(main)
