from owtal_jax.core.presentation.text import format_tables


def test_cells_that_look_like_numbers_stay_as_written():
    table = ("AP", ["class", "0.50", "avg"], [["007", "1.10", "1e3"], ["1,000", "100.00", "n/a"]])
    assert format_tables("2 videos", [table]).splitlines() == [
        "2 videos",
        "",
        "AP",
        "class    0.50  avg",
        "007      1.10  1e3",
        "1,000  100.00  n/a",
    ]
