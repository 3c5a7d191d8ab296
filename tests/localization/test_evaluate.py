import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest

from owtal_jax.core.annotations import read_videos
from owtal_jax.localization.metrics import Scoring, score
from owtal_jax.localization.predictions_file import write_predictions
from owtal_jax.localization.types import Detections, Predictions, VideoPrediction

SCORING = Scoring("snippet", (0.5, 0.9), (1,), "score", ("fly", "seen_in_training_only"))
FOUND = Detections(np.array([0, 1]), np.array([[0.0, 2.0], [4.0, 6.0]]), np.array([0.9, 0.3]))
RUN = Predictions(
    ("run",),
    {"a": VideoPrediction(FOUND, (0, 1), np.array([0.7]), 0.8)},
    threshold=0.5,
    stride_s=1.0,
    scoring=dataclasses.asdict(SCORING) | {"subsets": ["val"], "skipped": ["skipped"]},
)


@pytest.fixture
def command(tmp_path):
    actions = [{"label": "run", "segment": [0.4, 2]}, {"label": "fly", "segment": [4, 6]}]
    video = {"subset": "val", "duration": 9, "annotations": actions}
    (tmp_path / "truth.json").write_text(json.dumps({"database": {"a": video, "skipped": video}}))
    write_predictions(tmp_path / "p.json", RUN)
    paths = [f"--predictions={tmp_path}/p.json", f"--annotations={tmp_path}/truth.json"]
    base = [sys.executable, "-m", "owtal_jax.evaluate", *paths]
    return lambda *flags: subprocess.run([*base, *flags], capture_output=True, text=True)


def test_a_runs_file_gives_the_runs_metrics(command, tmp_path):
    listed = [video for video in read_videos([tmp_path / "truth.json"]) if video.id == "a"]
    metrics = json.loads(command("--json").stdout)
    assert metrics == score(RUN, listed, SCORING)
    assert metrics["mAP"]["0.9"] == 100


def test_flags_override_the_run(command):
    output = command("--protocol=seconds", "--tiou=0.9").stdout
    assert ["mAP", "50.00", "50.00"] in [line.split() for line in output.splitlines()]


def test_a_mistake_exits_with_2_and_no_traceback(command):
    result = command("--unknown=fli")
    assert (result.returncode, result.stdout) == (2, "")
    assert "Did you mean 'fly'" in result.stderr
    assert "Traceback" not in result.stderr


def test_scoring_and_proposals_import_no_framework():
    names = "owtal_jax.evaluate, owtal_jax.localization.decoding.proposals"
    code = f"import sys, {names}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "tensorflow", "scipy.stats"} & set(modules)
