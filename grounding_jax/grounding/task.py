"""Grounding as a task for the run driver. It keeps the weights that do best on held-out videos."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jaxtyping import Array
from ml_collections import ConfigDict

from grounding_jax.grounding import demo
from grounding_jax.grounding.config import Settings
from grounding_jax.grounding.data import Split, load_dataset
from grounding_jax.grounding.metrics import score, summary_tables
from grounding_jax.grounding.model import Answerer, Model, Network, build_method
from grounding_jax.grounding.models import floor
from grounding_jax.grounding.models.base import Method
from grounding_jax.grounding.models.sentences import Language
from grounding_jax.grounding.predictions_file import write_predictions
from grounding_jax.grounding.reporting.report import write_report
from grounding_jax.grounding.types import Answer
from owtal_jax.core import annotations
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.layers.batch import Batch, Variables
from owtal_jax.core.runtime.plan import Example, epoch_batches, generator
from owtal_jax.core.storage import files
from owtal_jax.core.training.driver import Metrics, Task, drive
from owtal_jax.core.training.run import Run, fingerprint
from owtal_jax.core.training.step import Stage

_SNIPPETS_PER_DEVICE = 1024

Results = dict[int | str, Answer]  # By query id, in seconds.

logger = logging.getLogger(__name__)


def train_and_evaluate(config: ConfigDict, workdir: files.PathLike) -> Metrics:
    """Trains, saves and tests a model in `workdir`, and resumes if the run was begun there.

    Args:
        config: From `default_config()` or a recipe's `get_config()`.
        workdir: A new folder, or an earlier attempt's; local or on gs://.

    Returns:
        The test metrics in percent, as in the run's `metrics.json`, and under "floor" those of
        constant intervals that ignore video and query.

    Raises:
        InputError: If the config or its files have a mistake, or the folder holds other work.

    Example:
        >>> from owtal_jax.configs import demo_grounding
        >>> metrics = grounding_jax.train_and_evaluate(demo_grounding.get_config(), "runs/demo")
    """
    return drive(Grounding, config, workdir)


def make_stage(method: Method, language: Language, train: Split, settings: Settings) -> Stage:
    owners, moments = train.examples
    videos, batch_size = train.videos[owners], settings.train.batch_size or method.batch_size
    lengths, network = train.corpus.lengths[videos].tolist(), Network(method)
    padded = [
        method.padded_length(len(method.example(length, moment, generator(0), 0)[0]))
        for length, moment in zip(lengths, moments, strict=True)
    ]
    batches = epoch_batches(len(owners), batch_size, settings.seed, 0, np.array(padded))
    per_epoch = -(-len(owners) // batch_size)
    steps = settings.train.steps or method.default_steps(per_epoch)

    def examples(step: int) -> list[Example]:
        rng, planned = generator(settings.seed, step), []
        for position, index in enumerate(batches(step)):
            snippets, moment = method.example(lengths[index], moments[index], rng, position)
            words = language.inputs(train.sentences[owners[index]])
            targets = {"moment": moment.astype(np.float32)}
            planned.append(Example(videos[index], snippets, targets, inputs=words))
        return planned

    return Stage(
        steps=range(steps),
        batch_size=batch_size,
        examples=examples,
        init=network.init,
        loss=network.loss,
        optimizer=method.optimizer(steps),
        padded_length=method.padded_length,
        refresh_every=settings.selection.every or per_epoch,
    )


class Grounding(Task[Model, Results]):
    Settings = Settings
    demo = demo.SET

    def __init__(self, settings: Any, run: Run) -> None:
        self.settings, self.run, self.dataset = settings, run, load_dataset(settings)
        self.train_corpus, self.test_corpus = self.dataset.train.corpus, self.dataset.test.corpus
        language, self.queries = self.dataset.language, self.dataset.test.queries
        path = self.queries and settings.evaluation.annotators
        self.annotators = annotations.read_annotators(path, self.queries) if path else None
        self.method = method = build_method(settings.method)
        self._stage = stage = make_stage(method, language, self.dataset.train, settings)
        self._validator = Answerer(
            method, language, run.devices, "validation_outputs", _SNIPPETS_PER_DEVICE
        )
        self._answerer = Answerer(method, language, run.devices)
        self.schedule, self.notes = [stage.steps], language.notes
        self.identity = {
            method.section: dataclasses.asdict(method.options),
            "train.steps": stage.steps.stop if method.follows_schedule else None,
            "train.batch_size": stage.batch_size,
            "language.max_words": language.max_words,
            "selection.every": stage.refresh_every,
            **self.dataset.identity(),
            "language_resources": fingerprint(language.vocabulary.arrays()["table"]),
        }
        self.resolved = {
            "train.batch_size": stage.batch_size,
            "language.max_words": language.max_words,
            "selection.every": stage.refresh_every,
            method.section: dataclasses.asdict(method.options),
        }

    def stage(self, earlier: Sequence[Variables], proposals: Sequence[Any]) -> Stage:
        """With held-out videos, the extras also hold the best variables so far."""

        def init(key: Array, batch: Batch) -> tuple[Variables, Variables]:
            params, extras = self._stage.init(key, batch)
            best = {"variables": {"params": params, **extras}, "step": jnp.int32(0)}
            return params, extras | {"best": best | {self.method.criterion: jnp.float32(-1)}}

        if not len(self.dataset.held_out.examples[0]):
            return self._stage
        return dataclasses.replace(self._stage, init=init, refresh=self._keep_best)

    def variables(self, params: Variables, extras: Variables) -> Variables:
        if (best := extras.get("best")) is None:
            return {"params": params, **extras}
        criterion = self.method.criterion
        name, percent = criterion.replace("iou", "IoU"), 100 * best[criterion]
        logger.info(
            "Keeping step %d, whose held-out mean %s is %.3g%%", best["step"], name, percent
        )
        return jax.device_get(best["variables"])

    def calibrate(self, stages: list[Variables], notes: tuple[str, ...]) -> Model:
        train, held_out = self.dataset.train, self.dataset.held_out
        owners, moments = held_out.examples

        def ask(variables: Variables) -> list[Any]:
            outputs = self._ask(self._answerer, variables, held_out)
            return [outputs[owner] for owner in owners]

        variables = self.method.calibrate(stages[0], train.examples[1], moments, ask)
        name, features = self.settings.method[0], self.train_corpus.spec
        return Model(name, self.method, features, self.dataset.language, variables, notes)

    def test(self, model: Model) -> Results:
        test = self.dataset.test
        outputs = self._ask(self._answerer, model.variables, test)

        def decode(query: int) -> dict[str, Any]:
            length, timebase = test.corpus.lengths[test.videos[query]], test.timebases[query]
            duration_s = self.queries[query].duration_s
            return vars(model.decode(outputs[query], int(length), timebase, duration_s))

        decoded = self.run.devices.share_out(decode, range(len(self.queries)))
        return {q.id: Answer(**fields) for q, fields in zip(self.queries, decoded, strict=True)}

    def score(self, results: Results, folder: epath.Path) -> Metrics:
        path, skipped = folder / "predictions.jsonl", self.dataset.skipped_tests
        fps, reading = self.settings.data.fps, self.dataset.reading
        write_predictions(path, self._named_queries(), results, skipped, fps, reading)
        return self._metrics(results) if self.queries else {}

    def baselines(self) -> dict[str, Metrics]:
        if not self.queries:
            return {}
        intervals = floor.fit_intervals(self.dataset.train.examples[1])
        answers = floor.constant_answers(intervals, self.queries, self.train_corpus.spec.offset_s)
        return {"floor": self._metrics(answers)}

    def report(self, path: epath.Path, results: Results, metrics: Metrics, **page: Any) -> None:
        page["tables"] = summary_tables(metrics) if metrics else []
        write_report(path, self._named_queries(), results, self.annotators, **page)

    def _named_queries(self) -> list[Query]:
        names = self.test_corpus.names
        return [dataclasses.replace(query, video=names[query.video]) for query in self.queries]

    def _keep_best(self, step: int, params: Variables, extras: Variables) -> Variables:
        held_out, criterion = self.dataset.held_out, self.method.criterion
        owners, moments = held_out.examples
        variables = {"params": params, "state": extras["state"]}
        outputs = self._ask(self._validator, variables, held_out)
        lengths = held_out.corpus.lengths[held_out.videos[owners]].tolist()
        mean, fitted = self.method.validate([outputs[owner] for owner in owners], moments, lengths)
        value = np.float32(mean)
        self.run.history.record_now(step, {f"held_out/mean_{criterion}": float(value)})
        if value <= extras["best"][criterion]:
            return extras
        variables["state"] = extras["state"] | fitted
        return extras | {"best": {"variables": variables, criterion: value, "step": np.int32(step)}}

    def _ask(self, answerer: Answerer, variables: Variables, split: Split) -> list[Any]:
        corpus, replicated = split.corpus, self.run.devices.replicate(variables)
        return answerer(replicated, split.videos, split.sentences, corpus.lengths, corpus.read)

    def _metrics(self, answers: Results) -> Metrics:
        chosen = self.settings.evaluation
        return score(answers, self.queries, self.annotators, chosen.beta, chosen.strict_iou)
