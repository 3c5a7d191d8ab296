import pytest
from etils import epath

from grounding_jax.grounding.config import Settings
from grounding_jax.grounding.reporting import paper_tables
from owtal_jax.core.experiments.layout import Row, Table, metric
from owtal_jax.core.experiments.output import write_table
from tests.helpers import recipe

TABLE = Table("T", "X", {"a": metric("a")}, [Row("=50% | x_y", {}, (9.5,))])


def written(tmp_path, grid):
    runs = [[None if value is None else {"a": value} for value in seed] for seed in grid]
    return write_table(
        epath.Path(tmp_path) / "t",
        TABLE,
        {TABLE.rows[0].label: runs},
        "my_clips",
        ["Stand-ins were used."],
    )


def test_the_deviation_is_over_seeds_or_else_over_splits(tmp_path):
    assert "3.0 ± 1.4 (9.5)" in written(tmp_path, [[1, 3], [2, 6]])
    assert "4.0 ± 2.8 (9.5)" in written(tmp_path, [[2, 6]])
    assert "n/a (9.5)" in written(tmp_path, [[1, 3], [2, None]])


def test_the_caption_says_what_was_measured(tmp_path):
    caption = written(tmp_path, [[1]]).splitlines()[0]
    assert r"measured on my\_clips" in caption
    assert caption.endswith("on X. Stand-ins were used.")


def test_labels_stay_text(tmp_path):
    assert r"=50% \| x\_y" in written(tmp_path, [[1]])
    assert "'=50% | x_y,a,1.0,,9.5" in (tmp_path / "t.csv").read_text()
    assert r"=50\% | x\_y & 1.0 (9.5)" in (tmp_path / "t.tex").read_text()


def test_labels_that_look_like_numbers_stay_as_written(tmp_path):
    table = Table("T", "X", {"0.10": metric("a")}, [Row("007", {})], digits=2)
    markdown = write_table(epath.Path(tmp_path) / "t", table, {"007": [[{"a": 1.5}]]}, "clips", [])
    assert markdown.splitlines()[2::2] == ["|  | 0.10 |", "| 007 | 1.50 |"]
    latex = " ".join((tmp_path / "t.tex").read_text().split())
    assert r"\begin{tabular}{lr} \hline & 0.10 \\ \hline 007 & 1.50 \\ \hline" in latex


@pytest.mark.parametrize("number", paper_tables.NUMBERS)
def test_every_grounding_row_is_a_valid_and_distinct_run(number):
    table = paper_tables.table(number)
    assert len(
        {Settings.of(recipe("charades", row.overrides, "grounding_jax")) for row in table.rows}
    ) == len(table.rows)
    assert all(len(row.paper) in (0, len(table.columns)) for row in table.rows)
