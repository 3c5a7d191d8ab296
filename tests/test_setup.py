"""Installing: the Python that `make setup` takes, and the TensorFlow that pip is asked for."""

import os
import pathlib
import runpy
import subprocess
import sys
import venv

import pytest
from packaging.requirements import Requirement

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


@pytest.mark.parametrize(
    ("installed", "machine", "wanted"),
    [
        (["pip", "tensorflow"], "x86_64", "tensorflow"),
        (["pip", "tensorflow-cpu"], "x86_64", "tensorflow-cpu"),
        (["pip", "tensorflow-rocm"], "x86_64", "tensorflow-rocm"),
        (["pip"], "x86_64", "tensorflow-cpu"),
        (["pip"], "aarch64", "tensorflow"),
        ([], "x86_64", "tensorflow"),
    ],
)
def test_no_second_tensorflow_is_required(installed, machine, wanted, tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    for name in installed:
        module = name.partition("-")[0]
        (site / f"{module}.py").touch()
        (info := site / f"{name.replace('-', '_')}-2.20.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 2.20\n")
        (info / "top_level.txt").write_text(module)
    # This is how pip hides an environment's packages from a build.
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.path.remove({str(site)!r})")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("sys.executable", str(tmp_path / "env/bin/python"))
    given = {}
    monkeypatch.setattr("setuptools.setup", given.update)
    runpy.run_path(str(SETUP.parents[1] / "setup.py"))
    here = {"sys_platform": "linux", "platform_machine": machine}
    required = map(Requirement, given["install_requires"])
    names = {
        r.name
        for r in required
        if r.name.startswith("tensorflow") and (not r.marker or r.marker.evaluate(here))
    }
    assert names == {wanted, "tensorflow-datasets", "tensorflow-metadata"}
