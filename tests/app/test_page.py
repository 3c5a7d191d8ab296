"""The review page in headless Chromium, against the command. The label file is what is checked."""

import re
import shutil
import zipfile

import pytest
from playwright.sync_api import expect

from tests import pages, videos
from tests.pages import PATIENT, checked, click, give_name, held, marks, press, rows, saved

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

SECONDS = 10
SETTINGS = {"train.steps": 150, "snippet.width": 32}
MARKUP = "<x-mark>&amp"
KNOWN = [("slide", 1, 3), ("drop", 6, 8)]
SCENES = {f"known{n}.mp4": [("slide", 1, 2 + n / 3), ("drop", 5 + n / 3, 8)] for n in range(6)}
SCENES |= {
    "a.mp4": [("slide", 1, 3), ("slide", 6, 8)],
    "b.mp4": KNOWN,
    f"{MARKUP}.avi": KNOWN,
    "cam.ts": KNOWN,
}
SCENES |= {f"other{at}.mp4": [("climb", 3, 6)] for at in range(2)}
HEADER = "video,start,end,label,fully_checked,note\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("page")
    for name, segments in SCENES.items():
        videos.write_video(home / "videos" / name, videos.scene(segments), SECONDS, fps=10)
    (home / "videos/bad.mp4").write_text("no video")
    return home


@pytest.fixture(scope="module")
def address(home):
    """Its training ends only when it is cancelled."""
    with pages.review(home, "labels.csv", SETTINGS | {"train.steps": 10**7}) as (_, address):
        yield address


@pytest.fixture
def labels(home):
    """The server forgets the last test, as if another had written its memory."""
    (home / "labels_history").mkdir(exist_ok=True)
    with pages.review_lock(home / "labels.csv"):
        (home / "labels.csv").unlink(missing_ok=True)
        (home / "labels_history/memory.json").write_text('{"format_version": 1}')
    return home / "labels.csv"


def about(*mark):
    return pytest.approx(mark, abs=0.11)


def search(page):
    expect(page.locator("#query")).to_be_focused()
    page.keyboard.type("a red square\n")
    expect(page.locator("#search-note")).to_contain_text(f"Searched {len(SCENES)} vid", **PATIENT)
    if page.locator("#more", has_text="anyway").is_visible():
        click(page, "Show the nearest anyway")


def spot(page, seconds):
    """In the first lane, where this time is before any zoom."""
    ruler, lanes = (page.locator(name).bounding_box() for name in ("#ruler", "#lanes"))
    return ruler["x"] + ruler["width"] * seconds / SECONDS, lanes["y"] + 8


def drag(page, from_s, to_s):
    page.mouse.move(*spot(page, from_s))
    page.mouse.down()
    page.mouse.move(*spot(page, to_s), steps=3)
    page.mouse.up()


def test_the_mouse_adds_moves_resizes_renames_and_undoes(visit, address, labels):
    page = visit(address, "a")
    drag(page, 1, 3)
    give_name(page, "slide")
    drag(page, 2, 3)
    drag(page, 3.97, 4.5)
    drag(page, 6, 8)
    page.mouse.dblclick(*spot(page, 9))
    saved(page)
    edited = [about(2, 4.5, "slide"), about(6, 8, "slide"), about(9, "", "slide")]
    assert marks(labels) == edited
    click(page, "Remove")
    page.mouse.click(*spot(page, 7))
    click(page, "Rename")
    give_name(page, "drop")
    page.locator("#end").fill("8.5")
    page.get_by_label("Checked C").check()
    saved(page)
    assert marks(labels) == [about(2, 4.5, "slide"), about(6, 8.5, "drop")]
    assert checked(labels) == {"a.mp4"}
    for _ in range(4):
        click(page, "Undo")
    saved(page)
    assert (marks(labels), checked(labels)) == (edited, set())
    click(page, "Redo")
    expect(page.locator(".bar")).to_have_count(2)


