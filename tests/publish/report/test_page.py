import re
import shutil
from datetime import date

import polars as pl
import pytest

from tests.table_fixtures import SPECIAL_NAMES, build_table, build_test_tables, list_market_names
from tourcast_dagster.publish.report.page import CHARTED_MARKETS, write_report
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.tables import cast_to_schema

SHAPES = {
    "one market": {"markets": ["Japan"]},
    "20 markets": {"markets": list_market_names(20)},
    "200 markets": {"markets": list_market_names(200)},
    "daily": {"frequency": "day", "past": 400, "horizon": 30},
    "weekly": {"frequency": "week", "past": 120, "horizon": 52},
    "quarterly averages": {"frequency": "quarter", "past": 9, "horizon": 7, "aggregate": "mean", "level": 0.8},
    "one period of each": {"past": 1, "horizon": 1},
    "long names": {"markets": ["Llanfairpwllgwyngyll" * 6, "Saint Helena, Ascension and Tristan da Cunha"]},
}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, tmp_path):
    """A function that opens a report or the report of `tables`. Any console message or request fails the test."""
    page, events = browser.new_page(offline=True), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))

    def open_page(tables=None, path=tmp_path / "report.html"):
        if tables:
            write_report(tables, path)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not events


def assert_valid_layout(page):
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert not page.evaluate("[...document.links].filter(link => !document.getElementById(link.hash.slice(1))).length")
    assert not re.search(r"\b(None|nan|inf|null)\b(?!:)", page.inner_html("body").replace('Ratio="none"', ""))


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_the_report_fits_desktop_and_phone_widths_and_charts_the_largest_markets(open_report, shape):
    tables = build_test_tables(**shape)
    page = open_report(tables)
    assert_valid_layout(page)
    markets = tables["markets"]["market"].to_list()
    assert page.locator("article header h3").all_text_contents() == markets[:CHARTED_MARKETS]
    assert ("The 40 largest of 200 markets" in page.inner_text("main")) == (len(markets) > CHARTED_MARKETS)
    assert page.locator(".brief path.forecast").bounding_box()["width"] > 5


def test_the_demos_report_has_every_part_and_says_that_it_is_simulated(open_report, demo):
    page = open_report(path=demo.current_directory / "report.html")
    assert_valid_layout(page)
    text = page.inner_text("main")
    for part in ("What changed", "Scenarios", "Targets", "Drivers", "against what happened", "How the models compare"):
        assert part in text
    # Every forecast market shows the disruption. The derived length of stay has none.
    assert page.locator("article path.disrupted").count() == page.locator("article").count() - 1
    assert "Simulated" in page.inner_text("nav")
    assert "simulated" in page.title()


def build_longest_brief_tables():
    """Every part of the brief, at its longest."""
    tables = build_test_tables([f"United Kingdom {number}" for number in range(12)])
    outlook = tables["outlook"].with_columns(
        target=2e6, gap_to_target=-1e4, target_probability=0.4, baseline_share=0.9, unadjusted=1e6
    )
    amounts = dict.fromkeys(("change", "revisions", "new_actuals", "reforecast", "adjustments"), -12_345.0)
    changes = outlook.filter(span="year").join(pl.DataFrame({"is_previous": [True, False]}), how="cross")
    statuses = [
        {"source": f"source_{holds}", "holds": holds, "status": status, "credit": f"The Office for {status} {holds}"}
        for holds in ("demand", "drivers")
        for status in ("stale", "failed", "rejected")
    ]
    used = {"frequency": "month", "last_period": date(2026, 1, 1), "message": "A long message. " * 30}
    scores = [{"model": model, "mape": 7.0} for model in ("tourcast", "snaive")]
    return tables | {
        "outlook": outlook.with_columns(prior_year=pl.col("market").str.ends_with("1") * 1e7),
        "markets": tables["markets"].with_columns(is_disrupted=True, baseline_year=2019),
        "timeline": tables["timeline"].with_columns(last_forecast=1e4, is_surprise=True),
        "forecast_history": build_table(
            "forecast_history", tables["markets"].select("market"), origin=date(2026, 5, 1)
        ),
        "forecast_changes": build_table(
            "forecast_changes", changes, earlier_forecast=1e6, earlier_label="Budget", **amounts
        ),
        "adjustments": build_table("adjustments", tables["markets"], reason="A long reason. " * 30, effect=1.0),
        "accuracy": build_table("accuracy", scores, mode="ex_ante", window="all"),
        "data_status": build_table("data_status", statuses, **used),
    }


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_longest_brief_prints_on_one_page(open_report, paper):
    page = open_report(build_longest_brief_tables())
    assert page.locator(".brief li").count() >= 20
    page.evaluate("document.querySelectorAll('section:not(.brief)').forEach(section => section.remove())")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1


def test_names_stay_text(open_report):
    tables = build_test_tables(SPECIAL_NAMES)
    tables = {
        name: rows.with_columns(pl.lit("</title><script>").alias(c) for c in ("dataset", "title") if c in rows)
        for name, rows in tables.items()
    }
    page = open_report(tables)
    assert page.locator("article header h3").all_text_contents() == SPECIAL_NAMES
    assert page.title() == "</title><script>"
    assert page.locator("script, img").count() == 0


def test_each_dataset_has_its_own_brief(open_report):
    monthly, daily = build_test_tables(), build_test_tables(["Museum"], "day", 60, 10, level=100.0)
    for name in ("forecasts", "timeline", "markets"):
        monthly[name] = pl.concat([monthly[name], daily[name].with_columns(dataset=pl.lit("tickets"))])
    page = open_report(monthly)
    assert_valid_layout(page)
    first, second = page.locator(".lead").all_text_contents()
    assert "1.89m in 2026" in first
    assert second == "Museum is forecast at 1,100 over the 10 days after 29 Feb 2024."


def test_forecasts_timeline_and_markets_are_enough(open_report):
    tables = build_test_tables()
    page = open_report(
        tables
        | {
            name: cast_to_schema(name)
            for name in load_table_definitions().keys() - {"forecasts", "timeline", "markets"}
        }
    )
    assert_valid_layout(page)
    assert page.locator("article").count() == 2


def test_the_order_of_rows_does_not_change_the_report(tmp_path):
    tables = build_test_tables(list_market_names(5))
    write_report(tables, tmp_path / "a")
    write_report({name: rows.reverse() for name, rows in tables.items()}, tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
