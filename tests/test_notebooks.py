"""The Colab notebooks. scripts/test_on_colab.sh runs them among the packages of Colab's images."""

import base64
import contextlib
import html
import json
import os
import pathlib
import re
import shlex
import shutil
import subprocess

import filelock
import nbclient
import nbformat
import pytest

from owtal_jax.core.language import pipelines
from owtal_jax.core.presentation.outputs import player
from owtal_jax.core.presentation.outputs.spans import VideoSpans
from tests import test_manual as manual
from tests import videos
from tests.helpers import as_flags

ROOT = pathlib.Path(__file__).parents[1]
NAMES = ["localization", "grounding"]
STEPS = 20
INSTALL = '"pip", "install"'
KEPT = ("jax", "jaxlib", "flax", "tensorflow", "numpy", "protobuf")
# Each file's time shows a package that another has overwritten, which its version would not.
SURVEY = f"""
import importlib.metadata, json
print(json.dumps({{
    found.name: [found.version, {{
        str(file): file.locate().stat().st_mtime_ns for file in found.files if file.suffix != ".pyc"
    }}]
    for found in importlib.metadata.distributions() if found.name in {KEPT}
}}))
"""
FIRST = "import numpy; from google.protobuf import struct_pb2"
LAST = """
from tensorflow_metadata.proto.v0 import schema_pb2
import tensorflow_datasets as tfds
assert tfds.core and "jax" not in sys.modules
"""


def read(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def cell_with(notebook, text):
    (cell,) = [cell for cell in code_cells(notebook) if text in cell.source]
    return cell


def fill_in(notebook, **fields):
    """Sets the fields of the notebook's forms, as a user does."""
    for name, value in fields.items():
        field = re.compile(rf"^{name} = .*(?=  # @param)", re.MULTILINE)
        (cell,) = [cell for cell in code_cells(notebook) if field.search(cell.source)]
        cell.source = cell.source.replace(field.search(cell.source)[0], f"{name} = {value!r}")


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def pages(cell):
    shown = [output.data["text/html"] for output in cell.outputs if "data" in output]
    return [html.unescape(re.search(r'srcdoc="(.*?)"', frame, re.DOTALL)[1]) for frame in shown]


def assert_shows_run(cell, run):
    manual.assert_finished(run)
    report = (run / "report.html").read_text(encoding="utf-8")
    shown = [re.search("(?s)<section>.*</section>", page)[0] for page in pages(cell)]
    assert all(section in report for section in shown)
    assert sum('class="timeline"' in section for section in shown) == 1
    losses = [section for section in shown if "Training, by step" in section]
    # The report plots no loss of a run of a few steps, as the others here are.
    assert len(losses) == report.count("Training, by step") >= run.name.startswith("demo")
    assert all("<polyline" in section for section in losses)


def assert_plays(cell, video):
    (page,) = pages(cell)
    (shown,) = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert base64.b64decode(shown["url"].partition(",")[2]) == video.read_bytes()
    assert shown["duration"] == pytest.approx(manual.SECONDS)


class Colab:
    """Runs cells in a kernel of the image's Python."""

    def __init__(self, python, folder, monkeypatch):
        self._python, self._image = python, pathlib.Path(python).parents[1]
        self.disk, self.cache = folder / "content", folder / "cache"
        self.drive = folder / "My Drive"
        kernel = folder / "kernels/colab/kernel.json"
        kernel.parent.mkdir(parents=True)
        command = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        kernel.write_text(json.dumps({"argv": command, "display_name": "", "language": "python"}))
        monkeypatch.setenv("JUPYTER_PATH", str(folder))
        monkeypatch.setenv("OWTAL_CACHE", str(self.cache))

    def survey(self):
        return json.loads(subprocess.check_output([self._python, "-c", SURVEY]))

    @contextlib.contextmanager
    def session(self, notebook):
        """Yields a function that runs cells on a new machine, where only Drive has survived."""
        for folder in (self.disk, self.cache):
            shutil.rmtree(folder, ignore_errors=True)
        manual.write_language(self.cache / "language")
        if (tagger := pipelines.in_environment()).is_dir():
            shutil.copytree(tagger, self.cache / "language" / tagger.name)
        self._write_encoders(self.disk)
        client = nbclient.NotebookClient(notebook, kernel_name="colab", timeout=1800)

        def execute(*cells):
            for cell in cells:
                index = [id(each) for each in notebook.cells].index(id(cell))
                with self._lock() if INSTALL in cell.source else contextlib.nullcontext():
                    client.execute_cell(cell, index)

        with client.setup_kernel(cwd=str(self.disk)):
            yield execute

    def original(self):
        """The image's survey from before either notebook installed anything."""
        with self._lock():
            if not (path := self._image / "survey.json").exists():
                path.write_text(json.dumps(self.survey()))
            return json.loads(path.read_text())

    def _lock(self):
        return filelock.FileLock(self._image / "install.lock")

    def _write_encoders(self, folder):
        """An encoder's name is looked up as a folder before it is looked up on the Hub."""
        for place in (folder, self.drive):
            videos.tiny_encoder(place / "microsoft/xclip-base-patch32", "xclip")
            videos.tiny_encoder(place / "google/siglip-base-patch16-224", "siglip")


@pytest.fixture
def colab(tmp_path, monkeypatch, quick_compilation):
    if not (python := os.environ.get("OWTAL_COLAB_PYTHON")):
        pytest.skip("scripts/test_on_colab.sh builds the environment and runs this")
    monkeypatch.setenv("OWTAL_NOTEBOOK_STEPS", str(STEPS))
    monkeypatch.setenv("OWTAL_NOTEBOOK_PLATFORM", "cpu")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PIP_COMPILE", "0")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return Colab(python, tmp_path, monkeypatch)


def clone(folder):
    """A copy of the sources, because pip builds inside the folder that it is given."""
    for name in ("owtal_jax", "grounding_jax", "configs"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, folder)
    return str(folder)


def write_users_files(drive):
    manual.write_thumos(drive / "data/Thumos14reduced")
    manual.write_charades(drive / "data/charades")
    tags, moments = ["video,label"], ["video,start,end,query"]
    for n, action in enumerate(["climb", "slide"] * 4):
        scene = videos.scene([(action, 2, 5)], n)
        videos.write_video(drive / f"videos/clip{n}.mp4", scene, manual.SECONDS)
        tags.append(f"clip{n}.mp4,{action}")
        moments.append(f"clip{n}.mp4,2,5,a square {action}s")
    (drive / "tags.csv").write_text("\n".join(tags))
    (drive / "moments.csv").write_text("\n".join(moments))


@pytest.mark.parametrize(
    ("name", "package", "demo", "found", "paper", "own"),
    [
        ("localization", "owtal_jax", "demo", "found.json", "thumos-split0", "mine"),
        ("grounding", "grounding_jax", "demo_grounding", "found.jsonl", "charades", "moments"),
    ],
    ids=NAMES,
)
@pytest.mark.slow
def test_runs_from_top_to_bottom(name, package, demo, found, paper, own, colab, tmp_path):
    original, notebook = colab.original(), read(name)
    assert set(KEPT) - {"tensorflow"} <= set(original)
    notebook.cells[:0] = [nbformat.v4.new_code_cell(FIRST)]
    notebook.cells.append(nbformat.v4.new_code_cell(LAST))
    small = manual.SMALL[package]
    flags = shlex.join(as_flags(small))
    source, drive = clone(tmp_path / "clone"), colab.drive
    fill_in(notebook, SOURCE=source, FOLDER=str(drive), PAPER_FLAGS=flags, OWN_FLAGS=flags)
    cells = code_cells(notebook)
    on_paper, on_own, on_video = (
        cell_with(notebook, f"{field} =") for field in ("PAPER_FLAGS", "OWN_FLAGS", "VIDEO")
    )

    with colab.session(notebook) as execute:
        execute(*cells)  # With an empty Drive.
        assert all("Skipped" in printed(cell) for cell in (on_paper, on_own, on_video))
        assert "This recipe needs" in printed(on_paper)
        video = videos.write_video(
            drive / "new.mp4", videos.scene([("climb", 1, 4)]), manual.SECONDS
        )
        if name == "grounding":
            execute(on_video)
            assert "zero-shot" in printed(on_video)
            assert_plays(on_video, video)
        write_users_files(drive)
        execute(on_paper, on_own, on_video)
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    assert colab.survey() == original
    run = colab.disk / "runs" / f"{demo}-{STEPS}"
    assert (run / "checkpoints" / str(STEPS)).is_dir()
    assert_shows_run(cell_with(notebook, "WORKDIR ="), run)
    assert "test_000" in (colab.disk / found).read_text()
    exported = colab.disk / "exported" / demo
    assert json.loads((exported / "export.json").read_text())
    assert (exported / "network0.stablehlo").stat().st_size
    assert_shows_run(on_paper, drive / "runs" / paper)
    assert_shows_run(on_own, drive / "runs" / own)
    assert len(list(drive.glob("features/*.npz"))) == len(list(drive.glob("videos/*.mp4")))
    assert "zero-shot" not in printed(on_video)
    assert_plays(on_video, video)
    files = [path for path in drive.rglob("*") if not path.is_dir()]
    assert not any(path.is_symlink() or path.stat().st_nlink > 1 for path in files)  # As on Drive.

    longer = as_flags(small | {"train.steps": 6, "runtime.input": "streamed"})
    fill_in(notebook, PAPER_FLAGS=shlex.join(longer))
    with colab.session(notebook) as execute:
        installed = cells.index(cell_with(notebook, INSTALL)) + 1
        execute(*cells[:installed], cell_with(notebook, "FOLDER ="), on_paper)
    assert "Resuming from step 4" in printed(on_paper) and "streamed" in printed(on_paper)
    assert (drive / "runs" / paper / "checkpoints/6/complete.json").exists()


@pytest.mark.parametrize("name", NAMES)
def test_is_valid_and_stores_no_outputs(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))