def test_the_keyboard_does_the_same_and_the_list_stays_in_order(visit, address, labels):
    page = visit(address, "a")
    order = page.locator(".video b").all_text_contents()
    press(page, "ArrowRight n ArrowRight ArrowRight n")
    give_name(page, "slide")
    press(page, "ArrowRight o > > ArrowRight ArrowRight m")
    give_name(page, "bump")
    press(page, "ArrowUp Shift+ArrowRight i r")
    give_name(page, "drop")
    press(page, "ArrowDown x Control+z d")
    following = order[order.index("a") + 1]
    expect(page.locator("#name")).to_have_text(following)
    saved(page)
    assert (marks(labels), checked(labels)) == ([(1.3, 4.3, "drop"), (6, "", "bump")], {"a.mp4"})
    expect(page.locator(".video", has_text="✓ Checked")).to_have_count(1)
    expect(page.locator(".video b")).to_have_text(order)
    press(page, "s")
    expect(page.locator(".video b").first).not_to_have_text("a")
    assert page.locator(".video b").all_text_contents().index("a") >= len(SCENES) - 1
    press(page, "Control+z")
    expect(page.locator("#name")).to_have_text("a")
    assert not checked(labels)
    press(page, "?")
    expect(page.get_by_role("dialog")).to_contain_text("Reject or remove")


def test_an_undo_answered_late_does_not_pull_the_user_back(visit, address, labels):
    labels.write_text(f"{HEADER}a.mp4,1,3,slide,no,\n")
    page = visit(address, "a")
    press(page, "ArrowDown x")
    saved(page)
    with held(page, "undo"):
        press(page, "Control+z d")
        pages.open_video(page, "b")
        expect(page.locator("#name")).to_have_text("b")
    saved(page)
    assert (marks(labels), checked(labels)) == ([(1, 3, "slide")], set())
    assert page.locator("#name").text_content() == "b"


def test_keys_after_an_undo_act_on_what_it_leaves(visit, address, labels):
    labels.write_text(f"{HEADER}a.mp4,1,3,slide,no,\n")
    page = visit(address, "a")
    with held(page, "edit"):
        press(page, "ArrowDown x Control+z ArrowDown > d Control+z ArrowDown > r d")
    give_name(page, "drop")
    saved(page)
    assert (marks(labels), checked(labels)) == ([(1.2, 3.2, "drop")], set())


def test_an_undo_of_an_edit_that_then_fails_takes_back_no_other(visit, address, labels):
    labels.write_text(f"{HEADER}a.mp4,1,3,slide,no,\n")
    page = visit(address, "a")
    press(page, "c ArrowDown")
    saved(page)
    with held(page, "edit"):
        press(page, "x Control+z")
        labels.write_text(labels.read_text().replace("slide", "glide"))
    expect(page.locator(".item b")).to_have_text("glide")
    assert checked(labels) == {"a.mp4"}


def test_a_quick_change_of_mind_about_a_match_replaces_its_mark(visit, address, labels):
    search(page := visit(address))
    with held(page, "edit"):
        press(page, "Space a Space x")
    saved(page)
    assert [(row["label"], row["rejected"]) for row in rows(labels)] == [("", "a red square")]


def test_training_is_cancelled_however_soon_and_starts_again(visit, address, labels, home):
    labels.write_text(f"{HEADER}a.mp4,1,3,slide,yes,\n")
    page = visit(address, "a")
    with held(page, "train"):
        press(page, "t t Shift+T")
    expect(page.locator("#train-message")).to_contain_text("cancelled")
    click(page, "Start training")
    expect(page.locator("#train-progress")).to_be_visible()
    click(page, "Cancel training")
    expect(page.locator("#train-message")).to_contain_text("cancelled")
    assert not list((home / "labels_runs").iterdir())


def test_a_zoomed_timeline_is_edited_at_its_own_scale(visit, address, labels):
    page = visit(address, "a")
    press(page, "End + +")
    expect(page.locator("#ruler span").first).to_have_text(re.compile(r"0:07\.[56]"))
    drag(page, 2, 6)
    give_name(page, "late")
    saved(page)
    assert marks(labels) == [about(8, 9, "late")]
    press(page, "Home")
    expect(page.locator(".bar")).to_have_count(0)


def test_matches_of_words_and_of_an_example_are_played_and_accepted(visit, address, labels):
    page = visit(address)
    expect(page.locator("#guide")).to_contain_text("Step 1")
    search(page)
    cards = page.locator(".card")
    cards.nth(0).get_by_role("button", name="Play").click()
    expect(page.locator("#preview video")).not_to_have_js_property("currentTime", 0)
    cards.nth(0).click()
    cards.nth(2).click(modifiers=["Shift"])
    page.get_by_label("Class name").fill("slide")
    click(page, "Accept 3 as this class")
    press(page, "ArrowRight ArrowRight ArrowRight Space x")
    expect(page.locator(".badge", has_text="✓ slide")).to_have_count(3)
    expect(cards.nth(3)).to_contain_text("not slide")
    written = sorted((row["label"], row["rejected"]) for row in rows(labels))
    assert written == [("", "slide")] + [("slide", "")] * 3
    click(page, "Select all")
    for decided in range(4):
        expect(cards.nth(decided)).to_have_attribute("aria-selected", "false")
    press(page, "Control+a")
    cards.nth(3).focus()
    expect(page.locator("#guide")).to_contain_text("Step 2")
    press(page, "ArrowLeft o")
    expect(page.locator(".bar.selected")).to_have_count(1)
    press(page, "f")
    expect(page.locator(".gallery h3")).to_contain_text("Like")
    expect(page.get_by_label("Class name")).to_have_value("slide")
    press(page, "Control+a a")
    saved(page)
    assert len(rows(labels)) > 4


