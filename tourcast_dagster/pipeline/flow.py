"""The order of the steps, for the CLI, the Python functions and Dagster.

A workspace run supplies the result `context`, and a file forecast the result `request`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tourcast_dagster.domain.errors import translate_errors
from tourcast_dagster.pipeline.forecast_steps import (
    ProgressCallback,
    fit_models,
    write_backtests,
    write_features,
    write_forecasts,
)
from tourcast_dagster.pipeline.input_steps import build_request, load_inputs
from tourcast_dagster.pipeline.release_steps import build_release, publish_release


class Step(NamedTuple):
    activity: str
    function: Callable[..., Any]
    # The steps whose results are the arguments of `function`.
    dependencies: tuple[str, ...]


STEPS = {
    "inputs": Step("Reading inputs", load_inputs, ("context",)),
    "request": Step("Reading inputs", build_request, ("context", "inputs")),
    "model_fits": Step("Fitting models", fit_models, ("request",)),
    "features": Step("Writing features", write_features, ("request", "model_fits")),
    "forecasts": Step("Drawing paths and totals", write_forecasts, ("request", "model_fits")),
    "backtests": Step("Scoring backtests", write_backtests, ("request", "model_fits")),
    "release": Step(
        "Writing the release", build_release, ("context", "inputs", "model_fits", "features", "forecasts", "backtests")
    ),
    "live_release": Step("Publishing", publish_release, ("context", "inputs", "release")),
}


@dataclass(eq=False)
class StepExecutor:
    """Executes each step at most once, after its dependencies, so that any subset of the steps can be requested."""

    results: dict[str, Any]
    report_progress: ProgressCallback = lambda activity, fraction: None
    # The first exception that a step raised.
    failure: BaseException | None = None

    def execute_step(self, name: str) -> Any:
        if name not in self.results:
            activity, function, dependencies = STEPS[name]
            self.results[name] = self.call_function(activity, function, *map(self.execute_step, dependencies))
        return self.results[name]

    def call_function(self, activity: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self.report_progress(activity, None)
        try:
            with translate_errors():
                return function(*arguments)
        except BaseException as error:
            self.failure = self.failure or error
            raise
