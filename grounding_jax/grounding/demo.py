"""The generated data of the grounding demo, in the formats that a user's own would have."""

import json
import pathlib

import numpy as np

from owtal_jax.core.features import synthetic
from owtal_jax.core.storage import files

_SUBJECTS = ("a person", "someone")
_PHRASES = {
    "clap": ("claps their hands", "is clapping loudly"),
    "jump": ("jumps in the air", "is jumping up and down"),
    "kick": ("kicks a ball", "is kicking hard"),
    "run": ("runs across the room", "is running quickly"),
    "wave": ("waves at a friend", "is waving slowly"),
}


def _write(folder: pathlib.Path) -> None:
    """Each video has three actions, and a sentence about each."""
    world = synthetic.World(list(_PHRASES))
    rng = world.rng
    lines: list[str] = []
    for subset, count in (("train", 150), ("test", 15)):
        for index in range(count):
            features, segments = world.video(rng.permutation(list(_PHRASES))[:3].tolist())
            np.save(folder / "features" / f"{subset}_{index:03}.npy", features)
            for segment in segments:
                query = {
                    "qid": len(lines),
                    "query": f"{rng.choice(_SUBJECTS)} {rng.choice(_PHRASES[segment.label])}",
                    "vid": f"{subset}_{index:03}",
                    "duration": len(features) * synthetic.STRIDE_S,
                    "relevant_windows": [[segment.start_s, segment.end_s]],
                    "subset": subset,
                }
                lines.append(json.dumps(query) + "\n")
    files.write_text(folder / "queries.jsonl", "".join(lines))


SET = synthetic.GeneratedSet("queries.jsonl", _write)
