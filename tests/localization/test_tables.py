"""Table 1 at a tiny size, which trains, saves and reloads every backbone with every method."""

import csv
import json
import pathlib
import shlex

import numpy as np
import pytest

from owtal_jax import InputError, Localizer
from owtal_jax.core.features.synthetic import World
from owtal_jax.localization import models
from owtal_jax.localization.config import Settings
from owtal_jax.localization.reporting import paper_tables
from tests.helpers import as_flags, command, kill_when, recipe
from tests.localization import outside_method

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

OUTSIDE = "tests.localization.outside_method:Energy"
BACKBONES = ("co2net", "asmloc")
IN_THE_PAPER = ("trivial", "softmax", "openmax", "arpl", "edl", "cell")
ADDED = [name for name in models.METHODS.paths if name not in IN_THE_PAPER] + [OUTSIDE]
OURS = {"cell_segment": "snippet", "exemplar": "context"}
TINY = {
    "train.steps": 6,
    "train.batch_size": 4,
    "train.checkpoint_every": 2,
    "co2net.attention_width": 4,
    "co2net.fused_width": 8,
    "asmloc.width": 8,
    "asmloc.length": 32,
    "asmloc.stage_shares": "1,1",
    "data.stride_s": 0.5,
    "data.streams": 2,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, world, database = tmp_path_factory.mktemp("tables"), World("abc"), {}
    (folder / "features").mkdir()
    for index in range(15):
        rows, (segment,) = world.video("abc"[index % 3])
        np.save(folder / f"features/v{index}", rows[:32])
        marked = [{"label": segment.label, "segment": [segment.start_s, segment.end_s]}]
        database[f"v{index}"] = {"subset": "train" if index < 12 else "test", "annotations": marked}
    (folder / "truth.json").write_text(json.dumps({"database": database}))
    return folder


@pytest.fixture(scope="module")
def flags(folder):
    paths = {"data.features": folder / "features", "data.annotations": folder / "truth.json"}
    return [
        "--config=custom",
        "--seeds=1",
        "--split=c",
        f"--workdir={folder}/runs",
        *as_flags(TINY | paths),
    ]


@pytest.fixture(scope="module")
def table(folder, flags):
    """Interrupted in ASM-Loc's second stage, and then run to its end."""
    flags = [*flags, "--table=1", f"--add={','.join(ADDED)}"]
    kill_when(folder / "runs/asmloc-trivial/split0-seed0/checkpoints/6", "owtal_jax.tables", *flags)
    return command("owtal_jax.tables", *flags)


def run_of(folder, backbone, method):
    return folder / "runs" / f"{backbone}-{method.replace(':', '_')}" / "split0-seed0"


def weights(run):
    listed = json.loads((run / "model/model.json").read_text())["files"]
    return {name: file for name, file in listed.items() if name.startswith("network")}


@pytest.mark.parametrize(
    ("backbone", "method"),
    [(backbone, method) for method, backbone in OURS.items()]
    + [(b, m) for b in BACKBONES for m in (*IN_THE_PAPER, *ADDED) if m not in OURS],
)
def test_a_reloaded_model_predicts_what_its_run_did(table, folder, backbone, method):
    run = run_of(folder, backbone, method)
    localizer = Localizer.load(run, trust=[outside_method.Energy])
    results = json.loads((run / "predictions.json").read_text())["results"]
    assert any(results.values())
    for video, stored in results.items():
        found = localizer.predict(folder / f"features/{video}.npy", all=True)
        got = sorted((d.label, d.start_s, d.end_s, d.score) for d in found)
        want = sorted((d["label"], *d["segment"], d["score"]) for d in stored)
        assert [row[0] for row in got] == [row[0] for row in want]
        np.testing.assert_allclose([row[1:] for row in got], [row[1:] for row in want], atol=1e-4)


def test_the_table_of_other_data_has_no_figure_of_the_paper(table, folder):
    assert f"ASM-Loc + {OUTSIDE}".replace("_", r"\_") in table[0]
    assert table[0].strip() == (folder / "runs/table1.md").read_text().strip()
    latex = (folder / "runs/table1.tex").read_text()
    assert "CO2-Net + CELL" in latex and "(32.3)" not in latex and "THUMOS" not in latex
    cells = {
        (r["row"], r["column"]): r for r in csv.DictReader((folder / "runs/table1.csv").open())
    }
    metrics = json.loads((run_of(folder, "co2net", "cell") / "metrics.json").read_text())
    assert float(cells["CO2-Net + CELL", "All, 0.1-0.7"]["mean"]) == pytest.approx(
        metrics["mAP"]["avg"]
    )


def test_methods_without_a_head_share_one_training(table, folder):
    for backbone in BACKBONES:
        trivial, softmax, openmax, edl = (
            weights(run_of(folder, backbone, m)) for m in ("trivial", "softmax", "openmax", "edl")
        )
        assert trivial == softmax == openmax != edl


def test_a_run_killed_between_stages_ends_as_an_unbroken_one(table, folder, flags, tmp_path):
    settings = [flag for flag in flags if flag.startswith("--config")]
    changes = as_flags({"backbone": "asmloc", "method": "softmax", "data.unknown": "c"})
    command("owtal_jax.train", *settings, *changes, f"--workdir={tmp_path}")
    assert "Resuming" in table[1]
    assert len(weights(tmp_path)) == 2
    assert weights(tmp_path) == weights(run_of(folder, "asmloc", "softmax"))


def test_other_tables_reuse_runs_and_list_the_jobs_left(table, flags):
    out, err = command("owtal_jax.tables", *flags, "--table=2")
    assert "4 jobs, of which 4 are finished" in err
    assert "n/a" not in out
    out, _ = command("owtal_jax.tables", *flags, "--table=5", "--list")
    jobs = list(map(shlex.split, out.splitlines()))
    assert [job[-1] for job in jobs] == ["--job=2", "--job=3", "--job=4"]
    command(*jobs[0][2:])
    out, _ = command("owtal_jax.tables", *flags, "--table=5", "--collect")
    assert [line.split(" | ")[0] for line in out.splitlines() if "n/a" in line] == [
        "| KBPL",
        "| MEP + KBPL",
    ]


def test_an_outside_method_loads_only_when_trusted(table, folder):
    with pytest.raises(InputError, match="trust"):
        Localizer.load(run_of(folder, "co2net", OUTSIDE))


def test_the_manual_shows_the_method_that_is_tested():
    code = pathlib.Path(outside_method.__file__).read_text().split("\n\n", 1)[1]
    assert code in (pathlib.Path(__file__).parents[2] / "docs/extending.md").read_text()


@pytest.mark.parametrize("number", paper_tables.NUMBERS)
def test_every_row_is_a_valid_run_with_a_figure_for_each_column(number):
    table = paper_tables.table(number)
    for row in table.rows:
        Settings.of(
            recipe("activitynet" if number == "4" else "thumos", table.overrides | row.overrides)
        )
        assert len(row.paper) == len(table.columns)
