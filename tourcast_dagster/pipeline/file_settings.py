"""Refuse the settings that cannot affect the requested output of a forecast without a workspace."""

from collections.abc import Iterator, Sequence
from typing import Literal

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.default_model.parameters import MEMBER_NAMES
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.measure import PERCENT_UNIT
from tourcast_dagster.pipeline.file_forecast import DATASET
from tourcast_dagster.pipeline.forecast_steps import ForecastRequest

# `table` is a frame or a file of rows, `terminal` is formatted text, and `document` is a report or a workbook.
OutputKind = Literal["table", "terminal", "document"]

_IN_DOCUMENT = "It works with `tourcast forecast --output FILE.html` or `FILE.xlsx`, and in a workspace."
_IN_WORKSPACE = "It works in a workspace: start with `tourcast init`."
_DRIVER_SETTINGS = ("markets_are", "competitors", "driver_roles", "queries", "screening", "ex_post")


def validate_file_settings(
    request: ForecastRequest, output: OutputKind, origins: Sequence[object] | None = None
) -> None:
    """Raise for each non-default setting that would be ignored. `origins` is None unless this is a backtest."""
    dataset, models = request.settings.datasets[DATASET], request.datasets[DATASET].models
    given = dataset.model_dump(exclude_defaults=True)
    reasons = dict(_list_ineffective_settings(request, output, origins))
    problems = [f"`{key}` has no effect here: {reason}" for key, reason in reasons.items() if key in given]
    problems += [
        f"`market.{name}.keywords` has no effect here: it selects the search data to download. {_IN_WORKSPACE}"
        for name, market in dataset.market.items()
        if market.keywords
    ]
    fitted = {*models, *(MEMBER_NAMES if DEFAULT_MODEL in models else ())}
    problems += [
        f"The options of '{name}' have no effect here: that model is not fitted. Add it to `model` (--model)."
        for name in request.settings.models
        if name not in fitted
    ]
    if problems:
        raise TourcastError("\n".join(problems))


def _list_ineffective_settings(
    request: ForecastRequest, output: OutputKind, origins: Sequence[object] | None
) -> Iterator[tuple[str, str]]:
    """Yield each setting that this request ignores, with the cause and where it works."""
    archive = request.datasets[DATASET].archive
    dataset = archive.dataset
    yield "models", "it lists a workspace's models. Use `model` (--model)."
    yield "drivers", "it lists a workspace's driver sources. Use --drivers FILE."
    yield "windows", f"it adds rows to `accuracy`. {_IN_WORKSPACE} In Python, filter the frame for `score_backtest`."
    if not archive.drivers:
        yield from ((key, "it applies to drivers. Give `drivers` (--drivers FILE).") for key in _DRIVER_SETTINGS)
    if origins is None:
        yield from ((key, "it applies to backtests. Use `backtest`.") for key in ("backtests", "ex_post"))
    elif origins:
        yield "backtests", "it is the number of default origins. Remove it or `origins`."
    elif not dataset.backtests:
        yield "backtests", "a backtest requires at least 1 origin. Use `forecast` for none."
    if output != "document":
        yield "scenarios", f"this output has only the base forecast. {_IN_DOCUMENT}"
        yield "baseline_year", f"it applies to the yearly outlook. {_IN_DOCUMENT}"
        prints_years = output == "terminal" and origins is not None and (dataset.levels is not None or dataset.groups)
        if dataset.horizon and not prints_years:
            yield "fiscal_year_start", f"it applies to yearly totals and to the default `horizon`. {_IN_DOCUMENT}"
    if output == "table" or origins is not None:
        yield "label", f"it is a heading, and this output has none. {_IN_DOCUMENT}"
    if output == "table" and dataset.unit != PERCENT_UNIT:
        yield "scale", f"it formats numbers, and this output keeps the input's unit. {_IN_DOCUMENT}"
