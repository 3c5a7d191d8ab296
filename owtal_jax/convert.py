"""Turns a checkpoint of the CELL authors' program into a saved model, and tests it."""

from owtal_jax.core import cli
from owtal_jax.core.config import recipes
from owtal_jax.localization import TASK, metrics
from owtal_jax.localization.conversion import convert


def main() -> None:
    parser = cli.parser("owtal_jax.convert", __doc__)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="such as split0_ckpt.pkl")
    parser.add_argument("--output", required=True, metavar="DIR", help="a new folder")
    flags, recipe = recipes.parse_flags(parser)
    if scores := convert(flags.checkpoint, recipe.config(TASK), flags.output):
        print(metrics.format_metrics(scores))
    print(f"\nModel:  {flags.output}/model\nReport: {flags.output}/report.html")


if __name__ == "__main__":
    cli.run(main)
