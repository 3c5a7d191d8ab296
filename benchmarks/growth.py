"""How the time of `check` grows with the number of videos and tags."""

import argparse
import os
import pathlib
import random
import resource
import string
import subprocess
import sys
import tempfile
import time

import numpy as np

MOST_GROWTH = 12
_STEMS = 10  # Every folder holds the same few names.
_LINKS_TO_A_FILE = 1000
_TAGS_PER_SLIP = 100


def tag_names(count: int, rng: random.Random) -> list[str]:
    """Pairs of words from a small vocabulary, some of which have a twin with a letter missing."""
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 9))) for _ in range(500)]
    tags: dict[str, None] = {}
    while len(tags) < count:
        tag = " ".join(rng.sample(words, 2))
        tags |= dict.fromkeys([tag] if len(tags) % _TAGS_PER_SLIP else [tag, tag[1:]])
    return list(tags)[:count]


def write_data(folder: pathlib.Path, videos: int, tags: int) -> None:
    """A table of tags, and 8 rows of features for each video. The files are hard links."""
    names, rng = tag_names(tags, random.Random(0)), np.random.default_rng(0)
    (folder / "features").mkdir()
    rows = ["video,label"]
    for number in range(videos):
        original = folder / f"{number // _LINKS_TO_A_FILE}.npy"
        if number % _LINKS_TO_A_FILE == 0:
            np.save(original, rng.random((8, 4), np.float32))
        camera, clip = f"camera{number // _STEMS}", f"clip{number % _STEMS}"
        # Plain arrays have a folder in their id only if named as in an archive from Windows.
        os.link(original, folder / "features" / f"{camera}\\{clip}.npy")
        rows.append(f"all/{camera}/{clip}.mp4,{names[number % tags]}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")


def time_check(folder: pathlib.Path) -> tuple[float, float]:
    """The seconds of CPU time, and by the clock, of the whole command."""
    command = [sys.executable, "-m", "owtal_jax.check", "--quick", "--config=custom"]
    command += [f"--config.data.features={folder / 'features'}", "--config.data.stride_s=0.5"]
    command += [f"--config.data.annotations={folder / 'labels.csv'}"]
    before, start = _cpu_s(), time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or "Rows without a file" in done.stdout:
        sys.exit(f"check failed:\n{done.stdout[:2000]}\n{done.stderr[-2000:]}")
    return _cpu_s() - before, time.perf_counter() - start


def _cpu_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=100_000)
    parser.add_argument("--tags", type=int, default=15_000)
    flags = parser.parse_args()
    times = []
    for videos, tags in ((flags.videos // 10, flags.tags // 10), (flags.videos, flags.tags)):
        with tempfile.TemporaryDirectory() as scratch:
            write_data(pathlib.Path(scratch), videos, tags)
            times.append(time_check(pathlib.Path(scratch)))
        cpu_s, clock_s = times[-1]
        print(
            f"{videos:,} videos, {tags:,} tags: {cpu_s:.1f} s of CPU, {clock_s:.1f} s", flush=True
        )
    cpu, clock = np.divide(times[1], times[0])
    print(
        f"Growth: {cpu:.1f}× in CPU time, {clock:.1f}× by the clock. The limit is {MOST_GROWTH}×."
    )
    sys.exit(int(cpu > MOST_GROWTH))


if __name__ == "__main__":
    main()
