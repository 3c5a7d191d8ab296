"""How fast the review page opens and saves, on generated videos that it is still encoding."""

import argparse
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

from owtal_jax.core.presentation.text import csv_text
from tests import pages, videos

LONG_S = 7200
_EDIT = """async ([video, start]) => {
  const { edit } = await import("./static/edits.js");
  const began = performance.now();
  const changes = [{ video, before: null, after: { start, end: start + 1, label: "new" } }];
  if (!(await edit(changes, "add"))) throw new Error("The edit was not saved.");
  return performance.now() - began;
}"""


def write_folder(home: pathlib.Path, count: int) -> None:
    """Ten marks in each short video, and one every 4 s of the long one."""
    short = videos.write_video(home / "short.mp4", videos.scene([("slide", 1, 3)]), 20)
    videos.write_video(home / "videos/long.mp4", videos.scene([("drop", 0, LONG_S)]), LONG_S, fps=2)
    rows = [("long.mp4", start, start + 2, "drop") for start in range(0, LONG_S, 4)]
    for number in range(count):
        shutil.copy(short, copy := home / f"videos/clip{number:04}.mp4")
        os.utime(copy, ns=(time.time_ns(),) * 2)  # So that the cache takes it for another video.
        rows += [(copy.name, start, start + 1, "slide") for start in range(0, 20, 2)]
    (home / "labels.csv").write_text(csv_text(["video", "start", "end", "label"], rows))


def measure(address: str, count: int, repeats: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {"list": [], "long video": [], "edit": []}
    with pages.chromium() as browser:
        for repeat in range(repeats):
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            began = time.perf_counter()
            page.goto(f"{address}#view=videos&video=long", wait_until="commit")
            page.locator("#listed", has_text=f"{count + 1:,} videos").wait_for()
            times["list"].append(1000 * (time.perf_counter() - began))
            page.locator(".bar").first.wait_for()
            times["long video"].append(1000 * (time.perf_counter() - began))
            for start in 40 * repeat + 2 + np.arange(0, 40, 4):
                page.wait_for_timeout(700)
                times["edit"].append(page.evaluate(_EDIT, ["long", int(start)]))
            page.close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_folder(home := pathlib.Path(scratch), flags.videos)
        command = [sys.executable, "-m", "owtal_jax.review", "videos", "--labels=labels.csv"]
        env = os.environ | {"OWTAL_CACHE": str(home / "cache")}
        with subprocess.Popen(command, cwd=home, env=env, stdout=subprocess.PIPE) as server:
            try:
                address = server.stdout.readline().split()[-1].decode()
                times = measure(address, flags.videos, flags.repeats)
            finally:
                server.terminate()
    print("| | Times | Median | Slowest |\n|---|---|---|---|")
    for name, own in times.items():
        print(f"| {name} | {len(own)} | {statistics.median(own):.0f} ms | {max(own):.0f} ms |")


if __name__ == "__main__":
    main()
