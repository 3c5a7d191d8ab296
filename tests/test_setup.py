"""`make setup` refuses a Python for which the pinned packages do not exist."""

import os
import pathlib
import subprocess
import sys

import pytest

SETUP = pathlib.Path(__file__).parents[1] / "scripts/setup.sh"


@pytest.mark.parametrize(
    ("disguise", "message"),
    [
        ("sys.version_info = (3, 10, 9)", "Python 3.11 to 3.14"),
        ("sys.version_info = (3, 15, 0)", "Python 3.11 to 3.14"),
        ("platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'", "Intel Macs"),
    ],
)
def test_is_refused_before_anything_is_made(disguise, message, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import platform, sys\n{disguise}")
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(tmp_path)}
    command = ["bash", SETUP, tmp_path / "venv"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr
    assert not (tmp_path / "venv").exists()
