"""Times commands of this clone and of an earlier release in turns, each from a cold cache.

`pip install --no-deps --target=RELEASE CLONE` makes the folder from a clone of that release.
"""

import argparse
import compileall
import pathlib
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence

from benchmarks import supervision, video

ROOT = pathlib.Path(__file__).parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=pathlib.Path)
    parser.add_argument("--hapt", type=pathlib.Path, help="times `train` and `predict` on this")
    parser.add_argument("--labels", choices=supervision.STRENGTHS, default="tags")
    parser.add_argument("--video", type=pathlib.Path, help="times `extract` on this")
    parser.add_argument("--turns", type=int, default=3)
    flags = parser.parse_args()
    sources = {"now": ROOT, "release": flags.release.absolute()}
    for package in ("owtal_jax", "configs"):  # As installing does.
        compileall.compile_dir(ROOT / package, quiet=1)

    def compare(command: str, arguments: Callable[[str], Sequence[object]]) -> None:
        seconds: dict[str, list[float]] = {name: [] for name in sources}
        for turn in range(flags.turns):
            for name, source in sources.items():
                own = arguments(f"{scratch}/{name}{turn}")
                line = (sys.executable, "-P", "-m", f"owtal_jax.{command}", *own)
                seconds[name].append(video.run(*line, PYTHONPATH=str(source)).wall_s)
        now, release = map(statistics.median, seconds.values())
        cells = [
            f"{statistics.median(s):.1f} ({min(s):.1f}-{max(s):.1f})" for s in seconds.values()
        ]
        print(f"| `{command}` | {' | '.join(cells)} | {release / now:.2f}× |", flush=True)

    print("| | Now, s | The release, s | Speed-up |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        if flags.hapt:
            paths = supervision.paths(flags.hapt, flags.labels)
            settings = ["--config=custom", *(f"--config.{k}={v}" for k, v in paths.items())]
            compare("train", lambda run: [*settings, f"--workdir={run}"])
            features = paths["data.features"]
            compare("predict", lambda run: [features, f"--model={run}", f"--output={run}.csv"])
        if flags.video:
            compare("extract", lambda run: [flags.video, f"--output={run}_features"])


if __name__ == "__main__":
    main()
