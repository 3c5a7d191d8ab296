"""Headless Chromium, and the review page's server as a user starts it."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from owtal_jax.core.encoders.pretrained import XCLIP
from tests import helpers, videos

expect.set_options(timeout=30_000)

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
