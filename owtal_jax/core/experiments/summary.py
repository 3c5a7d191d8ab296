"""A sweep's scores, with their means and deviations, as summary.csv and summary.tex."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from etils import epath

from owtal_jax.core.experiments.layout import Column, Metrics
from owtal_jax.core.experiments.output import Cell, latex_table
from owtal_jax.core.presentation.text import Table, csv_bytes, csv_text
from owtal_jax.core.storage import files, receipts


class Score(NamedTuple):
    """`kind` is "run", or "pooled" for the predictions of all a seed's folds together."""

    kind: str
    setting: str
    fold: str
    seed: int
    metrics: Metrics


def write_summary(
    folder: epath.Path,
    scores: Sequence[Score],
    columns: Mapping[str, Column],
    origin: str,
    notes: Sequence[str],
) -> list[Table]:
    """Returns the tables that people read. A score that no run has is left out."""
    write_csv, write_tex = (
        receipts.guarded(lambda _: True, "--output", str(folder / name), writer)
        for name, writer in (("summary.csv", files.write_bytes), ("summary.tex", files.write_text))
    )
    columns = {n: c for n, c in columns.items() if any(c(s.metrics) is not None for s in scores)}
    has_folds, has_seeds = any(s.fold for s in scores), len({s.seed for s in scores}) > 1

    def cells(chosen: Sequence[Score], over: str) -> list[Cell]:
        """The mean and deviation over folds or seeds, each of which is first averaged itself."""
        parts: dict[object, list[Score]] = {}
        for score in chosen:
            parts.setdefault(getattr(score, over), []).append(score)
        found = []
        for column in columns.values():
            values = ([column(score.metrics) for score in part] for part in parts.values())
            defined = filter(None, ([v for v in own if v is not None] for own in values))
            found.append(Cell.of(list(map(statistics.fmean, defined))))
        return found

    def of(kind: str, setting: str) -> list[Score]:
        return [score for score in scores if (score.kind, score.setting) == (kind, setting)]

    names = list(dict.fromkeys(score.setting for score in scores))
    over = "fold" if has_folds else "seed"
    means = {name: cells(of("run", name), over) for name in names}
    pooled = {name: cells(of("pooled", name), "seed") for name in names if has_folds}
    ordered = sorted(scores, key=lambda score: score.kind != "run")
    rows = [[*s[1:4], s.kind, *(column(s.metrics) for column in columns.values())] for s in ordered]
    for prefix, part in {"": means, "pooled ": pooled if has_seeds else {}}.items():
        rows += [
            [name, "", "", prefix + kind, *(getattr(cell, kind) for cell in own)]
            for name, own in part.items()
            for kind in ("mean", "deviation")
        ]
    text = csv_text(["setting", "fold", "seed", "kind", *columns], rows)
    write_csv(csv_bytes(text))

    def table(title: str, corner: str, part: Mapping[str, Sequence[Cell]]) -> Table:
        return (
            title,
            [corner, *columns],
            [[n, *(c.text(1) for c in own)] for n, own in part.items()],
        )

    spread = ", mean ± standard deviation over seeds" * has_seeds
    tables = [table(f"Scores (%){spread}", "Setting", means)]
    if has_folds:
        by_fold = {
            f"{name}: " * (len(names) > 1) + fold: cells([s for s in own if s.fold == fold], "seed")
            for name in names
            for own in [of("run", name)]
            for fold in dict.fromkeys(score.fold for score in own)
        }
        tables = [
            table(f"All folds pooled (%){spread}", "Setting", pooled),
            table("Mean ± standard deviation over folds (%)", "Setting", means),
            table(f"Each fold (%){spread}", "Tested on", by_fold),
        ]
    latex = (
        latex_table(" ".join([f"{title}, measured on {origin}.", *notes]), [header, *body])
        for title, header, body in tables
    )
    write_tex("\n".join(latex))
    return tables
