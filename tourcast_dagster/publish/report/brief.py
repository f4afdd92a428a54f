"""The text of the brief: the outlook, changes and their causes, surprises, and the data status."""

from dataclasses import dataclass
from textwrap import shorten

import polars as pl

from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.publish.checks.results import describe_failed_checks
from tourcast_dagster.publish.report.coverage import describe_coverage
from tourcast_dagster.publish.report.notation import Notation
from tourcast_dagster.publish.report.numbers import format_percent, format_probability
from tourcast_dagster.publish.report.scores import describe_accuracy
from tourcast_dagster.publish.report.views import DatasetView, Row
from tourcast_dagster.publish.report.wording import format_change, format_count, format_period, join_names
from tourcast_dagster.store.tables import Tables

CHANGE_COMPONENTS = {
    "new_actuals": "new actuals",
    "reforecast": "the re-forecast",
    "adjustments": "adjustments",
    "revisions": "revised history",
}
INTERVAL_NOTE = "Ranges are 80% intervals: expect one outcome in five to fall outside."
# The brief has to fit on one page.
_MAX_LINES = 3
_MAX_MESSAGE_LENGTH = 160
# A change below this fraction of the largest one is not listed.
_MIN_RELATIVE_CHANGE = 0.02
_STATUS_PHRASES = {
    "stale": "is overdue",
    "rejected": "sent newer data that failed its checks and is not used",
    "failed": "could not be updated",
    "no data": "has given no data",
}
_DRIVER_STATUS_PHRASES = {
    "stale": "is overdue",
    "rejected": "failed its checks",
    "failed": "could not be updated",
    "no data": "is missing",
}


@dataclass(frozen=True)
class Brief:
    lead: str
    # Sentences under each heading.
    sections: dict[str, list[str]]


def build_brief(view: DatasetView) -> Brief:
    sections = {
        "What changed": _describe_changes(view),
        "Behind the figures": [
            *_describe_contributions(view),
            *_describe_targets(view),
            *_describe_adjustments(view),
            *_describe_accuracy(view),
        ],
        "Surprises": _describe_surprises(view),
        "The data": [*describe_coverage(view), *_describe_driver_sources(view)],
    }
    return Brief(_format_lead(view), {heading: lines for heading, lines in sections.items() if lines})


def list_demand_warnings(tables: Tables) -> list[str]:
    """Return the faults of demand and of the analyst's lists. They affect every figure, so they are shown first."""
    source_faults = _describe_sources(tables["data_status"].filter(pl.col("holds") != "drivers"))
    return [*describe_failed_checks(tables), *source_faults[:_MAX_LINES]]


def _describe_sources(statuses: pl.DataFrame) -> list[str]:
    faulty = statuses.filter(pl.col("status").is_in(list(_STATUS_PHRASES))).sort(
        "holds", "source", "status", "last_period"
    )
    parts = faulty.partition_by("source", "status")
    return [
        _describe_source(part.row(0, named=True), part["market"].drop_nulls().unique().sort().to_list())
        for part in parts
    ]


def _describe_source(row: Row, markets: list[str]) -> str:
    text = f"The source {row['source']} {_STATUS_PHRASES[row['status']]}"
    if row["status"] == "stale":
        market_names = join_names(markets) if len(markets) <= _MAX_LINES else format_count(len(markets), "market")
        end_text = format_period(row["last_period"], Frequency(row["frequency"]))
        scope = f" for {market_names}" if markets else ""
        return f"{text}{scope}, with nothing after {end_text}{' for some' * (len(markets) > 1)}."
    message = (
        "" if row["status"] == "no data" else shorten(row["message"] or "", _MAX_MESSAGE_LENGTH, placeholder=" ...")
    )
    return f"{text}. {message}".strip()


def _describe_driver_sources(view: DatasetView) -> list[str]:
    statuses = view["data_status"].filter(holds="drivers").sort("source")
    return [
        f"Driver data {phrase}: {join_names(sources.to_list(), 6)}."
        for status, phrase in _DRIVER_STATUS_PHRASES.items()
        if len(sources := statuses.filter(status=status)["source"].unique(maintain_order=True))
    ]


def format_credits(tables: Tables) -> str:
    used = tables["data_status"].filter(pl.col("last_period").is_not_null()).sort(pl.col("holds") != "demand", "source")
    credits = used["credit"].drop_nulls().unique(maintain_order=True)
    return f"Sources: {'; '.join(credit.rstrip('.') for credit in credits)}." if len(credits) else ""


