"""The outlook's exhibits: markets, quarters, changes, targets, adjustments and scenarios."""

from collections.abc import Sequence

import polars as pl

from tourcast_dagster.publish.report.brief import CHANGE_COMPONENTS, extract_release_number
from tourcast_dagster.publish.report.exhibits import Column, Exhibit, build_exhibit
from tourcast_dagster.publish.report.views import DatasetView, Row
from tourcast_dagster.publish.report.wording import format_count

BRIEF_MARKETS = 8
_MAX_ROWS = 40


def build_detail_exhibits(view: DatasetView, max_markets: int) -> list[Exhibit]:
    return [
        *build_market_exhibit(view, max_markets),
        *(_build_quarter_exhibit(view, 12) if len(view.markets) > 1 else []),
        *_build_change_exhibit(view),
        *_build_market_change_exhibit(view),
        *_build_target_exhibit(view),
        *_build_adjustment_exhibit(view),
        *build_scenario_exhibit(view, view.select_subject("scenario_outlook").to_dicts()),
    ]


def format_truncation_note(count: int, view: DatasetView) -> str:
    return f"The {count:,} largest of {len(view.markets):,} markets." if count < len(view.markets) else ""


def build_market_exhibit(view: DatasetView, max_count: int, *, short: bool = False) -> list[Exhibit]:
    """With `short`, omit the groups and all spans but the focus span. A single market shows its quarters."""
    if len(view.markets) == 1:
        return _build_quarter_exhibit(view, max_count) if short else []
    markets, title = view.markets[:max_count], "Largest markets" if short else "Outlook by market"
    note = format_truncation_note(len(markets), view)
    if not view.focus_span:
        horizon_column = Column(f"Next {format_count(view.horizon, view.frequency.value)}", "number")
        return build_exhibit(
            title, [Column("Market", "text"), horizon_column], view.future_totals.head(max_count).rows(), note
        )
    groups = [] if short else view.groups[:max_count]
    spans = [view.focus_span] if short else view.spans
    outlook = view.select_markets("outlook", [*groups, *markets]).filter(
        pl.col("span_label").is_in([s["span_label"] for s in spans])
    )
    by_key = {(row["market"], row["is_group"], row["span_label"]): row for row in outlook.iter_rows(named=True)}
    columns = [Column("Market", "text")]
    cells: list[tuple[str, str]] = []
    for span in spans:
        label, is_minor = span["span_label"], span is not view.focus_span
        fields = {"forecast": Column(label, "number", span not in view.open_spans)}
        if span in view.open_spans:
            fields |= {"range": Column("80% range", "range", not short), "growth": Column("Growth", "growth", is_minor)}
        if span is view.focus_span and not short:
            fields["baseline_share"] = Column(f"Of {view.baseline_year}", "share", True)
        columns += fields.values()
        cells += [(label, field) for field in fields]
    keys = [*((group, True) for group in groups), *((market, False) for market in markets)]
    rows = [[key[0], *(_get_cell(by_key.get((*key, label), {}), field) for label, field in cells)] for key in keys]
    return build_exhibit(title, columns, rows, note, len(groups))


def build_span_exhibit(view: DatasetView, title: str, spans: Sequence[Row]) -> list[Exhibit]:
    columns = {
        "span_label": Column("", "text"),
        "forecast": Column("Average" if view.is_averaged else "Total", "number"),
        "range": Column("80% range", "range"),
        "growth": Column("Growth", "growth"),
        "baseline_share": Column(f"Of {view.baseline_year}", "share", True),
    }
    return build_exhibit(
        title, list(columns.values()), [[_get_cell(span, field) for field in columns] for span in spans]
    )


def build_scenario_exhibit(view: DatasetView, rows: Sequence[Row]) -> list[Exhibit]:
    """`rows` are one market's or group's rows of `scenario_outlook`. Scenarios without an effect are omitted."""
    by_key = {(row["scenario"], row["span_label"]): row for row in rows}
    open_labels = [span["span_label"] for span in view.open_spans]
    affected = [
        key
        for key, row in by_key.items()
        if key[1] in open_labels and view.notation.format_signed(row["effect"]) != "0"
    ]
    names, labels = dict.fromkeys(name for name, _ in affected), sorted({label for _, label in affected})
    columns = [Column("What if", "text")]
    for label in labels:
        columns += [Column(label, "number"), Column("Effect", "change")]
    cells = [
        [name, *(by_key.get((name, label), {}).get(field) for label in labels for field in ("forecast", "effect"))]
        for name in names
    ]
    borrowed = [name for name in names if any(row["response"] == "panel" for row in rows if row["scenario"] == name)]
    note = f"{', '.join(borrowed)}: the weighted mean response of other markets, as this one lacks the driver."
    return build_exhibit("Scenarios", columns, cells, note if borrowed else "")


