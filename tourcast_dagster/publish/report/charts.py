"""Chart geometry, in percent of the width and height. The template renders it as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import polars as pl

from tourcast_dagster.domain.series import Floats, Frequency
from tourcast_dagster.publish.report.notation import Notation
from tourcast_dagster.publish.report.wording import MONTHS

_EPOCH = date(1970, 1, 1)
# A narrow chart shows every second tick.
_MAX_DATE_TICKS = 12
# The 95% band is clipped at this multiple of the 80% band's maximum, so that it does not flatten the line.
_MAX_BAND_RATIO = 1.6
_DENSE_POINT_COUNT = 250


@dataclass(frozen=True)
class Chart:
    # The path of each style, in drawing order.
    paths: Mapping[str, str]
    x_ticks: Sequence[tuple[float, str, bool]] = ()
    y_ticks: Sequence[tuple[float, str]] = ()
    dots: Sequence[tuple[str, float, float]] = ()
    legend: Mapping[str, str] = field(default_factory=dict)
    is_dense: bool = False


@dataclass(frozen=True)
class _Axes:
    first: float
    last: float
    low: float
    high: float

    def scale_x(self, days: Floats) -> Floats:
        return 100 * (days - self.first) / (self.last - self.first or 1)

    def scale_y(self, values: Floats) -> Floats:
        return np.clip(100 - 100 * (values - self.low) / (self.high - self.low or 1), -1000, 1000)

    def draw_line(self, days: Floats, values: Floats) -> str:
        """Return an SVG path that breaks at gaps. Each subpath starts with `h0`, so that an isolated point is drawn."""
        known = np.isfinite(values)
        starts = known & ~np.r_[False, known[:-1]]
        points = zip(
            self.scale_x(days)[known].tolist(),
            self.scale_y(values)[known].tolist(),
            starts[known].tolist(),
            strict=True,
        )
        return "".join(
            f"M{x:.2f} {y:.1f}h0L{x:.2f} {y:.1f}" if start else f" {x:.2f} {y:.1f}" for x, y, start in points
        )

    def draw_band(self, days: Floats, lower: Floats, upper: Floats) -> str:
        known = np.isfinite(lower) & np.isfinite(upper)
        if known.sum() < 2:
            return ""
        return self.draw_line(np.r_[days[known], days[known][::-1]], np.r_[upper[known], lower[known][::-1]]) + "Z"

    def draw_stripes(self, days: Floats, flags: Floats) -> str:
        half = (days[-1] - days[0]) / max(len(days) - 1, 1) / 2
        edges = np.flatnonzero(np.diff(np.r_[0, flags, 0])).reshape(-1, 2)
        sides = zip(self.scale_x(days[edges[:, 0]] - half), self.scale_x(days[edges[:, 1] - 1] + half), strict=True)
        return "".join(f"M{left:.2f} 0H{right:.2f}V100H{left:.2f}Z" for left, right in sides)

    def draw_dots(self, style: str, days: Floats, values: Floats) -> list[tuple[str, float, float]]:
        return [(style, x, y) for x, y in zip(self.scale_x(days).round(2), self.scale_y(values).round(1), strict=True)]


def build_fan_chart(timeline: pl.DataFrame, notation: Notation, *, from_zero: bool) -> Chart:
    """Chart one market's or group's rows of `timeline`."""
    days, values, is_forecast = (
        _get_days(timeline),
        _get_floats(timeline, "value"),
        _get_floats(timeline, "is_forecast") > 0,
    )
    bands = {name: _get_floats(timeline, name) for name in ("lower_95", "upper_95", "lower_80", "upper_80")}
    top = min(
        np.nanmax(np.r_[values, bands["upper_95"]]), _MAX_BAND_RATIO * np.nanmax(np.r_[values, bands["upper_80"]])
    )
    axes, y_ticks = _build_axes(days, np.nanmin(np.r_[values, bands["lower_95"], [0] * from_zero]), top, notation)
    # The bands start at the last actual.
    fan = is_forecast | np.r_[is_forecast[1:], False]
    edges = [np.where(is_forecast, band, values)[fan] for band in bands.values()]
    paths = {
        "disrupted": axes.draw_stripes(days, np.nan_to_num(_get_floats(timeline, "is_disrupted"))),
        "band95": axes.draw_band(days[fan], *edges[:2]),
        "band80": axes.draw_band(days[fan], *edges[2:]),
        "actual": axes.draw_line(days[~is_forecast], values[~is_forecast]),
        "forecast": axes.draw_line(days[fan], values[fan]),
    }
    surprises = _get_floats(timeline, "is_surprise") > 0
    names = {
        "actual": "Actual",
        "forecast": "Forecast",
        "band80": "80% range",
        "band95": "95% range",
        "disrupted": "Disrupted",
    }
    legend = {style: name for style, name in names.items() if paths[style]}
    legend |= {"surprise": "Surprise"} if surprises.any() else {}
    dots = axes.draw_dots("surprise", days[surprises], values[surprises])
    return Chart(paths, _compute_date_ticks(axes), y_ticks, dots, legend, len(days) > _DENSE_POINT_COUNT)


def build_accuracy_chart(
    actuals: pl.DataFrame, forecasts: Mapping[str, Sequence[pl.DataFrame]], notation: Notation
) -> Chart:
    """Chart earlier `forecasts`, keyed by the styles `backtest` and `published`, over the `actuals`."""
    days, values = _get_days(actuals), _get_floats(actuals, "value")
    lines = [
        (style, _get_days(forecast), _get_floats(forecast, "forecast"))
        for style, frames in forecasts.items()
        for forecast in frames
    ]
    all_values = np.concatenate([values, *(points for *_, points in lines)])
    axes, y_ticks = _build_axes(days, np.nanmin(all_values), np.nanmax(all_values), notation)
    paths = {"actual": axes.draw_line(days, values), **dict.fromkeys(forecasts, "")}
    dots = []
    for style, forecast_days, points in lines:
        paths[style] += axes.draw_line(forecast_days, points)
        dots += axes.draw_dots(style, forecast_days[:1], points[:1])
    names = {"actual": "Actual", "backtest": "Backtest", "published": "Published"}
    legend = {style: name for style, name in names.items() if paths.get(style)}
    return Chart(paths, _compute_date_ticks(axes), y_ticks, dots, legend, len(days) > _DENSE_POINT_COUNT)


def build_sparkline(path: pl.DataFrame) -> Chart:
    """A driver's known values, and the assumed ones after them."""
    days, values, assumed = _get_days(path), _get_floats(path, "value"), _get_floats(path, "is_assumed") > 0
    axes = _Axes(days[0], days[-1], np.nanmin(values), np.nanmax(values))
    joined = assumed | np.r_[assumed[1:], False]
    return Chart(
        {
            "actual": axes.draw_line(days[~assumed], values[~assumed]),
            "forecast": axes.draw_line(days[joined], values[joined]),
        }
    )


