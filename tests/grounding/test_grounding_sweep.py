import csv
import json

import pytest

import grounding_jax
from tests.helpers import as_flags, command

TINY = {
    "train.steps": 2,
    "train.batch_size": 4,
    "span.members": 1,
    "span.blocks": 1,
    "span.width": 8,
}


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compilation")
def test_evaluate_gives_the_pooled_scores_of_every_query(tmp_path):
    flags = ["--config=demo_grounding", "--folds=2", "--parallel=1", f"--output={tmp_path}"]
    command("owtal_jax", "ground", "sweep", *flags, *as_flags(TINY))
    queries = tmp_path / "data/queries.jsonl"
    metrics = grounding_jax.evaluate(tmp_path / "predictions.jsonl", queries)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["queries"] == len(queries.read_text().splitlines())
    rows = list(csv.DictReader((tmp_path / "summary.csv").open()))
    assert [row["kind"] for row in rows] == ["run", "run", "pooled", "mean", "deviation"]
    assert float(rows[2]["mIoU"]) == metrics["mIoU"]
