"""Time on the review page is a frame. Each frame has its number drawn in it, as twelve stripes."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests import pages, videos
from tests.pages import add_class, give_name, marks, press, saved

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

COUNT = 450
UNEVEN = np.cumsum([0, *np.random.default_rng(0).choice([1 / 60, 0.031, 0.047, 0.2], COUNT - 1)])
TIMES = {
    "slow.mp4": np.arange(COUNT) / 15,
    "ntsc.mp4": np.arange(COUNT) * 1001 / 30_000,
    "uneven.mp4": UNEVEN,
    "copied.mkv": UNEVEN.round(3),  # A browser gets a copy.
}
PICTURED = """async () => {
  const player = document.querySelector("#screen video");
  const deadline = performance.now() + 20_000;
  // One seek may follow another after a moment.
  for (let calm = 0; calm < 4; calm = player.seeking ? 0 : calm + 1) {
    if (performance.now() > deadline) throw new Error("The seek never ended.");
    await new Promise((resolve) => setTimeout(resolve, 4));
  }
  const pen = new OffscreenCanvas(96, 8).getContext("2d");
  pen.drawImage(player, 0, 0, 96, 8);
  const { data } = pen.getImageData(0, 4, 96, 1);
  return [...Array(12).keys()].reduce((n, bit) => n + (data[32 * bit + 16] > 128) * 2 ** bit, 0);
}"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("frames")
    for name, times in (TIMES | {"even.mp4": np.arange(3000) / 30}).items():

        def draw(time, times=times):
            bits = np.searchsorted(times, time) >> np.arange(12) & 1
            return np.broadcast_to(np.uint8(255 * bits).repeat(8)[:, None], (48, 96, 3))

        videos.write_video(home / "videos" / name, draw, times=times, fps=1 / times[1])
    return home


@pytest.fixture(scope="module")
def address(home):
    with pages.review(home, "labels.csv", {}) as (_, address):
        yield address


def shown(page):
    """The frame in the picture, which must be the one that the page names."""
    number = page.evaluate(PICTURED)
    assert page.locator("#frame").text_content() == f"frame {number}"
    return number


@pytest.mark.parametrize("name", TIMES)
def test_fifty_marks_reopen_on_their_frames(visit, address, home, name):
    page, rng, wanted = visit(address, name.split(".")[0]), np.random.default_rng(1), []
    key = add_class(page, "event")
    while len(wanted) < 50:
        if len(wanted) % 10 == 5:  # Wherever playing happens to stop.
            press(page, "Space")
            page.wait_for_timeout(60)
            press(page, "Space")
            expect(page.locator("#play")).to_have_text("Play")
        press(page, ". " * rng.integers(1, 3))
        first = shown(page)
        if len(wanted) % 3:
            press(page, f"{key} {'. ' * rng.integers(3)}{key}")
        else:
            press(page, "m")
            give_name(page, "event")
        wanted.append((first, shown(page)))
    saved(page)
    # Any player shows the first frame at the start, and the frame after the last at the end.
    on_screen = [
        np.searchsorted(TIMES[name], [start + 2e-5, (end or start) + 2e-5], "right") - 1
        for start, end, _ in marks(home / "labels.csv", name)
    ]
    assert [(a, b - (a != b)) for a, b in on_screen] == wanted
    assert sum(first == last for first, last in wanted) > 17

    page.reload()
    expect(page.locator(".item")).to_have_count(50)
    expect(page.locator("#screen p")).to_be_empty()
    for first, last in wanted:
        press(page, "ArrowDown")
        assert shown(page) == first
        press(page, "Shift+End")
        assert shown(page) == last


def test_keys_mark_the_frames_on_screen_while_the_video_plays(visit, address, home):
    page = visit(address, "even")
    key = add_class(page, "passing")
    press(page, "Home " + "Shift+ArrowRight " * 10)
    assert shown(page) == 30
    expect(page.locator("#clock")).to_contain_text("0:01.00")
    press(page, "Space")
    for _ in range(2):
        page.wait_for_timeout(400)
        press(page, key)
    expect(page.locator("#play")).to_have_text("Pause")
    saved(page)
    press(page, "Space . ,")
    ((start, end, _),) = marks(home / "labels.csv", "even.mp4")
    assert 1 < start < end < shown(page) / 30 + 0.04
    assert page.locator("dialog[open]").count() == 0
    press(page, "x")
    saved(page)


def test_a_drag_goes_as_far_as_the_pointer_and_a_thin_bar_moves(visit, address, home):
    def drag(x, pixels):
        box = page.locator(".bar.selected").bounding_box()
        page.mouse.move(x(box), box["y"] + 6)
        page.mouse.down()
        for share in np.linspace(0, 1, 12):
            page.mouse.move(x(box) + share * pixels, box["y"] + 6)
        page.mouse.up()
        saved(page)
        return marks(home / "labels.csv", "even.mp4")[0][:2]

    page = visit(address, "even")
    key = add_class(page, "dragged")
    press(page, "PageUp " * 6 + f"{key} {'. ' * 14}{key}")
    ruler = page.locator("#ruler").bounding_box()
    start, end = drag(lambda box: box["x"] + box["width"] / 2, ruler["width"] / 10)
    assert (start, end) == pytest.approx((70, 70.5), abs=0.1) and end - start == pytest.approx(0.5)
    press(page, "z")
    bar = page.locator(".bar.selected").bounding_box()
    pixels = ruler["x"] + ruler["width"] + 15 - (bar["x"] + bar["width"] - 2)
    moved = drag(lambda box: box["x"] + box["width"] - 2, pixels)
    assert moved == pytest.approx((start, end + 4 * pixels / ruler["width"]), abs=0.05)
