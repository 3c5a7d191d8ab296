"""The `sweep` command of either task: settings × folds × seeds, and their summary."""

import argparse
import dataclasses
import itertools
import logging
import pathlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath
from ml_collections import ConfigDict

from owtal_jax.core.config import recipes, settings
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.experiments import command
from owtal_jax.core.experiments.jobs import PlannedRun, Train, expand
from owtal_jax.core.experiments.layout import Column, Metrics, Row
from owtal_jax.core.experiments.summary import Score, write_summary
from owtal_jax.core.features.splits import Labelled
from owtal_jax.core.presentation.text import format_tables
from owtal_jax.core.presentation.warnings import recorded_warnings
from owtal_jax.core.storage import files, guards
from owtal_jax.core.training import reporting
from owtal_jax.core.training.driver import Task

FORMAT_VERSION = 1

_RECORD = "sweep.json"
_OUTPUTS = ("summary.csv", "summary.tex", *guards.RUN_ENTRIES)

logger = logging.getLogger(__name__)


class Pooled(NamedTuple):
    """The predictions of several folds as one set.

    Attributes:
        by_fold: Each fold's metrics, scored as the pooled ones are.
        save: Writes the predictions into a folder.
        report: Writes a page, given its path, and what run.html.jinja takes.
    """

    metrics: Metrics
    by_fold: Mapping[str, Metrics]
    save: Callable[[epath.Path], None]
    report: Callable[..., None]
    notes: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Study:
    """The parts of a sweep that a task supplies. Its functions take the task's checked settings.

    Attributes:
        columns: The scores of the summary.
        pool: Also takes the annotations, and the folder of each fold's run.
        leaves_weights: Whether runs that differ only in a setting can share one training.
    """

    name: str
    task: type[Task[Any, Any]]
    train: Train
    read_labels: Callable[[Any], Labelled[Any]]
    load_dataset: Callable[[Any], object]
    columns: Mapping[str, Column]
    pool: Callable[[Any, Labelled[Any], Mapping[str, epath.Path]], Pooled]
    leaves_weights: Callable[[str], bool]

    def settings(self, config: ConfigDict) -> Any:
        checked = self.task.Settings.of(config)
        if not checked.data.generated:
            return checked
        return dataclasses.replace(checked, data=self.task.demo.in_cache(checked.data))


def main(study: Study, description: str | None) -> None:
    parser = command.parser(f"{study.name}.sweep", description, seeds=1, at_once=None)
    add = parser.add_argument
    add("--output", required=True, metavar="DIR", help="for the runs and their summary")
    add("--folds", metavar="groups|N", help="tests on each group of data.group_by, or N folds")
    add(
        "--vary", action="append", default=[], metavar="KEY=A,B", help="a list is [a,b]; repeatable"
    )
    flags, recipe = recipes.parse_flags(parser)
    try:
        _run(study, flags, recipe)
    except InputError as error:  # A run's messages name `train`'s flag.
        raise InputError(str(error).replace("--workdir", "--output")) from error


def _run(study: Study, flags: argparse.Namespace, recipe: Recipe) -> None:
    output = files.open_path(flags.output)
    if flags.folds is not None:
        recipe = _with_folds(recipe, flags.folds, study.name)
    rows = _rows(flags.vary, study.leaves_weights)
    splits = {row: _splits(study, recipe, row) for row in rows}
    jobs = expand(study.name, splits, flags.seeds, output)
    runs = [run for job in jobs for run in job]
    record = {"format_version": FORMAT_VERSION, "task": study.name}

    def claim() -> None:
        _claim(output, record | {"folds": runs[0].config.data.folds})

    def collect() -> None:
        _collect(study, [[r for r in runs if r.row == row.label] for row in rows], output)

    def prepare(config: ConfigDict) -> None:
        study.load_dataset(study.settings(config))

    command.run(flags, jobs, study.train, claim, collect, prepare)


def _with_folds(recipe: Recipe, folds: str, task: str) -> Recipe:
    changes, data = {"data.folds": folds}, recipe.config(task).data
    if apart := settings.items(data.test_features):
        changes["data.test_features"] = ""
        if list(apart) != list(settings.items(data.features)):
            logger.warning("The folds are of the training videos; data.test_features is not used.")
            changes |= {"data.test_subsets": "", "data.test_annotations": ""}
    return recipe.changed(changes)


def _rows(varied: Sequence[str], leaves_weights: Callable[[str], bool]) -> list[Row]:
    """Every combination of the values."""
    values: dict[str, dict[str, None]] = {}
    for flag in varied:
        key, equals, text = flag.partition("=")
        if not equals:
            raise InputError(f"--vary={flag} has no values. Write it as --vary=KEY=A,B.")
        if key in ("data.folds", "data.fold"):
            raise InputError(f"--vary cannot take {key}. Choose the folds with --folds.")
        listed = re.split(r",(?![^\[]*\])", text)  # Not at a comma within brackets.
        if key != "data.group_by":  # A pattern's brackets are its own.
            listed = [re.sub(r"^\[(.*)\]$", r"\1", value.strip()) for value in listed]
        values.setdefault(key, {}).update(dict.fromkeys(listed))
    rows = []
    for chosen in itertools.product(*values.values()):
        overrides = dict(zip(values, chosen, strict=True))
        label = settings.listed(overrides) or "default"
        weights = {key: value for key, value in overrides.items() if not leaves_weights(key)}
        rows.append(
            Row(label, overrides, shares=repr(weights), name=_safe(label.replace(", ", "+")))
        )
    return rows


