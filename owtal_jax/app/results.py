"""What the Train view says of a model."""

import os
import pathlib
from collections.abc import Sequence
from typing import Any

from owtal_jax.core.storage import files

Json = dict[str, Any]


def folds_of(run: pathlib.Path) -> pathlib.Path:
    """The folder of a run's cross-validation."""
    return run.with_name(f"{run.name}_folds")


def report_of(run: pathlib.Path) -> pathlib.Path | None:
    reports = (folder / "report.html" for folder in (folds_of(run), run))
    return next(filter(pathlib.Path.exists, reports), None)


def describe(run: pathlib.Path, classes: Sequence[str]) -> Json:
    """A class that no scored video holds has None for a result."""
    scored = [f for f in (folds_of(run), run) if (f / "metrics.json").exists()]
    metrics = files.read_json(scored[0] / "metrics.json") if scored else {}
    mean = (metrics.get("mAP") or {}).get("avg")

    def result(name: str) -> Json | None:
        precision = (metrics.get("per_class", {}).get(name) or {}).get("avg")
        counts = metrics.get("events", {}).get(name, {}).get("counts", {})
        return None if precision is None else {"AP": precision, **counts}

    return {
        "path": os.fspath(run),
        "classes": {name: result(name) for name in classes},
        "score": None if mean is None else {"mAP": mean, "videos": metrics["videos"]},
        "is_cross_validated": scored[:1] == [folds_of(run)],
        "has_report": report_of(run) is not None,
        "notes": metrics.get("cautions", []),
    }
