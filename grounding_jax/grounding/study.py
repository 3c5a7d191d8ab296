"""Grounding as a study for `sweep`: its summary's scores, and its folds as one test set."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from etils import epath

from grounding_jax.grounding import TASK
from grounding_jax.grounding.config import Settings
from grounding_jax.grounding.data import load_dataset, read_labels
from grounding_jax.grounding.metrics import THRESHOLDS, score, summary_tables
from grounding_jax.grounding.predictions_file import read_predictions, write_predictions
from grounding_jax.grounding.reporting.report import write_report
from grounding_jax.grounding.task import Grounding, train_and_evaluate
from owtal_jax.core.annotations import read_annotators
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.experiments.layout import metric
from owtal_jax.core.experiments.sweep import Pooled, Study
from owtal_jax.core.features.splits import Labelled
from owtal_jax.core.storage import files

COLUMNS = {
    **{f"{top} IoU {iou}": metric(top, str(iou)) for top in ("R@1", "R@5") for iou in THRESHOLDS},
    "mIoU": metric("mIoU"),
}


def pool(settings: Settings, labelled: Labelled[Query], runs: Mapping[str, epath.Path]) -> Pooled:
    parts = [read_predictions(run / "predictions.jsonl") for run in runs.values()]
    answers = {qid: answer for part in parts for qid, answer in part.items()}
    names = {qid: video for part in parts for qid, (video, _) in part.asked.items()}
    annotated = {query.id: query for query in (*labelled.train, *labelled.test)}
    queries, chosen = [annotated[qid] for qid in answers], settings.evaluation
    annotators = read_annotators(chosen.annotators, queries) if chosen.annotators else None
    metrics = score(answers, queries, annotators, chosen.beta, chosen.strict_iou)
    named = [dataclasses.replace(query, video=names[query.id] or query.video) for query in queries]

    def save(folder: epath.Path) -> None:
        path, fps = folder / "predictions.jsonl", settings.data.fps
        write_predictions(path, named, answers, True, fps, labelled.reading)

    def report(path: epath.Path, tables: list[Any], **page: Any) -> None:
        tables = [*tables, *summary_tables(metrics)]
        write_report(path, named, answers, annotators, tables=tables, **page)

    by_fold = {fold: files.read_json(run / "metrics.json") for fold, run in runs.items()}
    return Pooled(metrics, by_fold, save, report)


STUDY = Study(
    TASK,
    Grounding,
    train_and_evaluate,
    read_labels,
    load_dataset,
    COLUMNS,
    pool,
    leaves_weights=lambda key: key.startswith("evaluation."),
)
