"""The `tables` command of either task: an experiment whose settings are a paper's rows."""

import argparse
import os
from collections.abc import Mapping, Sequence

from ml_collections import ConfigDict

from owtal_jax.core import cli
from owtal_jax.core.config import settings
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.experiments import command
from owtal_jax.core.experiments.jobs import Train, expand
from owtal_jax.core.experiments.layout import DEFAULT_SEEDS, Table
from owtal_jax.core.experiments.output import write_table
from owtal_jax.core.storage import files


def parser(task: str, description: str | None, tables: Sequence[str]) -> argparse.ArgumentParser:
    flags = command.parser(f"{task}.tables", description, DEFAULT_SEEDS, at_once=1)
    add = flags.add_argument
    add("--table", required=True, choices=tables, help="its number in the paper")
    add("--workdir", metavar="DIR", help="default: runs/tables/<recipe>")
    add("--add", type=cli.names, default=(), metavar="METHOD", help="more rows, by name or class")
    return flags


def run(
    flags: argparse.Namespace,
    task: str,
    table: Table,
    recipe: Recipe,
    splits: Mapping[str, Recipe],
    train: Train,
) -> None:
    """`splits` maps the start of a run folder's name to that split's recipe."""
    folder = flags.workdir or recipe.default_workdir().replace("runs/", "runs/tables/", 1)
    stem = files.open_path(folder) / (
        f"table{flags.table}" if flags.table.isdigit() else flags.table
    )
    changed = {name: split.changed(table.overrides) for name, split in splits.items()}
    jobs = expand(task, dict.fromkeys(table.rows, changed), flags.seeds, stem.parent)
    runs = [run for job in jobs for run in job]

    def claim() -> None:
        """An earlier table is known by its Markdown, which is written first."""
        markdown, *_ = paths = [files.open_path(f"{stem}.{end}") for end in ("md", "csv", "tex")]
        is_own = markdown.exists() and b", measured on " in markdown.read_bytes().split(b"\n")[0]
        if not is_own and (taken := [path for path in paths if path.exists()]):
            raise InputError(f"The table would replace {some(taken)}. Use another --workdir.")

    def collect() -> None:
        results: dict[str, list[list]] = {
            row.label: [[] for _ in range(flags.seeds)] for row in table.rows
        }
        for run in runs:
            results[run.row][run.seed].append(run.metrics())
        variants = Recipe(table.paper_recipe).splits()
        papers = [_test_set(Recipe(table.paper_recipe, name).config(task)) for name in variants]
        is_papers = all(_test_set(run.config) in papers for run in runs)
        notes = list(dict.fromkeys(note for run in runs for note in run.notes()))
        print(
            write_table(stem, table if is_papers else table.alone(), results, runs[0].origin, notes)
        )

    command.run(flags, jobs, train, claim, collect)


def _test_set(config: ConfigDict) -> list[set[str]]:
    """What tells a paper's data wherever it lies: its unknown classes and its test files' names."""
    keys = ("unknown", "test_annotations")
    return [set(map(os.path.basename, settings.items(config.data.get(key)))) for key in keys]