def _get_days(frame: pl.DataFrame) -> Floats:
    return frame["period"].to_physical().to_numpy().astype(float)


def _get_floats(frame: pl.DataFrame, column: str) -> Floats:
    return frame[column].cast(pl.Float64).to_numpy()


def _build_axes(days: Floats, low: float, high: float, notation: Notation) -> tuple[_Axes, list[tuple[float, str]]]:
    """Up to five steps of 1, 2, 2.5 or 5 times a power of ten, from at or below `low` to at or above `high`."""
    if high - low <= 1e-6 * abs(high):
        low, high = min(low, 0), max(high, 0) * 1.2 or 1
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= (high - low) / 4.5)
    ticks = np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
    axes = _Axes(days[0], days[-1], ticks[0], ticks[-1])
    size, unit = next(
        (size, unit)
        for size, unit in ((1e9, "bn"), (1e6, "m"), (1e3, "k"), (1, ""))
        if max(abs(ticks)) * notation.scale >= size or size == 1
    )
    labels = [notation.compact.add_unit(f"{tick * notation.scale / size:.8g}{unit}") if tick else "0" for tick in ticks]
    return axes, list(zip(axes.scale_y(ticks.astype(np.float64)).round(1), labels, strict=True))


def _compute_date_ticks(axes: _Axes) -> list[tuple[float, str, bool]]:
    """Return each tick's position and label, and whether a narrow chart hides it."""
    first, last = (_EPOCH + timedelta(days=day) for day in (axes.first, axes.last))
    if (last - first).days < 70:
        step = (last - first).days // _MAX_DATE_TICKS + 1
        dates = [first + timedelta(days=n) for n in range(0, (last - first).days + 1, step)]
        labels = [f"{day.day} {MONTHS[day.month - 1]}" for day in dates]
    else:
        count = Frequency.MONTH.count_steps(first, last) + 1
        months = [month for n in range(count) if (month := Frequency.MONTH.shift_period(first, n)) >= first]
        step = next((n for n in (1, 2, 3, 6, 12, 24, 60, 120) if count <= n * _MAX_DATE_TICKS), 600)
        dates = [month for month in months if (month.year * 12 + month.month - 1) % step == 0]
        labels = [str(day.year) if day.month == 1 else MONTHS[day.month - 1] for day in dates]
    major_parity = next((n % 2 for n, text in enumerate(labels) if text.isdigit()), 0)
    positions = axes.scale_x(np.array([(day - _EPOCH).days for day in dates], dtype=float)).round(2)
    return [
        (x, text, n % 2 != major_parity and len(labels) > 6)
        for n, (x, text) in enumerate(zip(positions, labels, strict=True))
    ]
