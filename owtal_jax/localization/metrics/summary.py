"""Metrics as tables, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from owtal_jax.core.presentation.text import Table, format_tables, number_table

_MEANS = {"mAP": "mAP", "known_mAP": "known mAP", "unknown_AP": "unknown AP"}
_VIDEO = {
    "accuracy": "accuracy",
    "floor": "accuracy if none is flagged",
    "balanced_accuracy": "balanced accuracy",
    "AUROC": "AUROC",
}


def summary_tables(metrics: Mapping[str, Any]) -> list[Table]:
    """The title, header and rows of each table. The first column names the rows."""
    if "video_AP" in metrics:
        mean, per_class = metrics["video_AP"]["mean"], metrics["video_AP"]["per_class"]
        return [
            number_table("Video-level AP (%)", "classes", {"mean of the known": mean}),
            *_flag_tables(metrics),
            number_table("Video-level AP per class (%)", "class", per_class),
        ]
    means = {key: name for key, name in _MEANS.items() if key in metrics}
    tables = [number_table("Localization (%)", "tIoU", {means[key]: metrics[key] for key in means})]
    if limits := metrics.get("top_k"):
        rows = {
            name: {limit: values[key]["avg"] for limit, values in limits.items()}
            for key, name in means.items()
        }
        tables.append(number_table("Top-K detections per video, mean over tIoU (%)", "K", rows))
    tables += _flag_tables(metrics)
    rows = metrics.get("open_set", {})
    if any(value is not None for row in rows.values() for value in row.values()):
        title = "Unknown against known detections (%; lower FAR@95 is better)"
        tables.append(number_table(title, "tIoU", rows))
    tables.append(number_table("AP per class (%)", "tIoU", metrics["per_class"]))
    return tables


def format_metrics(metrics: Mapping[str, Any]) -> str:
    """The tables as aligned text."""
    if "video_AP" in metrics:
        scored = "with tags but no segments, so the times of detections are not scored"
    else:
        scored = f"{metrics['detections']:,} detections, {metrics['protocol']} protocol"
    return format_tables(f"{metrics['videos']:,} videos, {scored}", summary_tables(metrics))


def _flag_tables(metrics: Mapping[str, Any]) -> list[Table]:
    if "video" not in metrics:
        return []
    rows = {name: {"value": metrics["video"][key]} for key, name in _VIDEO.items()}
    return [number_table("Flagging videos with unknown actions (%)", "metric", rows)]