def test_any_video_plays_a_bad_one_is_named_and_names_stay_text(visit, address, labels):
    labels.write_text(f"{HEADER}{MARKUP}.avi,1,3,{MARKUP},no,\n")
    page = visit(address)
    for name in ("cam", MARKUP):
        pages.open_video(page, name)
        expect(page.locator("#name")).to_have_text(name)
        expect(page.locator("#screen video")).to_have_js_property("videoWidth", 64)
        press(page, "Space")
        expect(page.locator("#clock")).not_to_contain_text("0:00.00")
    expect(page.locator(".item b")).to_have_text(MARKUP)
    assert page.locator("x-mark").count() == 0
    page.locator(".video", has_text="Cannot be read").click(**PATIENT)
    expect(page.locator("#video-note")).to_contain_text("bad.mp4")


def test_two_tabs_and_a_spreadsheet_lose_no_edit(visit, address, labels):
    labels.write_text(f"{HEADER}a.mp4,1,3,slide,no,mine\n")
    first, second = visit(address, "a"), visit(address, "a")
    # The second tab learns of nothing until its own edits are answered.
    with held(second, "state"):
        with held(second, "edit"):
            press(second, "ArrowDown x")
            press(first, "ArrowDown >")
            saved(first)
        expect(second.locator("#saved")).to_have_text("Not saved")
        expect(second.locator("#failure")).to_contain_text("another tab")
        expect(second.locator(".item")).to_contain_text("0:01.10 – 0:03.10")
        for start in (5, 7):
            for page in (first, second):
                page.bring_to_front()
                drag(page, start + (page is second), start + (page is second) + 0.5)
        saved(first)
        saved(second)
    assert [round(start) for start, _, _ in marks(labels)] == [1, 5, 6, 7, 8]
    assert rows(labels)[0]["note"] == "mine"
    labels.write_text(labels.read_text().replace("slide", "glide", 1))
    expect(first.locator(".item b")).to_have_text(["glide"] + ["slide"] * 4)


def test_a_kill_in_the_middle_of_editing_loses_no_saved_edit(visit, home):
    (labels := home / "killed.csv").write_text(f"{HEADER}a.mp4,0,1,slide,no,\n")
    with pages.review(home, labels, {}) as (server, address):
        page, answered = visit(address, "a"), []
        page.on("requestfinished", lambda sent: "api/edit" in sent.url and answered.append(sent))
        with held(page, "edit", first=6):
            # All are queued at once, so that the kill finds the sixth on its way.
            nudge = 'new KeyboardEvent("keydown", { key: ">", bubbles: true })'
            press(page, "ArrowDown")
            with page.expect_request_finished(lambda _: len(answered) >= 5):
                page.evaluate(f"for (let n = 0; n < 20; n++) document.body.dispatchEvent({nudge})")
            server.kill()
            server.wait()
        expect(page.locator("#saved")).to_have_text("Not saved")
        expect(page.locator("#problem")).to_contain_text("run review again")
    ((start, end, _),) = marks(labels)
    # One more may have been written and not answered.
    assert round(10 * start) - len(answered) in (0, 1)
    assert len(answered) in (5, 6)
    expect(page.locator(".item")).to_contain_text(f"0:0{len(answered) / 10:.2f} –")
    with pages.review(home, labels, {}) as (_, address):
        expect(visit(address, "a").locator(".item")).to_contain_text(f"{start:.2f} – 0:0{end:.2f}")


