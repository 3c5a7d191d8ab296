"""Headless Chromium, and the review page's server as a user starts it."""

import contextlib
import csv
import os
import re
import shutil
import subprocess
import sys

import filelock
import pytest
from playwright.sync_api import expect, sync_playwright

from owtal_jax.core.encoders.pretrained import XCLIP
from owtal_jax.core.storage import files
from tests import helpers, videos

expect.set_options(timeout=30_000)

PATIENT = {"timeout": 150_000}
_OFFLINE = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def chromium(*flags):
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_OFFLINE, *flags])


@contextlib.contextmanager
def review(home, labels, settings, env=None):
    """Serves `home`/videos with a tiny encoder. Yields the process and its address."""
    if not (home / XCLIP).exists():
        videos.tiny_encoder(home / XCLIP, "xclip")
    command = [sys.executable, "-m", "owtal_jax.review", "videos", f"--labels={labels}"]
    env = os.environ | (env or {})
    options = {"cwd": home, "env": env, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, *helpers.as_flags(settings)], text=True, **options) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def review_lock(labels):
    """Keeps the server from looking at the label file and its history."""
    name = f"{files.digest(os.fsencode(labels.resolve()))}.lock"
    return filelock.FileLock(files.cache_dir() / "locks" / name)


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def marks(path, video="a.mp4", column="label"):
    """Each is (start, end, label), in order of time. A point has no end."""
    return sorted(
        (float(row["start"] or row["time"]), row["end"] and float(row["end"]), row[column])
        for row in rows(path)
        if row["video"] == video and row[column]
    )


def checked(path):
    return {row["video"] for row in rows(path) if row["fully_checked"] == "yes"}


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def saved(page):
    """The page shows "Saving…" from the key or click on, so this is never an earlier "Saved"."""
    expect(page.locator("#saved")).to_have_text(re.compile("^(Saved|Changed elsewhere)$"))


def click(page, name):
    page.get_by_role("button", name=re.compile(f"^{name}( .)?$")).click()


def give_name(page, name):
    expect(page.get_by_label("Class", exact=True)).to_be_focused()
    page.keyboard.type(name + "\n")


def add_class(page, name):
    """Returns its key."""
    click(page, r"\+ Class")
    give_name(page, name)
    lane = page.locator("#lanes > span").and_(page.get_by_title(name, exact=True))
    return lane.locator("kbd").text_content()


def open_video(page, name):
    page.locator(".video").and_(page.get_by_title(name, exact=True)).click()


@contextlib.contextmanager
def held(page, name, first=0):
    """Requests of this pattern, but for the `first`, leave after the block.

    `page.route` can miss some.
    """
    release = page.evaluate_handle(
        """([name, first]) => {
          const [send, { promise, resolve }] = [fetch, Promise.withResolvers()];
          globalThis.fetch = async (url, options) => {
            if (url.match(`^api/(${name})`) && first-- <= 0) await promise;
            return send(url, options);
          };
          return resolve;
        }""",
        [name, first],
    )
    yield
    release.evaluate("(resolve) => resolve()")
