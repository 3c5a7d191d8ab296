"""The generated data of the localization demo, in the formats that a user's own would have."""

import pathlib

import numpy as np

from owtal_jax.core.features import synthetic
from owtal_jax.core.storage import files

ACTIONS = ("clap", "jump", "kick", "run", "wave", "climb", "dance")


def _write(folder: pathlib.Path) -> None:
    """Only test videos have segments."""
    world = synthetic.World(ACTIONS)
    database = {}
    for subset, count in (("train", 140), ("test", 42)):
        for index in range(count):
            name, action = f"{subset}_{index:03}", ACTIONS[index % len(ACTIONS)]
            rows, segments = world.video([action] * world.rng.integers(1, 4))
            np.save(folder / "features" / f"{name}.npy", rows)
            marked = [{"label": s.label, "segment": [s.start_s, s.end_s]} for s in segments]
            truth = {"annotations": marked} if subset == "test" else {"labels": [action]}
            database[name] = {"subset": subset, "duration": len(rows) * synthetic.STRIDE_S, **truth}
    files.write_json(folder / "annotations.json", {"database": database})


SET = synthetic.GeneratedSet("annotations.json", _write)