def test_training_proposals_unknown_groups_and_downloads(visit, home, tmp_path, request):
    # Beside noiseless H.264 alone, the AVI's codec makes it foreign footage, and so unknown.
    (avi,) = home.rglob(f"{MARKUP}.avi")
    aside = avi.rename(tmp_path / avi.name)
    request.addfinalizer(lambda: aside.rename(avi))
    known = [name for name in SCENES if name.startswith("known")]
    lines = [
        f"{name},{s:.2f},{e:.2f},{label},yes,\n" for name in known for label, s, e in SCENES[name]
    ]
    (labels := home / "trained.csv").write_text(HEADER + "".join(lines))
    with pages.review(home, labels, SETTINGS) as (_, address):
        page = visit(address, "a")
        click(page, "Go to training")
        press(page, "t")
        expect(page.locator("#score")).to_contain_text("mAP", **PATIENT)
        expect(page.locator("#score-note")).to_contain_text("on 6 videos, each scored by a model")
        expect(page.locator("#class-rows tr", has_text="slide")).to_contain_text("of 6")
        expect(page.locator(".video", has_text="other1")).to_contain_text("proposed", **PATIENT)
        expect(page.locator("#work")).to_be_hidden(**PATIENT)
        assert len(rows(labels)) == len(lines)

        press(page, "v")
        expect(page.locator(".item.proposal b")).to_have_text(["slide", "slide"])
        expect(page.locator(".curve")).to_have_count(2)
        with held(page, "edit"):
            press(page, "ArrowDown x Control+z d")
        saved(page)
        assert [label for *_, label in marks(labels)] == ["slide", "slide"]
        press(page, "Control+z ArrowDown a x")
        saved(page)
        assert marks(labels) == [pytest.approx((1, 3, "slide"), abs=1)]
        assert marks(labels, column="rejected") == [pytest.approx((6, 8, "slide"), abs=1)]
        pages.open_video(page, "b")
        expect(page.locator(".item.proposal b")).to_have_text(["slide", "drop"])
        with held(page, "edit"):  # The page cannot know yet that this settles the first.
            press(page, "ArrowRight n ArrowRight ArrowRight n")
            give_name(page, "slide")
            click(page, "Accept 2, check, then next")
        saved(page)
        assert [label for *_, label in marks(labels, "b.mp4")] == ["slide", "drop"]
        assert checked(labels) == {*known, "b.mp4"}

        press(page, "u")
        expect(page.locator("#groups .card b")).to_have_text(["other0", "other1"])
        press(page, "r")
        page.keyboard.type("clim")
        # More arrives while the name is being typed.
        request.addfinalizer(
            shutil.copy(home / "videos/other0.mp4", home / "videos/more.mp4").unlink
        )
        expect(page.locator("#groups .card")).to_have_count(3, **PATIENT)
        page.keyboard.type("b x\n")
        expect(page.locator("#groups .card b")).to_have_text(["more"])
        assert [label for *_, label in marks(labels, "other1.mp4")] == ["climb x"]
        assert not checked(labels)
        expect(page.locator("#alerts")).to_contain_text("7 videos were checked before you added")
        press(page, "t")
        expect(page.locator("#class-rows tr", has_text="climb x")).to_contain_text(
            "does not know it"
        )
        click(page, "None has more to mark")
        saved(page)
        assert checked(labels) == {*known, "b.mp4"}

        press(page, "e")
        files = {}
        for name in ("Segments", "Summary", "Clips"):
            with page.expect_download(**PATIENT) as download:
                click(page, name)
            files[name] = download.value.path()
    accepted = len(lines) + 5
    assert len(rows(files["Segments"])) == accepted
    assert sum(int(row["count"]) for row in rows(files["Summary"])) == accepted
    assert sum(n.endswith(".mp4") for n in zipfile.ZipFile(files["Clips"]).namelist()) == accepted

    # A new start has the proposals at once, and says so of a video that has none yet.
    videos.write_video(late := home / "videos/late.mp4", videos.scene(KNOWN), SECONDS, fps=10)
    request.addfinalizer(late.unlink)
    with pages.review(home, labels, SETTINGS) as (_, address):
        asked = visit(address).request
        listed = {video["id"]: video for video in asked.get(f"{address}api/videos").json()}
        assert listed["cam"]["proposals"] and not listed["cam"]["is_awaited"]
        assert listed["late"]["is_awaited"] != bool(listed["late"]["proposals"])
        page = visit(address, "late")
        expect(page.locator("#no-items")).not_to_contain_text("Nothing is proposed")
        press(page, "e")
        page.locator("#with-proposals").check()
        with page.expect_download(**PATIENT) as download:
            click(page, "Segments")
        assert {"cam", "late"} <= {row["video"] for row in rows(download.value.path())}
