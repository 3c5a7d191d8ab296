"""The `train` command of either task."""

from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from owtal_jax.core import cli
from owtal_jax.core.config import recipes
from owtal_jax.core.runtime.process import keep_compiled_programs, keep_freed_memory


def train_command(
    task: str,
    description: str | None,
    train: Callable[[ConfigDict, str], dict[str, Any]],
    format_metrics: Callable[[dict[str, Any]], str],
) -> None:
    parser = cli.parser(f"{task}.train", description)
    parser.add_argument(
        "--workdir", metavar="DIR", help="default: runs/<recipe>[-<variant>][-<hash>]"
    )
    flags, recipe = recipes.parse_flags(parser)
    workdir = (flags.workdir or recipe.default_workdir()).rstrip("/")
    config = recipe.config(task)
    keep_compiled_programs()
    keep_freed_memory()
    if scores := train(config, workdir):
        print(format_metrics(scores))
    print(f"\nModel:  {workdir}/model\nReport: {workdir}/report.html")