def _format_lead(view: DatasetView) -> str:
    figures = [
        f"{view.notation.format_number(span['forecast'])} in {span['span_label']}{_format_growth(span)}"
        for span in view.open_spans
    ]
    # With a short horizon the year's figure is mostly actuals, so the horizon's own total comes first.
    if not figures or (len(figures) == 1 and view.frequency in (Frequency.DAY, Frequency.WEEK)):
        figure = view.notation.format_number(view.compute_subject_total())
        periods = format_count(view.horizon, view.frequency.value).removeprefix("1 ")
        figures.insert(0, f"{figure} over the {periods} after {view.format_period(view.origin)}")
    return f"{_format_subject(view)} is forecast at {', and '.join(figures)}."


def _format_subject(view: DatasetView) -> str:
    name, is_group = view.subject
    if name != ALL_MARKETS or not is_group:
        return f"{view.label}: {name}" if view.label else name
    if view.label:
        return f"{view.label}: the {'average' if view.is_averaged else 'total'}"
    return "The average of all markets" if view.is_averaged else "Total demand"


def _format_growth(span: Row) -> str:
    if span["growth"] is None:
        return ""
    size = format_percent(abs(span["growth"]))
    direction = "level" if size == "0%" else f"{'up' if span['growth'] > 0 else 'down'} {size}"
    reference = "" if span["span"] == "year" and size != "0%" else " on a year earlier"
    return f", {direction}{reference}{' like for like' if span['prior_year'] is None else ''}"


def _list_largest_changes(rows: pl.DataFrame, column: str, notation: Notation) -> list[str]:
    size = pl.col(column).abs()
    largest = (
        rows.filter(size >= _MIN_RELATIVE_CHANGE * size.max())
        .sort(size, "market", descending=[True, False])
        .head(_MAX_LINES)
    )
    changes = [
        (market, format_change(amount, notation.compact))
        for market, amount in largest.select("market", column).iter_rows()
    ]
    return [f"{market} ({amount})" for market, amount in changes if amount != "0"]


def _describe_contributions(view: DatasetView) -> list[str]:
    if not (view.focus_span and view.groups):
        return []
    label = view.focus_span["span_label"]
    rows = view.select_markets("outlook", view.markets).filter(is_group=False, span_label=label)
    rows = rows.select("market", move=pl.col("forecast") - pl.col("prior_year"))
    sides = {
        "gain": _list_largest_changes(rows.filter(pl.col("move") > 0), "move", view.notation),
        "fall": _list_largest_changes(rows.filter(pl.col("move") < 0), "move", view.notation),
    }
    return [
        f"Largest {side}{'s' * (len(largest) > 1)} in {label}: {join_names(largest)}."
        for side, largest in sides.items()
        if largest
    ]


def _describe_targets(view: DatasetView) -> list[str]:
    lines = [
        f"{span['span_label']} is {view.notation.format_number(abs(span['gap_to_target']), is_difference=True)} "
        f"{'below' if span['gap_to_target'] < 0 else 'above'} "
        f"its target of {view.notation.format_number(span['target'])}. "
        f"The chance of reaching it is {format_probability(span['target_probability'])}."
        for span in view.open_spans
        if span["target"] is not None
    ]
    if lines or not view.focus_span:
        return lines
    label = view.focus_span["span_label"]
    gaps = view["outlook"].filter(is_group=False, span_label=label)["gap_to_target"].drop_nulls()
    return (
        [f"On course for {label}: {(gaps >= 0).sum():,} of {format_count(len(gaps), 'market target')}."]
        if len(gaps)
        else []
    )


def _describe_adjustments(view: DatasetView) -> list[str]:
    rows = view["adjustments"].sort(pl.col("effect").abs(), "market", descending=[True, False], nulls_last=True)
    if not len(rows):
        return []
    changes = [
        f"{span['span_label']} by {amount}"
        for span in view.open_spans
        if (amount := format_change(span["forecast"] - span["unadjusted"], view.notation)) != "0"
    ]
    market, reason = rows.select("market", "reason").row(0)
    reason_text = f" for “{shorten(reason, _MAX_MESSAGE_LENGTH // 2, placeholder=' ...')}”" if reason else ""
    others = f" and made {format_count(len(rows) - 1, 'smaller adjustment')}" if len(rows) > 1 else ""
    return [f"The analyst adjusted {market}{reason_text}{others}{', moving ' if changes else ''}{join_names(changes)}."]


