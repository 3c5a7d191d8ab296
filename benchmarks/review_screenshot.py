"""Makes docs/review.png: draws videos, trains on some through the page, and opens another.

The encoder is the tests' tiny one, so nothing is downloaded. It needs Chromium.
"""

import argparse
import math
import pathlib
import tempfile
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw
from playwright.sync_api import Page, expect

from tests import pages, videos

Segments = list[tuple[str, float, float]]

_WIDTH, _HEIGHT, _FLOOR, _RADIUS = 640, 360, 290, 46
_COLOURS = {"bounce": "#e4572e", "roll": "#2e9e6b", "swing": "#3d6fe0"}
_WALLS = ["#e9e2d4", "#e2e4dc", "#e8dfdb", "#e0e2e4"]
_VIDEOS, _CHECKED, _SECONDS = 16, 11, 30
_PATIENCE_MS = 600_000


def _segments(seed: int) -> Segments:
    generator = np.random.default_rng(seed)
    actions = generator.permutation([*_COLOURS, generator.choice(list(_COLOURS))])
    starts = 7 * np.arange(4) + generator.integers(0, 3, 4) / 2 + [0, 1, 1, 1]
    ends = starts + generator.integers(6, 10, 4) / 2
    return list(zip(actions.tolist(), starts.tolist(), ends.tolist(), strict=True))


def _room(segments: Segments, wall: str) -> Callable[[float], np.ndarray]:
    def draw(time: float) -> np.ndarray:
        picture = Image.new("RGB", (_WIDTH, _HEIGHT), wall)
        pen = ImageDraw.Draw(picture)
        pen.rectangle((0, _FLOOR, _WIDTH, _HEIGHT), "#b99b78")
        for left in (60, 122):
            pen.rectangle((left, 60, left + 56, 170), "#c5dcec", "white", 5)
        for action, start_s, end_s in segments:
            if start_s <= time < end_s:
                wave = math.sin(2.5 * (time - start_s))
                x, y = {
                    "bounce": (320, _FLOOR - _RADIUS - 150 * abs(wave)),
                    "roll": (320 + 110 * wave, _FLOOR - _RADIUS),
                    "swing": (320 + 200 * math.sin(wave / 2), 200 * math.cos(wave / 2)),
                }[action]
                if action == "swing":
                    pen.line((320, 0, x, y), "#555555", 3)
                pen.ellipse((x - 40, _FLOOR + 2, x + 40, _FLOOR + 14), "#a08463")
                pen.ellipse((x - _RADIUS, y - _RADIUS, x + _RADIUS, y + _RADIUS), _COLOURS[action])
        return np.asarray(picture)

    return draw


def _prepare(home: pathlib.Path) -> None:
    rows = ["video,start,end,label"]
    for seed in range(_VIDEOS):
        name, segments = f"room_{seed + 1:02}.mp4", _segments(seed)
        draw = _room(segments, _WALLS[seed % len(_WALLS)])
        videos.write_video(home / "videos" / name, draw, _SECONDS, fps=5)
        if seed < _CHECKED:
            rows += [f"{name},{start_s},{end_s},{action}" for action, start_s, end_s in segments]
    (home / "labels.csv").write_text("\n".join(rows) + "\n")


def _work(page: Page) -> None:
    page.get_by_role("button", name="Train", exact=True).click()
    page.get_by_role("button", name="Start training").click()
    expect(page.locator("#model")).to_be_visible(timeout=_PATIENCE_MS)
    expect(page.locator(".video", has_text="proposed")).to_have_count(
        _VIDEOS - _CHECKED, timeout=_PATIENCE_MS
    )
    expect(page.locator("#work")).to_be_hidden(timeout=_PATIENCE_MS)
    page.get_by_role("button", name="Review its proposals").click()
    page.locator(".item.proposal").first.click()
    for key in ("a", "a", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#saved")).to_have_text("Saved")
    page.mouse.move(0, 0)
    page.wait_for_timeout(3000)  # For the frame and the thumbnails.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="docs/review.png")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, pages.chromium() as browser:
        _prepare(home := pathlib.Path(scratch))
        settings = {"train.steps": 150, "snippet.width": 32}
        cache = {"OWTAL_CACHE": str(home / "cache")}
        with pages.review(home, "labels.csv", settings, cache) as (_, address):
            page = browser.new_page(viewport={"width": 1366, "height": 680})
            page.goto(address)
            _work(page)
            page.screenshot(path=flags.output)


if __name__ == "__main__":
    main()
