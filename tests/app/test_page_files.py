"""The review page while files change under it, and its decisions on matches."""

import re

import pytest
from playwright.sync_api import expect

from tests import pages, videos
from tests.pages import PATIENT, click, give_name, marks, press, rows, saved

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

LONG = "experiment_2026_camera_left_mouse_"


def film(home, name, action="slide", seconds=10):
    return videos.write_video(home / name, videos.scene([(action, 1, 3), (action, 6, 8)]), seconds)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("files")
    for at, name in enumerate(["a", "b", "c", f"{LONG}10", f"{LONG}2"]):
        film(home, f"videos/{name}.mp4", seconds=10 + at)
    return home


@pytest.fixture(scope="module")
def address(home):
    with pages.review(home, "labels.csv", {}) as (_, address):
        yield address


def add(page, name):
    press(page, "ArrowRight n ArrowRight n")
    give_name(page, name)
    saved(page)


def test_labels_stay_with_their_footage(visit, address, home):
    page, folder = visit(address, "b"), home / "videos"
    add(page, "groom")
    (folder / "day").mkdir()
    (folder / "b.mp4").rename(folder / "day/renamed.mp4")
    expect(page.locator("#name")).to_have_text("day/renamed")
    expect(page.locator(".item b")).to_have_text(["groom"])
    assert len(marks(home / "labels.csv", "day/renamed.mp4")) == 1

    film(home, "other.mp4", "drop", 7).replace(folder / "day/renamed.mp4")
    expect(page.locator("#failure")).to_contain_text("has changed on the disk")
    expect(page.locator("#clock")).to_contain_text("/ 0:07.0")
    expect(page.locator(".item")).to_have_count(0)
    click(page, "Dismiss")
    click(page, "Attach them…")
    click(page, "Attach")
    expect(page.locator(".item b")).to_have_text(["groom"])
    expect(page.locator("#alerts")).to_be_empty()

    (folder / "day/renamed.mp4").unlink()
    expect(page.locator("#failure")).to_contain_text("no longer in the folder")
    click(page, "Dismiss")
    expect(page.locator("#alerts")).to_contain_text("The labels of 1 video have no video")
    page.wait_for_timeout(2500)
    expect(page.locator("#failure")).to_be_hidden()
    expect(page.locator("#problem")).to_be_hidden()


def test_a_half_copied_file_recovers_and_a_twin_is_named(visit, address, home):
    whole = film(home, "whole.mp4", "climb").read_bytes()
    (copy := home / "videos/half.mp4").write_bytes(whole[: len(whole) // 2])
    page = visit(address, "a")
    pages.open_video(page, "half")
    expect(page.locator("#screen p")).to_contain_text("cannot be read")
    copy.write_bytes(whole)
    expect(page.locator("#screen video")).to_have_js_property("videoWidth", 64)
    expect(page.locator(".video[aria-current] img")).to_have_js_property("naturalWidth", 64)
    expect(page.locator("#video-note")).to_be_hidden()
    (twin := home / "videos/half.mov").write_bytes(whole)
    expect(page.locator("#alerts")).to_contain_text("half.mov is left out")
    twin.unlink()
    copy.unlink()


def test_a_spreadsheets_save_is_undone_in_a_click_and_undo_outlives_a_reload(visit, address, home):
    page, labels = visit(address, "a"), home / "labels.csv"
    add(page, "walk, fast")
    header, *lines = labels.read_text().splitlines()
    twins = [f"a.mp4,2.133,5.467,,sit,,no,{animal}" for animal in ("first", "second")]
    opened = "\n".join([f"{header},animal", *(f"{line}," for line in lines), *twins, ""])
    labels.write_text(opened)
    expect(page.locator(".item")).to_have_count(3)
    page.locator(".item", has_text="second").click()
    press(page, "> End")
    saved(page)
    assert [row["start"] for row in rows(labels) if row["label"] == "sit"] == ["2.133", "2.20"]
    for _ in range(3):
        press(page, "ArrowLeft ArrowLeft")
        add(page, "wal")  # It is offered the class that it begins.
        press(page, "ArrowLeft")
    edited = marks(labels)
    assert [label for *_, label in edited].count('"walk, fast"') == 4  # As one class.

    labels.write_text(opened)
    expect(page.locator("#alerts")).to_contain_text("removed or changed 4 marks")
    expect(page.locator("#saved")).to_have_text("Changed elsewhere")
    click(page, "Restore")
    expect(page.locator("#saved")).to_have_text("Saved")
    assert marks(labels) == edited
    page.reload()
    click(page, "Undo")
    expect(page.locator(".item")).to_have_count(3)


def test_a_rejected_match_stays_rejected_and_the_search_outlives_a_reload(visit, address, home):
    def search():
        expect(page.locator("#search-note")).to_contain_text("Searched", **PATIENT)
        is_weak = "Nothing matches well" in page.locator("#search-note").text_content()
        assert is_weak == (cards.count() == 0)
        if is_weak:
            click(page, "Show the nearest anyway")

    page = visit(address, "c")
    cards = page.locator(".card:not([hidden])")
    expect(page.locator("#work")).to_be_hidden(**PATIENT)
    press(page, "/")
    page.keyboard.type("a red square\n")
    search()
    count, first = cards.count(), cards.first.text_content()
    press(page, "Space x")
    saved(page)
    page.reload()
    search()
    expect(page.locator("#query")).to_have_value("a red square")
    expect(
        page.get_by_role("button", name=re.compile(r"Show \d+ that you rejected"))
    ).to_be_visible()
    assert cards.count() < count and first not in cards.all_text_contents()
    press(page, "Control+a a")
    saved(page)
    assert [row["rejected"] for row in rows(home / "labels.csv")].count("a red square") == 1
    press(page, "o")
    expect(page.locator("#videos-view")).to_be_visible()
    page.go_back()
    expect(cards.first).to_be_visible()


def test_checking_a_video_ends_a_segment_that_has_begun(visit, address, home):
    page = visit(address, "a")
    press(page, f"{pages.add_class(page, 'rear')} ArrowRight c")
    expect(page.locator("#checked")).to_be_checked()
    saved(page)
    assert (0, 1.1, "rear") in marks(home / "labels.csv")


def test_the_picture_has_room_and_long_names_are_told_apart(visit, address):
    page = visit(address, f"{LONG}2")
    for number in range(8 - page.locator("#lanes kbd").count()):
        pages.add_class(page, f"class {number}")
    expect(page.locator("#lanes kbd")).to_have_count(8)
    for close in page.locator("#alerts").get_by_label("Close").all()[::-1]:
        close.click()
    screen = page.locator("#screen")
    assert screen.bounding_box()["height"] > 0.55 * 680
    press(page, "Shift+L Shift+M Shift+K")
    assert screen.bounding_box()["height"] > 0.75 * 680 and screen.bounding_box()["width"] > 1300
    press(page, "Shift+L Shift+M Shift+K s")
    ends = page.locator(".video", has_text=LONG).locator(".elided > :last-child")
    expect(ends).to_have_text(["t_mouse_2", "_mouse_10"])
    library = page.locator("#library").bounding_box()
    assert all(
        e.bounding_box()["x"] + e.bounding_box()["width"] < library["x"] + library["width"]
        for e in ends.all()
    )