def _safe(text: str) -> str:
    """A folder's name that no other text has."""
    name = re.sub(r"[^\w=+.-]", "_", text)
    if name == text and len(text.encode()) <= 100:
        return name
    return f"{files.clipped(name, 100)}-{files.digest(ascii(text).encode(), 8)}"


def _splits(study: Study, recipe: Recipe, row: Row) -> dict[str, Recipe]:
    """Each fold's recipe, by the start of its folders' names. It checks the row's settings too."""
    checked = study.settings(recipe.changed(row.overrides).config(study.name))
    if checked.data.fold is not None:
        raise InputError("A sweep runs every fold. Leave out data.fold.")
    logging.disable(logging.WARNING)  # Each run will say the same of these labels.
    try:
        labelled = study.read_labels(checked)
    finally:
        logging.disable(logging.NOTSET)
    if not (labelled.folds or labelled.test):
        raise InputError("These settings leave no test set to score. Give --folds.")
    folds = {
        f"fold-{_safe(name)}-": {"data.fold": str(n)} for n, name in enumerate(labelled.folds, 1)
    }
    return {start: recipe.changed(own) for start, own in folds.items()} or {"": recipe}


def _claim(output: epath.Path, record: Mapping[str, Any]) -> None:
    if not (path := output / _RECORD).exists():
        if taken := [name for name in _OUTPUTS if guards.holds_a_file(output / name)]:
            raise InputError(
                f"{output} holds no sweep, and one would replace its {some(taken)}. "
                "Use another --output."
            )
        guards.check_output(output)
        files.write_json(path, record)
    elif files.read_json(path) != record:
        raise InputError(f"{path} is of a sweep with other folds or task. Use another --output.")


@recorded_warnings()
def _collect(study: Study, rows: Sequence[Sequence[PlannedRun]], output: epath.Path) -> None:
    if left := [run.name for runs in rows for run in runs if run.metrics() is None]:
        raise InputError(f"Some runs are not finished: {some(left, 3)}. Run without --collect.")
    scores, first = [], None
    notes = [note for runs in rows for run in runs for note in run.notes()]
    for runs in rows:
        for _, alike in itertools.groupby(runs, lambda run: run.seed):
            run, *_ = folds = list(alike)
            labelled = study.read_labels(checked := study.settings(run.config))
            folders = dict(zip(labelled.folds or ("",), (f.folder for f in folds), strict=True))
            pooled = study.pool(checked, labelled, folders)
            first, seed = first or pooled, run.config.seed
            notes += pooled.notes
            scores += [Score("run", run.row, f, seed, own) for f, own in pooled.by_fold.items()]
            if labelled.folds:
                scores.append(Score("pooled", run.row, "", seed, pooled.metrics))
                own = run.folder.parent / f"pooled-seed{seed}"
                for folder in [own, output] if pooled is first else [own]:
                    pooled.save(folder)
                    files.write_json(folder / "metrics.json", pooled.metrics)
    assert first
    run, notes = rows[0][0], list(dict.fromkeys(notes))
    if run.config.data.generated and not files.is_remote(output):  # For `evaluate`.
        data = study.task.Settings.of(run.config).data
        study.task.demo.place(pathlib.Path(output) / "data", data)
    tables = write_summary(output, scores, study.columns, run.origin, notes)
    if len(rows) > 1 or rows[0][-1].seed:
        notes.append(f"All after the first tables is of {run.row}, with seed {run.config.seed}.")
    pages = {each.name: reporting.stored(each.folder) for row in rows for each in row}
    with recorded_warnings() as own_warnings:
        warnings, page = [*own_warnings, *_warnings(pages)], pages[run.name]
    first.report(
        output / "report.html",
        title=output.name,
        tables=tables,
        notes=[*page.get("notes", ()), *notes],
        warnings=warnings,
        encoder=page.get("encoder"),
        settings=page.get("settings", {}) | {"data.fold": None},
    )
    print(format_tables("\n".join([f"Measured on {run.origin}.", *notes]), tables))
    print(f"\nSummary: {output}/summary.csv\nReport:  {output}/report.html")


def _warnings(pages: Mapping[str, Any]) -> Iterator[str]:
    """Each once. One that is not of every run names those that it is of."""
    warned: dict[str, dict[str, None]] = {}
    for name, page in pages.items():
        for warning in page.get("warnings", ()):
            warned.setdefault(warning, {})[name] = None
    for warning, names in warned.items():
        yield warning if len(names) == len(pages) else f"{some(names, 3)}: {warning}"