def _describe_accuracy(view: DatasetView) -> list[str]:
    lines = describe_accuracy(view["accuracy"], view.frequency)[:1]
    return [f"In the median market, {line[0].lower()}{line[1:]}" if view.groups else line for line in lines]


def _describe_changes(view: DatasetView) -> list[str]:
    labels = [span["span_label"] for span in view.spans]
    rows = view.select_subject("forecast_changes").filter(pl.col("span_label").is_in(labels)).sort("year")
    previous = rows.filter("is_previous").tail(2).to_dicts()
    lines = [
        f"{_format_year_change(row, view.notation)} since the last release{_format_causes(row, view.notation)}."
        for row in previous
    ]
    focus_span = pl.col("span_label") == (view.focus_span["span_label"] if view.focus_span else "")
    markets = view["forecast_changes"].filter("is_previous", focus_span, is_group=False)
    if view.groups and (largest := _list_largest_changes(markets, "change", view.notation)):
        lines.append(f"Largest changes to {markets['span_label'][0]}: {join_names(largest)}.")
    last_period = rows.filter(focus_span, "is_last_period", is_previous=False).to_dicts()
    unit = view.frequency.replace("day", "period")
    lines += [
        f"{_format_year_change(row, view.notation)} since last {unit}'s release{_format_causes(row, view.notation)}."
        for row in last_period
    ]
    labelled = (
        rows.filter(focus_span, pl.col("earlier_label").is_not_null(), is_previous=False)
        .sort(extract_release_number())
        .tail(1)
        .to_dicts()
    )
    return lines + [f"{_format_year_change(row, view.notation)} since “{row['earlier_label']}”." for row in labelled]


def extract_release_number() -> pl.Expr:
    return pl.col("earlier_release").str.extract(r"(\d+)$").cast(pl.Int64)


def _format_year_change(row: Row, notation: Notation) -> str:
    if notation.format_signed(row["change"]) == "0":
        return f"{row['span_label']} is unchanged"
    share = format_percent(abs(row["change"] / row["earlier_forecast"])) if row["earlier_forecast"] else "0%"
    size = notation.format_number(abs(row["change"]), is_difference=True) + ("" if share == "0%" else f" ({share})")
    return f"{row['span_label']} is {'up' if row['change'] > 0 else 'down'} {size}"


def _format_causes(row: Row, notation: Notation) -> str:
    parts = sorted(
        (part for part in CHANGE_COMPONENTS if notation.format_signed(row[part]) != "0"),
        key=lambda part: -abs(row[part]),
    )
    if len(parts) == 1:
        return f", all from {CHANGE_COMPONENTS[parts[0]]}"
    causes = [f"{format_change(row[part], notation.compact)} from {CHANGE_COMPONENTS[part]}" for part in parts]
    return f": {join_names(causes)}" if causes else ""


def _describe_surprises(view: DatasetView) -> list[str]:
    """Describe each market's newest actuals outside the 95% interval. Reruns on the same data list the same ones."""
    origins = view["markets"].select("market", now="origin")
    earlier = view["forecast_history"].select("market", "origin").unique().join(origins, on="market")
    since = earlier.filter(pl.col("origin") < pl.col("now")).group_by("market").agg(pl.max("origin"))
    scored = view["timeline"].filter(pl.col("last_forecast").is_not_null()).join(since, on="market")
    new = scored.filter(pl.col("period") > pl.col("origin")).with_columns(
        miss=pl.col("value") - pl.col("last_forecast")
    )
    if not len(new):
        return []
    outside = new.filter("is_surprise").sort(pl.col("miss").abs(), "market", "period", descending=[True, False, False])
    if not len(outside):
        return ["None: every new actual fell inside the 95% range of its last forecast."]
    lines = [
        f"{row['market']}, {view.format_period(row['period'])}: {view.notation.format_number(row['value'])} "
        f"against a forecast of {view.notation.format_number(row['last_forecast'])}."
        for row in outside.unique("market", keep="first", maintain_order=True).head(_MAX_LINES).iter_rows(named=True)
    ]
    return [f"{len(outside):,} of {format_count(len(new), 'new actual')} fell outside the 95% range.", *lines]
