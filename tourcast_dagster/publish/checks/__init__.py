"""The checks that a release must pass before it goes live. To add one, list it in `RELEASE_CHECKS`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tourcast_dagster.publish.checks import completeness, forecasts, newest_actuals, totals
from tourcast_dagster.publish.checks.results import CheckResult, Finding, ReleaseCheck, build_check_result
from tourcast_dagster.store.tables import Tables

# An accepted finding stays accepted until its magnitude grows by this factor.
_MAX_MAGNITUDE_GROWTH = 1.5

_CORRECT_FILE = "Add a corrected file, or withdraw the snapshot that `tourcast status` lists."
_CORRECT_FORECAST = "Check the latest actuals and drivers, or declare what happened in `events`."

RELEASE_CHECKS = (
    ReleaseCheck(
        "totals_match_source",
        "Totals equal the source's own, and the markets do not exceed them.",
        totals.find_source_total_differences,
        "Correct the file, or list the markets that do not overlap in `markets`.",
    ),
    ReleaseCheck(
        "tables_add_up",
        "Each group's forecast is the sum of its markets'.",
        totals.find_inconsistent_sums,
        "Check the dataset's `groups`. If they are right, report this as a bug.",
    ),
    ReleaseCheck(
        "past_years_stable",
        "No past year has moved by over 5% since the live release.",
        totals.find_revised_years,
        f"Is a market counted twice, or missing? {_CORRECT_FILE}",
        detects_changes=True,
    ),
    ReleaseCheck(
        "actuals_plausible",
        "No new actual looks like another unit, a truncated figure or a partial period.",
        newest_actuals.find_implausible_actuals,
        _CORRECT_FILE,
        detects_changes=True,
    ),
    ReleaseCheck(
        "actuals_usual",
        "The new totals are near what their history suggests.",
        newest_actuals.find_unusual_actuals,
        _CORRECT_FILE,
        severity="warning",
        detects_changes=True,
    ),
    ReleaseCheck(
        "forecast_plausible",
        "Each large market's forecast is within the range that its history supports.",
        forecasts.find_implausible_forecasts,
        _CORRECT_FORECAST,
        detects_changes=True,
    ),
    ReleaseCheck(
        "forecast_stable",
        "No total forecast has doubled or halved since the live release without a cause.",
        forecasts.find_forecast_jumps,
        _CORRECT_FORECAST,
        detects_changes=True,
    ),
    ReleaseCheck(
        "intervals_valid",
        "Every forecast has a value, and its intervals are ordered and within bounds.",
        forecasts.find_invalid_rows,
        "Check `upper_bound` and your adjustments. If they are right, report this as a bug.",
    ),
    ReleaseCheck(
        "datasets_present",
        "Every dataset of the live release is in this one.",
        completeness.find_missing_datasets,
        "If the dataset was renamed in tourcast.toml, restore its name.",
    ),
    ReleaseCheck(
        "adjustments_applied",
        "Every row of your adjustments was applied.",
        completeness.find_unapplied_adjustments,
        "Correct the list, and add it again.",
    ),
)


def check_release(tables: Tables, previous: Tables | None) -> list[CheckResult]:
    """Return the result of every check on the published `tables`. `previous` has the live release's tables.

    Unpublished tables are optional: `source_totals` and `events` come from `build_panel_tables`.
    `tables["declared_changes"]` has a `dataset` and a `reason` for each change
    in demand that the user declared. `previous["findings"]` has the live release's findings.
    """
    declared = (
        dict(tables["declared_changes"].select("dataset", "reason").rows()) if "declared_changes" in tables else {}
    )
    accepted = previous["findings"].drop_nulls("accepted_reason") if previous and "findings" in previous else None
    results, formulas = [], forecasts.read_formulas(tables)
    for check in RELEASE_CHECKS:
        earlier_rows = [] if accepted is None else accepted.filter(check=check.name).to_dicts()
        findings = check.find_violations(tables, previous)
        if check.detects_changes:
            # A derived measure changes only with its formula or with its datasets, which are checked themselves.
            findings = [finding for finding in findings if finding.dataset not in formulas]
        findings = _apply_acceptances(findings, earlier_rows, declared if check.detects_changes else {})
        results.append(build_check_result(check, findings))
    return results


def _apply_acceptances(
    findings: Sequence[Finding], earlier_rows: Sequence[Mapping[str, Any]], declared: Mapping[str, str]
) -> list[Finding]:
    """Set `accepted_reason` from the same finding in the live release, or from a declared change of its dataset."""
    earlier = {(row["dataset"], row["market"], row["period"]): row for row in earlier_rows}
    updated = []
    for finding in findings:
        row = earlier.get((finding.dataset, finding.market, finding.period))
        if row and finding.magnitude is None and finding.message == row["message"]:
            finding = replace(finding, accepted_reason=row["accepted_reason"])
        elif row and finding.magnitude is not None and finding.magnitude <= _MAX_MAGNITUDE_GROWTH * row["magnitude"]:
            # Keep the magnitude that was accepted, so that gradual growth is detected too.
            finding = replace(finding, magnitude=row["magnitude"], accepted_reason=row["accepted_reason"])
        elif finding.dataset in declared:
            finding = replace(finding, accepted_reason=declared[finding.dataset])
        updated.append(finding)
    return updated
