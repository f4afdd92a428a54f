"""The brief's sentences on what the figures cover: late and ended markets, gaps, and how totals are aggregated."""

import polars as pl

from tourcast_dagster.publish.report.views import DatasetView
from tourcast_dagster.publish.report.wording import join_names


def describe_coverage(view: DatasetView) -> list[str]:
    order = view.future_totals.select("market").join(view["markets"], on="market", maintain_order="left")
    lines = [_describe_origins(view, order.filter(pl.col("origin") < view.origin))]
    if disrupted := order.filter("is_disrupted")["market"].to_list():
        lines.append(f"Demand is still disrupted in {join_names(disrupted)}.")
    unforecast = view["markets"].join(view["forecasts"], on="market", how="anti").sort("market")
    if ended := unforecast.filter("is_ended")["market"].to_list():
        lines.append(f"Not forecast, because the data stopped long ago: {join_names(ended)}.")
    if missing := [market for market in unforecast["market"] if market not in set(ended)]:
        lines.append(f"No forecast could be made for {join_names(missing)}, which the totals leave out.")
    lines += [
        f"{span['span_label']} includes an estimate of "
        f"{view.notation.format_number(span['estimated'], is_difference=True)} for gaps in the actuals."
        for span in view.open_spans
        if span["estimated"]
    ]
    return [*lines, *_describe_aggregation(view), *_describe_comparisons(view)]


def _describe_origins(view: DatasetView, lagging: pl.DataFrame) -> str:
    line = f"Actuals run to {view.format_period(view.origin)}"
    if not len(lagging):
        return f"{line}."
    oldest = view.format_period(lagging.select(pl.min("origin")).item())
    end_text = f"to {oldest}" if lagging["origin"].n_unique() == 1 else f"to earlier dates, back to {oldest},"
    return f"{line}, but only {end_text} for {join_names(lagging['market'].to_list())}. The rest is forecast."


def _describe_aggregation(view: DatasetView) -> list[str]:
    if view.total_series:
        return [f"All markets is the source's own series, {view.total_series}."]
    if len(view.markets) == 1:
        return []
    if not view.groups:
        return ["The markets overlap, so there is no total."]
    if not view.is_averaged:
        return []
    weights = view["markets"]["weight_dataset"][0]
    return [f"Averages are weighted by {weights}." if weights else "Averages give every market the same weight."]


def _describe_comparisons(view: DatasetView) -> list[str]:
    """Report a growth or a baseline share that is not the ratio of the two published totals."""
    outlook, lines = view.select_subject("outlook"), []
    if any(span["growth"] is not None and span["prior_year"] is None for span in view.spans):
        lines.append("Growth is like for like: it compares only the markets that both years have.")
    baselines = dict(outlook.filter(pl.col("year") == (view.baseline_year or 0)).select("quarter", "forecast").rows())
    if any(
        abs(span["baseline_share"] * baselines[span["quarter"]] - span["forecast"]) > 1e-6 * span["forecast"]
        for span in view.spans
        if span["baseline_share"] is not None and span["quarter"] in baselines
    ):
        lines.append(f"Shares of {view.baseline_year} compare only the markets that both years have.")
    return lines
