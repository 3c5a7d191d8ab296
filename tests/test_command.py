"""The `owtal` command."""

import pathlib
import pkgutil
import re
import sys
import tomllib

import pytest

from tests.helpers import command

ROOT = pathlib.Path(__file__).parents[1]


@pytest.fixture
def owtal(monkeypatch, capsys):
    """Runs the console script. Returns its exit status and what it printed."""
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setattr("owtal_jax.core.cli.run", lambda main: main())

    def run(*words):
        monkeypatch.setattr("sys.argv", ["owtal", *words])
        try:
            status = pkgutil.resolve_name(scripts["owtal"])()
        except SystemExit as stop:
            status = stop.code
        return status or 0, "".join(capsys.readouterr())

    return run


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(
    ("package", "words", "borrowed"),
    [("owtal_jax", [], {"search", "ground"}), ("grounding_jax", ["ground"], set())],
)
def test_help_lists_every_command_and_each_answers(owtal, package, words, borrowed):
    status, usage = owtal(*words, "--help")
    listed = set(re.findall(r"^  (\w+) ", usage, re.MULTILINE))
    commands = {f.stem for f in (ROOT / package).glob("*.py") if "cli.run(" in f.read_text()}
    assert (status, listed) == (0, commands | borrowed)
    for name in listed:
        status, usage = owtal(*words, name, "--help")
        assert status == 0 and usage.startswith(" ".join(["usage: owtal", *words, name]))


def test_ground_reaches_the_other_package(owtal):
    assert "--query" in owtal("ground", "predict", "--help")[1]
    assert "--query" not in owtal("predict", "--help")[1]


def test_a_mistyped_command_gets_a_suggestion(owtal):
    assert owtal("trian") == (2, "error: owtal has no command 'trian'. Did you mean 'train'?\n")
    assert owtal()[0] == owtal("ground")[0] == 2


@pytest.mark.parametrize(
    ("words", "status"), [(["--help"], 0), (["evaluate", "--predictions=a", "--annotations=b"], 2)]
)
def test_jax_is_not_imported_before_it_is_needed(words, status):
    _, imports = command("owtal_jax", *words, status=status, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "owtal_jax.core.errors" in imports and not re.search(r"\| +jax\n", imports)
