"""A whole run: train or resume, save the model, answer the test queries and report."""

import dataclasses
import logging
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from grounding_jax.grounding import demo, metrics
from grounding_jax.grounding.config import Settings
from grounding_jax.grounding.data import Dataset, Split, load_dataset
from grounding_jax.grounding.model import Model, build_method
from grounding_jax.grounding.models import floor
from grounding_jax.grounding.models.base import Method
from grounding_jax.grounding.models.network import Search, in_seconds
from grounding_jax.grounding.models.sentences import Language
from grounding_jax.grounding.predictions_file import write_predictions
from grounding_jax.grounding.reporting.report import write_report
from grounding_jax.grounding.types import Answer
from owtal_jax.core import annotations
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.layers.batch import Batch, Terms, Variables
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.plan import Example, epoch_batches, generator
from owtal_jax.core.storage import files
from owtal_jax.core.training.feeds import Feed
from owtal_jax.core.training.loop import fit
from owtal_jax.core.training.run import Run, claim
from owtal_jax.core.training.step import Loss, Stage, example_batch


def train_and_evaluate(config: ConfigDict, workdir: files.PathLike) -> dict[str, Any]:
    """Runs a recipe in `workdir`, resuming if it was begun there.

    Returns:
        Its metrics, with those of constant intervals that ignore video and query under "floor".

    Raises:
        InputError: If the config or its files have a mistake, or the directory holds another run.
    """
    settings = Settings.of(config)
    with claim(workdir, settings.train, settings.runtime, settings.data) as run:
        settings = dataclasses.replace(settings, data=run.place_data(settings.data, demo.SET))
        dataset = load_dataset(settings)
        language, test = dataset.language, dataset.test
        annotators = None
        if settings.evaluation.annotators and test.queries:
            annotators = annotations.read_annotators(settings.evaluation.annotators, test.queries)
        notes = run.announce(settings.data, language.notes)
        method = build_method(settings.method)
        task = grounding_task(settings, method, language, dataset.train)
        identity = {
            "seed": settings.seed,
            "method": settings.method[0],
            method.section: dataclasses.asdict(method.options),
            "train.steps": task.steps.stop if method.follows_schedule else None,
            "train.batch_size": task.batch_size,
            "train.precision": settings.train.precision,
            "data.scale": settings.data.scale,
            "language.max_words": language.max_words,
            "selection.every": task.refresh_every,
        }
        identity = flatten(identity) | dataset.identity()
        run.begin(
            flatten(config),
            identity,
            task.steps.stop,
            {"vectors": language.vocabulary.arrays()["table"]},
        )

        variables = train(task, settings, method, dataset, run)
        model = Model(
            settings.method[0], method, dataset.train.corpus.spec, language, variables, notes
        )
        run.devices.on_lead(lambda: model.save(run.folder / "model"))
        answers = answer_all(model, test, run.devices)
        return run.devices.on_lead(
            lambda: _report(run, config, model, dataset, answers, annotators)
        )


def answer_all(model: Model, split: Split, devices: Devices) -> dict[int | str, Answer]:
    corpus, search = split.corpus, Search(model.method, model.language, devices)
    variables = devices.replicate(model.variables)
    outputs = search(variables, split.videos, split.sentences, corpus.lengths, corpus.read)
    answers = {}
    for query, video, timebase, output in zip(
        split.queries, split.videos, split.timebases, outputs, strict=True
    ):
        shares = model.method.decode(output, int(corpus.lengths[video]))
        answers[query.id] = in_seconds(
            shares, timebase.duration_s, query.duration_s or timebase.duration_s
        )
    return answers


def _report(
    run: Run,
    config: ConfigDict,
    model: Model,
    dataset: Dataset,
    answers: dict[int | str, Answer],
    annotators: Any,
) -> dict[str, Any]:
    queries, chosen = dataset.test.queries, Settings.of(config).evaluation
    write_predictions(
        run.folder / "predictions.jsonl", queries, answers, skipped=dataset.skipped_tests
    )
    scores: dict[str, Any] = {}
    if queries:
        scores = metrics.score(answers, queries, annotators, chosen.beta, chosen.strict_iou)
    files.write_json(run.folder / "metrics.json", scores)
    if queries:
        constant = floor.constant_answers(floor.fit_intervals(dataset.train.examples[1]), queries)
        scores["floor"] = metrics.score(
            constant, queries, annotators, chosen.beta, chosen.strict_iou
        )
        files.write_json(run.folder / "floor.json", scores["floor"])
    write_report(
        run.folder / "report.html",
        title=run.folder.name,
        notes=model.notes,
        settings=flatten(config),
        tables=metrics.summary_tables(scores) if scores else [],
        curves=run.history.curves,
        queries=queries,
        answers=answers,
        annotators=annotators,
    )
    run.finish()
    return scores


