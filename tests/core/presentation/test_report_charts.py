import math
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from owtal_jax.core.presentation import html
from owtal_jax.core.presentation.charts import Axis, Bar

draw = html.environment().get_template("macros.html.jinja").module


def styles(markup, kind):
    elements = ElementTree.fromstring(markup).iter()
    found = (e.get("style") for e in elements if kind in e.get("class", "").split())
    return [dict(rule.split(":") for rule in style.split(";")) for style in found]


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1))
def test_an_axis_holds_its_values_and_a_few_ticks(values):
    axis = Axis.around(values, allow_log=True)
    assert 1 <= len(axis.ticks()) <= 6
    assert all(-1e-6 <= axis.place(value) <= 1 + 1e-6 for value in values + axis.ticks())


def test_bars_sit_at_their_times_and_overlaps_stack():
    bars = [Bar(0, 10, "a"), Bar(5, 15, "b"), Bar(20, 10, "reversed"), Bar(math.nan, 1, "c")]
    markup = draw.timeline("video", "", {"Truth": bars}, 40)
    assert [tuple(style.values()) for style in styles(markup, "bar")] == [
        ("0.00%", "25.00%", "0"),
        ("12.50%", "25.00%", "1"),
        ("25.00%", "25.00%", "0"),
    ]
    assert "3 of 4 are drawn" in markup


@pytest.mark.parametrize(
    ("values", "threshold", "left"), [([0, 1, 4], 1, "25.00%"), ([1e-4, 0.01, 1], 0.01, "50.00%")]
)
def test_the_threshold_is_placed_on_a_linear_or_log_axis(values, threshold, left):
    markup = draw.histogram([("all", "primary", values)], "novelty", threshold)
    assert styles(markup, "threshold") == [{"left": left}]
    assert len(styles(markup, "column")) == 3
    assert "3 in all, 1 above τ" in markup


def test_curves_rise_upwards_and_count_what_is_not_finite():
    markup = draw.curve("loss", [(0, 3.0), (5, math.nan), (10, 1.0)])
    (line,) = ElementTree.fromstring(markup).iter("polyline")
    assert line.get("points").endswith("0,0 1000,1000")
    assert "not drawn: 1" in markup


def test_a_curve_with_no_finite_value_has_no_line():
    markup = draw.curve("loss", [(0, math.nan), (1, math.inf)])
    assert "<polyline" not in markup and "last inf" in markup and "not drawn: 2" in markup


def test_a_long_table_is_cut_and_says_so():
    markup = draw.table(["name"], [[f"<{at}>"] for at in range(1200)])
    cells = [cell.text for cell in ElementTree.fromstring(markup).iter("td")]
    assert cells == [f"<{at}>" for at in range(500)]
    assert "The first 500 of 1,200 rows." in markup