def _get_cell(row: Row, field: str) -> object:
    return (row.get("lower_80"), row.get("upper_80")) if field == "range" else row.get(field)


def _truncate_rows(rows: pl.DataFrame, table: str) -> tuple[pl.DataFrame, str]:
    note = f"The first {_MAX_ROWS} of {len(rows):,}. The table {table} has them all." if len(rows) > _MAX_ROWS else ""
    return rows.head(_MAX_ROWS), note


def select_future_quarters(view: DatasetView, outlook: pl.DataFrame) -> pl.DataFrame:
    return outlook.filter(pl.col("last_day") > view.origin, "is_forecast", span="quarter").sort("first_day")


def _build_quarter_exhibit(view: DatasetView, max_count: int) -> list[Exhibit]:
    quarters = select_future_quarters(view, view.select_subject("outlook"))
    return build_span_exhibit(view, f"{view.subject[0]} by quarter", quarters.head(max_count).to_dicts())


def _list_change_columns() -> list[Column]:
    fields = [Column(name.removeprefix("the ").capitalize(), "change", True) for name in CHANGE_COMPONENTS.values()]
    return [Column("Then", "number"), Column("Now", "number"), Column("Change", "change"), *fields]


def _build_change_exhibit(view: DatasetView) -> list[Exhibit]:
    rows = view.select_subject("forecast_changes").sort(extract_release_number(), "year", descending=[True, False])
    rows, note = _truncate_rows(rows, "forecast_changes")
    since = pl.coalesce("earlier_label", "earlier_release")
    cells = rows.select(since, "span_label", "earlier_forecast", "forecast", "change", *CHANGE_COMPONENTS).rows()
    columns = [Column("Since release", "text"), Column("Year", "text"), *_list_change_columns()]
    return build_exhibit(f"Changes to {view.subject[0]}", columns, cells, note)


def _build_market_change_exhibit(view: DatasetView) -> list[Exhibit]:
    if not (view.focus_span and view.groups):
        return []
    label = view.focus_span["span_label"]
    rows = view["forecast_changes"].filter("is_previous", pl.col("change") != 0, is_group=False, span_label=label)
    rows = rows.sort(pl.col("change").abs(), "market", descending=[True, False]).head(10)
    cells = rows.select("market", "earlier_forecast", "forecast", "change", *CHANGE_COMPONENTS).rows()
    return build_exhibit(
        f"Largest changes to {label} since the last release", [Column("Market", "text"), *_list_change_columns()], cells
    )


def _build_target_exhibit(view: DatasetView) -> list[Exhibit]:
    since = view.spans[0]["first_day"] if view.spans else view.origin
    rows = view["outlook"].filter(pl.col("target").is_not_null(), pl.col("last_day") >= since)
    rows, note = _truncate_rows(rows.sort(~pl.col("is_group"), "market", "last_day", "span"), "outlook")
    open_probability = pl.when("is_forecast").then("target_probability")
    cells = rows.select("market", "span_label", "target", "forecast", "gap_to_target", open_probability).rows()
    columns = [Column("Market", "text"), Column("For", "text"), Column("Target", "number")]
    columns += [Column("Outlook", "number", True), Column("Gap", "change"), Column("Chance", "chance")]
    return build_exhibit("Targets", columns, cells, note)


def _build_adjustment_exhibit(view: DatasetView) -> list[Exhibit]:
    rows, note = _truncate_rows(view["adjustments"], "adjustments")
    cells = rows.select("market", "reason", "first_day", "last_day", pl.col("percent") / 100, "value", "effect").rows()
    columns = [
        Column("Market", "text"),
        Column("Reason", "text"),
        Column("From", "date", True),
        Column("To", "date", True),
    ]
    columns += [Column("By", "growth"), Column("Set to", "number"), Column("Effect", "change")]
    return build_exhibit("The analyst's adjustments", columns, cells, note)
