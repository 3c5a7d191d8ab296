"""The manual's tables of formats have a row, with a source, for every reader."""

import pathlib
import re

from owtal_jax.core.annotations import formats as annotation_formats
from owtal_jax.core.features import formats as feature_formats

ROOT = pathlib.Path(__file__).parents[1]


def rows():
    for page in ("docs/labels.md", "docs/features.md"):
        table = re.search(r"\| Module \|\n.*\n((?:\|.*\n)+)", (ROOT / page).read_text())
        yield from (line.strip("| ").split(" | ") for line in table[1].splitlines())


def test_every_reader_has_its_row():
    for kind, modules in {
        "labels": [module.__name__ for module in annotation_formats.FORMATS],
        "queries": [module.__name__ for module in annotation_formats.QUERY_FORMATS],
        "features": [reader.__module__ for reader in feature_formats.FORMATS],
    }.items():
        listed = {name for row in rows() if kind in row[1] for name in re.findall(r"\w+", row[3])}
        assert {module.rpartition(".")[2] for module in modules} - listed == set(), kind


def test_every_row_has_a_source_and_a_module():
    modules = {file.stem for file in ROOT.glob("owtal_jax/core/**/*.py")}
    for name, _, _, readers in rows():
        assert re.search(r"\]\(https?://", name), name
        assert {*re.findall(r"\w+", readers)} <= modules, name
