"""Labels a long video of `room` on the review page at 1366 × 680, and counts the key presses.

It plays the video, and presses a class's key as each true bound passes. It needs Chromium.
"""

import argparse
import pathlib
import statistics
import tempfile

from playwright.sync_api import expect

from owtal_jax.core import annotations
from tests import pages

_PLAYED_TO = "(time) => document.querySelector('#screen video').currentTime >= time"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("room", type=pathlib.Path)
    parser.add_argument("--speed", default="1", choices=("1", "2", "4", "8"))
    parser.add_argument("--screenshot", default="labelled.png")
    flags = parser.parse_args()
    video = max(annotations.read_videos([flags.room / "test.csv"]), key=lambda v: len(v.segments))
    bounds = sorted((t, s.label) for s in video.segments for t in (s.start_s, s.end_s))
    with tempfile.TemporaryDirectory() as scratch, pages.chromium() as browser:
        (home := pathlib.Path(scratch) / "videos").mkdir()
        (home / f"{video.id}.mp4").symlink_to(flags.room.absolute() / f"videos/{video.id}.mp4")
        with pages.review(home.parent, "labels.csv", {}) as (_, address):
            page = browser.new_page(viewport={"width": 1366, "height": 680})
            page.goto(f"{address}#view=videos")
            expect(page.locator("#frame")).to_have_text("frame 0")
            keys = {label: pages.add_class(page, label) for label in video.labels}
            page.locator("#speed").select_option(flags.speed)
            pages.press(page, "Space")
            last_s = page.evaluate("document.querySelector('#screen video').duration") - 0.1
            for time_s, label in bounds:
                page.wait_for_function(_PLAYED_TO, arg=min(time_s, last_s), timeout=0)
                pages.press(page, keys[label])
                assert not page.locator("dialog[open]").count()
            pages.press(page, "c")
            pages.saved(page)
            page.screenshot(path=flags.screenshot)
        (labelled,) = annotations.read_videos([home.parent / "labels.csv"])
    marked = sorted((s.label, s.start_s, s.end_s) for s in labelled.segments)
    true = sorted((s.label, s.start_s, s.end_s) for s in video.segments)
    errors = [abs(a[at] - b[at]) for a, b in zip(marked, true, strict=True) for at in (1, 2)]
    print(f"{video.id}: {len(marked)} segments of {len(keys)} classes in {last_s:.0f} s.")
    print(f"{len(bounds) + 2} key presses once the classes are named, with Space and C.")
    print(f"A bound's median error is {statistics.median(errors):.2f} s.")


if __name__ == "__main__":
    main()