logger = logging.getLogger(__name__)

_ROWS_PER_DEVICE = 1024


def method_loss(method: Method) -> Loss:
    network = method.network()

    def loss(
        params: Variables, extras: Variables, batch: Batch, noise: Noise
    ) -> tuple[Terms, Variables]:
        variables = {"params": params, "state": extras["state"]}
        outputs, updated = network.apply(variables, batch, noise, mutable="state")
        return method.loss(outputs, batch), extras | dict(updated)

    return loss


def grounding_task(settings: Settings, method: Method, language: Language, train: Split) -> Stage:
    owners, moments = train.examples
    videos, size = train.videos[owners], settings.train.batch_size or method.batch_size
    lengths = train.corpus.lengths[videos].tolist()
    padded = [
        method.padded_length(len(method.example(rows, moment, generator(0))[0]))
        for rows, moment in zip(lengths, moments, strict=True)
    ]
    batches = epoch_batches(len(owners), size, settings.seed, 0, np.array(padded))
    per_epoch = -(-len(owners) // size)
    steps = settings.train.steps or method.default_steps(per_epoch)

    def examples(step: int) -> list[Example]:
        rng, planned = generator(settings.seed, step), []
        for index in batches(step):
            rows, moment = method.example(lengths[index], moments[index], rng)
            words = language.inputs(train.sentences[owners[index]])
            planned.append(
                Example(videos[index], rows, {"moment": moment.astype("f4")}, inputs=words)
            )
        return planned

    loss, optimizer = method_loss(method), method.optimizer(steps)
    every = settings.selection.every or per_epoch
    return Stage(
        range(steps), size, examples, loss, optimizer, method.padded_length, refresh_every=every
    )


def initial_variables(method: Method, key: Array, batch: Batch) -> tuple[Variables, Variables]:
    noise = Noise.at(np.zeros(2, np.uint32), 0, np.arange(len(batch.example_mask)))
    created = method.network().init(key, batch, noise)
    return created["params"], {"state": created.get("state", {})}


def train(task: Stage, settings: Settings, method: Method, dataset: Dataset, run: Run) -> Variables:
    """Returns the variables that do best on held-out videos or, with none held out, the last."""
    held_out, criterion = dataset.held_out, method.criterion
    owners, moments = held_out.examples
    search = Search(method, dataset.language, run.devices, "best", _ROWS_PER_DEVICE)
    batch = example_batch(task, dataset.train.corpus.spec.width)

    def init(key: Array) -> tuple[Variables, Variables]:
        params, extras = initial_variables(method, key, batch)
        best = {
            "variables": {"params": params, **extras},
            criterion: jnp.float32(-1),
            "step": jnp.int32(0),
        }
        return params, extras | ({"best": best} if len(owners) else {})

    def keep_best(step: int, params: Variables, extras: Variables) -> Variables:
        variables = {"params": params, "state": extras["state"]}
        corpus, replicated = held_out.corpus, run.devices.replicate(variables)
        found = search(replicated, held_out.videos, held_out.sentences, corpus.lengths, corpus.read)
        rows = corpus.lengths[held_out.videos[owners]].tolist()
        mean, fitted = method.judge([found[owner] for owner in owners], moments, rows)
        score = np.float32(mean)
        run.history.record_now(step, f"held_out/mean_{criterion}", float(score))
        if score <= extras["best"][criterion]:
            return extras
        variables["state"] = extras["state"] | fitted
        return extras | {"best": {"variables": variables, criterion: score, "step": np.int32(step)}}

    if len(owners):
        task = dataclasses.replace(task, refresh=keep_best)
    feed = Feed(dataset.train.corpus, run.devices, settings.runtime)
    state = fit(task, task.initial_state(init, settings.seed), feed, run)
    if not len(owners):
        return {"params": state.params, **state.extras}
    best = task.final_extras(state)["best"]
    name, percent = criterion.replace("iou", "IoU"), 100 * best[criterion]
    logger.info("Keeping step %d, whose held-out mean %s is %.3g%%", best["step"], name, percent)
    return jax.device_get(best["variables"])
