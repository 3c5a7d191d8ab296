"""Serves a page, on this machine only, for finding, checking and training on a folder of videos."""

from owtal_jax.app.server import serve
from owtal_jax.core import cli
from owtal_jax.core.config import recipes
from owtal_jax.core.runtime.process import keep_compiled_programs
from owtal_jax.localization import TASK


def main() -> None:
    parser = cli.parser("owtal_jax.review", __doc__)
    add = parser.add_argument
    add("videos", metavar="VIDEOS", help="a folder of videos")
    add("--labels", required=True, metavar="FILE.csv", help="where your work is kept; may be new")
    add("--columns", metavar="ROLE=HEADING,...", help="roles for its headings, as data.columns")
    add("--model", metavar="DIR", help="makes proposals (default: the last one trained here)")
    add("--port", type=int, default=0, metavar="N", help="default: any that is free")
    flags, overrides = recipes.parse_overrides(parser)
    if flags.columns:
        overrides["data.columns"] = flags.columns
    recipes.Recipe.parse("custom", overrides).config(TASK)  # A mistake is found now.
    keep_compiled_programs()
    serve(flags.videos, flags.labels, flags.model, flags.port, overrides)


if __name__ == "__main__":
    cli.run(main)
