from scripts import settings_page


def test_the_page_is_current():
    written = settings_page.PAGE.read_text(encoding="utf-8")
    assert written == settings_page.page(), "Run python scripts/settings_page.py"


def test_a_row_has_the_default_the_limits_and_an_inherited_meaning():
    rows = list(settings_page.rows({"data": settings_page.localization.DataOptions}))
    assert "| `data.streams` | 1 (≥1, <3) | 2 splits the channels into two streams. |\n" in rows
    assert "| `data.offset_s` | 0 (≥0) | When the first snippet starts. |\n" in rows
