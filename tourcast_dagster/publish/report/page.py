"""`report.html`: one file, with no script, that works offline, on a phone and in print."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from tourcast_dagster.publish.report import numbers
from tourcast_dagster.publish.report.brief import (
    INTERVAL_NOTE,
    Brief,
    build_brief,
    format_credits,
    list_demand_warnings,
)
from tourcast_dagster.publish.report.cards import Card, build_cards, build_period_exhibit
from tourcast_dagster.publish.report.charts import Chart, build_fan_chart
from tourcast_dagster.publish.report.exhibits import CellFormat, Exhibit
from tourcast_dagster.publish.report.notation import Notation
from tourcast_dagster.publish.report.outlooks import (
    BRIEF_MARKETS,
    build_detail_exhibits,
    build_market_exhibit,
    format_truncation_note,
)
from tourcast_dagster.publish.report.scores import build_model_exhibits
from tourcast_dagster.publish.report.views import SIMULATED_NOTICE, DatasetView, build_heading, build_views
from tourcast_dagster.publish.report.wording import format_day
from tourcast_dagster.store.tables import Tables

CHARTED_MARKETS = 40
LISTED_MARKETS = 250

_FORMATS: dict[CellFormat, Callable[[Any], str]] = {
    "text": str,
    "growth": lambda value: numbers.format_percent(value, sign=True),
    "share": numbers.format_percent,
    "chance": numbers.format_probability,
    "count": "{:,}".format,
    "ratio": "{:.2f}".format,
    "p": lambda value: "<0.001" if value < 0.001 else f"{value:.3f}",
    "date": format_day,
}


@dataclass(frozen=True)
class _DatasetSection:
    """One dataset's content in the report."""

    view: DatasetView
    brief: Brief
    fan: Chart
    periods: list[Exhibit]
    largest: list[Exhibit]
    details: list[Exhibit]
    cards: list[Card]
    cards_note: str
    models: list[Exhibit]


def write_report(tables: Tables, path: Path) -> None:
    page = _load_template().render(
        heading=build_heading(tables),
        sections=[_build_section(view) for view in build_views(tables)],
        warnings=list_demand_warnings(tables),
        credits=format_credits(tables),
        ranges=INTERVAL_NOTE,
        simulated=SIMULATED_NOTICE,
    )
    path.write_bytes(page.encode())


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_cell"] = _format_cell
    return environment.get_template("report.html")


def _build_section(view: DatasetView) -> _DatasetSection:
    timeline = view.build_subject_timeline(view.chart_start)
    charted = view.markets[:CHARTED_MARKETS]
    return _DatasetSection(
        view=view,
        brief=build_brief(view),
        fan=build_fan_chart(timeline, view.notation, from_zero=not view.is_averaged),
        periods=build_period_exhibit(view, timeline),
        largest=build_market_exhibit(view, BRIEF_MARKETS, short=True),
        details=build_detail_exhibits(view, LISTED_MARKETS),
        cards=build_cards(view, charted),
        cards_note=format_truncation_note(len(charted), view),
        models=build_model_exhibits(view),
    )


def _format_cell(value: Any, cell_format: CellFormat, notation: Notation | None = None) -> str:
    if value is None:
        return "" if cell_format == "text" else numbers.MISSING
    notation = (notation or Notation()).compact
    measure_formats: dict[CellFormat, Callable[[Any], str]] = {
        "number": notation.format_number,
        "change": notation.format_signed,
        "range": lambda ends: notation.format_interval(*ends),
    }
    text = (_FORMATS | measure_formats)[cell_format](value)
    return text if cell_format == "text" else text.replace("-", "\N{MINUS SIGN}")