@pytest.mark.parametrize("text", ["def run", INSTALL, "FOLDER ="])
def test_both_have_the_same_plumbing(text):
    assert len({cell_with(read(name), text).source for name in NAMES}) == 1


@pytest.fixture
def scope(tmp_path, monkeypatch):
    """What the first cells define."""
    monkeypatch.chdir(tmp_path)
    settings, helpers = code_cells(read(NAMES[0]))[:2]
    scope = {"shown": []}
    exec(settings.source + "\n" + helpers.source, scope)
    scope["show"] = scope["shown"].append
    return scope


def test_the_source_is_a_url_or_a_clone(scope):
    for source in ("", "absent"):
        with pytest.raises(ValueError, match="Set SOURCE"):
            scope["requirement"](source)
    for source, requirement in [
        ("https://example.invalid/a.git", "git+https://example.invalid/a.git"),
        ("git@example.invalid:me/a.git", "git+ssh://git@example.invalid/me/a.git"),
        (str(ROOT), str(ROOT)),
    ]:
        assert scope["requirement"](source) == requirement


def test_a_large_video_stays_out_of_the_notebook(scope, tmp_path):
    video = tmp_path / "large.mp4"
    video.write_bytes(bytes(20_000_001))
    player.write("page.html", [VideoSpans(id="large", spans=[], duration_s=1.0, media=video)])
    scope["show_player"]("page.html", video)
    (page,) = scope["shown"]
    assert '"url": null' in page and "The file is over 20 MB" in page
