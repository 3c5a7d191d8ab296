"""The `train` command of either task."""

from collections.abc import Callable
from typing import Any

from owtal_jax.core import cli
from owtal_jax.core.config import recipes
from owtal_jax.core.presentation.warnings import recorded_warnings
from owtal_jax.core.runtime.process import keep_compiled_programs, keep_freed_memory
from owtal_jax.core.training import reporting
from owtal_jax.core.training.driver import Task, drive


def train_command(
    task: str,
    description: str | None,
    kind: type[Task[Any, Any]],
    format_metrics: Callable[[dict[str, Any]], str],
) -> None:
    parser = cli.parser(f"{task}.train", description)
    parser.add_argument(
        "--workdir", metavar="DIR", help="default: runs/<recipe>[-<variant>][-<hash>]"
    )
    with recorded_warnings():
        flags, recipe = recipes.parse_flags(parser)
        workdir = (flags.workdir or recipe.default_workdir()).rstrip("/")
        config = recipe.config(task)
        keep_compiled_programs()
        keep_freed_memory()
        scores = drive(kind, config, workdir, recipe)
    if command := reporting.stored(workdir).get("sweep"):
        print(f"This test set cannot tell how good the model is. Cross-validate:\n\n{command}\n")
    if scores:
        print(format_metrics(scores))
    print(f"\nModel:  {workdir}/model\nReport: {workdir}/report.html")
