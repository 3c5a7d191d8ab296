"""Contenders that have no PyTorch baseline: whole commands, and work that should scale linearly."""

import os
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np

from benchmarks import workloads
from benchmarks.speed import data, ours
from benchmarks.speed.contest import Contender
from owtal_jax import Localizer
from owtal_jax.core.config.options import RuntimeOptions
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.plan import Example, Plan
from owtal_jax.core.training.feeds import Feed
from owtal_jax.localization.model import Model


def untrained_localizer(recipe: str) -> Model:
    work = workloads.localization(recipe, method="cell")
    state = work.initial_state()
    return Model(
        names={"backbone": "co2net", "method": "cell"},
        method=work.method,
        classes=work.method.backbone.shape.classes,
        features=FeatureSpec((1024, 1024), stride_s=data.THUMOS_STRIDE_S),
        stages=[{"params": state.params, "state": state.extras}],
        calibration={"threshold": np.float64(1)},
    )


class Predict(Contender):
    """The whole `predict` process, with a model of the paper's size, on a median THUMOS video."""

    def __init__(self, folder: pathlib.Path) -> None:
        untrained_localizer("thumos").save(folder / "model")
        data.write_videos(
            folder / "input", data.durations(data.THUMOS_S, 1) / data.THUMOS_STRIDE_S, 2048
        )
        self._arguments = [f"--model={folder}/model", f"{folder}/input/0000.npy"]
        self._environment = os.environ | {"OWTAL_CACHE": f"{folder}/cache"}

    def turn(self) -> int:
        command = [sys.executable, "-m", "owtal_jax.predict", *self._arguments]
        subprocess.run(command, env=self._environment, stdout=subprocess.DEVNULL, check=True)
        return 1

    def facts(self) -> dict[str, Any]:
        return {"peak_bytes": None}  # This process's is not the command's.


class LongVideo(Contender):
    """`Localizer.predict` on THUMOS-14's longest video. A small model hides no slow part."""

    def __init__(self, times: int) -> None:
        self._localizer = Localizer(untrained_localizer("custom"))
        shape = (times * workloads.LONGEST_THUMOS_VIDEO, 2048)
        self._features = np.random.default_rng(0).standard_normal(shape, np.float32)

    def turn(self) -> int:
        self._localizer.predict(self._features)
        return 1


class LargeCorpus(Contender):
    """Checks a corpus, writes its shards and streams it once."""

    def __init__(self, folder: pathlib.Path, times: int) -> None:
        self._folder = folder / f"corpus{times}"
        data.write_videos(self._folder, [256] * 100 * times, 256)

    def turn(self) -> int:
        def plan(step: int) -> Plan:
            return Plan.of([Example(10 * step + i, np.arange(256)) for i in range(10)], 10, 256)

        with tempfile.TemporaryDirectory(dir=self._folder.parent) as shards:
            corpus = ours.open_corpus(self._folder, pathlib.Path(shards))
            feed = Feed(corpus, Devices.first(), RuntimeOptions(input="streamed"))
            for _ in feed.dispatches(plan, range(len(corpus) // 10)):
                pass
        return 1
