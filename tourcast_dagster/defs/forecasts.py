"""The assets from model fits to features, forecasts and backtests. Each writes the table of its own name."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from tourcast_dagster.defs.resources import Run, describe_table, translate_failures
from tourcast_dagster.pipeline.flow import STEPS, StepExecutor
from tourcast_dagster.pipeline.run import list_run_problems

_ASSET_STEPS = ("features", "model_fits", "forecasts", "backtests", "release")


def list_upstream_assets(step: str) -> list[str]:
    return [name for name in STEPS[step].dependencies if name in _ASSET_STEPS]


def _materialize_table(executor: StepExecutor, name: str) -> dict[str, Any]:
    """Execute the step `name`, and return the metadata of its table."""
    with translate_failures():
        executor.execute_step(name)
    metadata = describe_table(executor.results["request"].tables.scan_table(name))
    if release := executor.results["inputs"].unchanged_release:
        metadata["skipped"] = f"No input has changed since release {release.id}, whose table is shown."
    return metadata


def build_model_fits_asset(warehouse_keys: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    """The asset also executes the steps `inputs` and `request`, which have no asset of their own."""

    @dg.asset(
        deps=warehouse_keys,
        group_name="forecasts",
        kinds={"numpy"},
        description="Every model on every market at every as-of date. A cached fit is not computed again.",
    )
    def model_fits(run: Run) -> dg.MaterializeResult:
        metadata, fits = _materialize_table(run, "model_fits"), run.results["model_fits"]
        date_count = len(fits.live) + sum(map(len, fits.backtests.values()))
        return dg.MaterializeResult(
            metadata=metadata | {"as-of dates": date_count, "fits computed": fits.computed_count}
        )

    return model_fits


@dg.asset(
    deps=list_upstream_assets("features"),
    group_name="features",
    kinds={"polars"},
    description="Each market's demand, cleaned demand and drivers on the as-of date, at their own frequencies.",
    check_specs=[
        dg.AssetCheckSpec("demand_is_fresh", asset="features", description="No demand is overdue or unusable."),
        dg.AssetCheckSpec("drivers_are_fresh", asset="features", description="No driver is overdue or unusable."),
    ],
)
def features(run: Run) -> dg.MaterializeResult:
    metadata, inputs = _materialize_table(run, "features"), run.results["inputs"]
    metadata["as of"] = str(inputs.as_of)
    for name, panel in inputs.panels.items():
        metadata |= {f"{name}: markets": len(panel.demand), f"{name}: driver series": len(panel.drivers)}
    for (source,), rows in inputs.data_status.drop_nulls("last_period").group_by("source", maintain_order=True):
        metadata[f"{source}: last period"] = str(rows["last_period"].max())
    problems, severity, checks = list_run_problems(run), dg.AssetCheckSeverity.WARN, []
    for check, holds in (("demand_is_fresh", "demand"), ("drivers_are_fresh", "drivers")):
        text = "\n".join(problem.text for problem in problems if problem.holds == holds)
        checks.append(dg.AssetCheckResult(check_name=check, passed=not text, description=text, severity=severity))
    return dg.MaterializeResult(metadata=metadata, check_results=checks)


@dg.asset(
    deps=list_upstream_assets("forecasts"),
    group_name="forecasts",
    description="The default forecast after your adjustments, with intervals, groups, years and scenarios.",
)
def forecasts(run: Run) -> dg.MaterializeResult:
    return dg.MaterializeResult(metadata=_materialize_table(run, "forecasts"))


@dg.asset(
    deps=list_upstream_assets("backtests"),
    group_name="forecasts",
    description="Each model's forecasts from past as-of dates, with the actuals.",
)
def backtests(run: Run) -> dg.MaterializeResult:
    return dg.MaterializeResult(metadata=_materialize_table(run, "backtests"))
