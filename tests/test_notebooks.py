"""The Colab notebooks, executed on the CPU."""

import html
import importlib.metadata
import json
import pathlib

import nbclient
import nbformat
import pytest

NOTEBOOKS = pathlib.Path(__file__).parents[1] / "notebooks"
STEPS = 20


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.parametrize(
    ("name", "recipe", "found"),
    [("localization", "demo", "found.json"), ("grounding", "demo_grounding", "found.jsonl")],
)
@pytest.mark.slow
def test_trains_shows_predicts_and_exports(name, recipe, found, tmp_path, monkeypatch):
    monkeypatch.setenv("OWTAL_NOTEBOOK_STEPS", str(STEPS))
    monkeypatch.setenv("OWTAL_NOTEBOOK_PLATFORM", "cpu")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    notebook = read(name)
    notebook.cells.append(nbformat.v4.new_code_cell("assert 'jax' not in sys.modules"))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=900)

    run = tmp_path / "runs" / f"{recipe}-{STEPS}"
    assert (run / "checkpoints" / str(STEPS)).is_dir()
    assert json.loads((run / "metrics.json").read_text())
    report = (run / "report.html").read_text(encoding="utf-8")
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    (shown,) = [out.data["text/html"] for out in outputs if "text/html" in out.get("data", {})]
    assert "<svg" in report and report in html.unescape(shown)
    assert "test_000" in (tmp_path / found).read_text()
    exported = tmp_path / "exported" / recipe
    assert json.loads((exported / "export.json").read_text())
    assert (exported / "network0.stablehlo").stat().st_size
    assert not (tmp_path / "kept.txt").exists()


@pytest.mark.parametrize("name", ["localization", "grounding"])
def test_is_valid_and_stores_no_outputs(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))


@pytest.mark.parametrize("name", ["localization", "grounding"])
def test_install_keeps_jax_and_explains_a_bad_source(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings, installation = code_cells(read(name))[:2]
    scope, calls = {}, []
    exec(settings.source, scope)
    scope["run"] = lambda *command: calls.append(command)
    exec(installation.source, scope)
    assert not calls

    with pytest.raises(ValueError, match="Set SOURCE"):
        scope["install"]("")
    with pytest.raises(ValueError, match="neither a git URL nor a clone"):
        scope["install"]("absent")
    for source, requirement in [
        ("https://example.invalid/a.git", "git+https://example.invalid/a.git"),
        ("git@example.invalid:me/a.git", "git+ssh://git@example.invalid/me/a.git"),
        (str(NOTEBOOKS.parent), str(NOTEBOOKS.parent)),
    ]:
        calls.clear()
        scope["install"](source)
        assert calls[0][-2:] == ("--constraint=kept.txt", requirement)
    pins = (tmp_path / "kept.txt").read_text().split()
    for package in ("jax", "jaxlib", "flax"):
        assert f"{package}=={importlib.metadata.version(package)}" in pins
