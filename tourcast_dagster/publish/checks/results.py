"""The types that release checks share, and their tables."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from datetime import date
from typing import Literal

import polars as pl

from tourcast_dagster.store.tables import Tables, get_table_schema

Severity = Literal["error", "warning"]

FINDINGS_SCHEMA = pl.Schema(
    {
        "check": pl.String(),
        "message": pl.String(),
        "dataset": pl.String(),
        "market": pl.String(),
        "period": pl.Date(),
        "magnitude": pl.Float64(),
        "accepted_reason": pl.String(),
    }
)
_MAX_LISTED_FINDINGS = 3


@dataclass(frozen=True)
class Finding:
    """One violation of a check. `dataset`, `market` and `period` identify it across releases."""

    # One sentence, with the figures.
    message: str
    dataset: str = ""
    market: str = ""
    period: date | None = None
    # The size of the violation. An accepted finding fails again if it grows. If None, `message` must be unchanged.
    magnitude: float | None = None
    accepted_reason: str | None = None


@dataclass(frozen=True)
class ReleaseCheck:
    name: str
    description: str
    # Called with the release's tables and the live release's, which are None before the first release.
    find_violations: Callable[[Tables, Tables | None], Sequence[Finding]]
    # How to correct the input: an imperative sentence.
    remedy: str
    severity: Severity = "error"
    # Whether the check only detects changes in demand, so that it does not apply to a change that the user declared.
    detects_changes: bool = False


@dataclass(frozen=True)
class CheckResult:
    name: str
    severity: Severity
    # True if the user has already accepted every finding, or if there is none.
    passed: bool
    message: str
    remedy: str
    findings: tuple[Finding, ...] = ()

    @property
    def is_blocking(self) -> bool:
        return self.severity == "error" and not self.passed

    @property
    def result(self) -> str:
        return "failed" if not self.passed else "accepted" if self.findings else "passed"


def build_check_result(check: ReleaseCheck, findings: Sequence[Finding]) -> CheckResult:
    unaccepted = [finding for finding in findings if finding.accepted_reason is None]
    listed = unaccepted or findings
    sentences = [finding.message for finding in listed[:_MAX_LISTED_FINDINGS]]
    if len(listed) > _MAX_LISTED_FINDINGS:
        sentences.append(f"There are {len(listed) - _MAX_LISTED_FINDINGS:,} more.")
    if not unaccepted:
        sentences += dict.fromkeys(f"Accepted: {finding.accepted_reason}" for finding in findings)
    message, remedy = " ".join(sentences) or check.description, check.remedy if unaccepted else ""
    return CheckResult(check.name, check.severity, not unaccepted, message, remedy, tuple(findings))


def build_checks_table(results: Sequence[CheckResult]) -> pl.DataFrame:
    rows = [(result.name, result.severity, result.result, result.message, result.remedy or None) for result in results]
    return pl.DataFrame(rows, schema=get_table_schema("release_checks"), orient="row")


def build_findings_table(results: Sequence[CheckResult]) -> pl.DataFrame:
    rows = [(result.name, *astuple(finding)) for result in results for finding in result.findings]
    return pl.DataFrame(rows, schema=FINDINGS_SCHEMA, orient="row")


def accept_failed_checks(checks: pl.DataFrame, reason: str) -> pl.DataFrame:
    """Return the table `release_checks` of a held release that was published with `reason`."""
    is_blocking = (pl.col("severity") == "error") & (pl.col("result") == "failed")
    return checks.with_columns(
        result=pl.when(is_blocking).then(pl.lit("accepted")).otherwise("result"),
        message=pl.when(is_blocking).then(pl.col("message") + pl.lit(f" Accepted: {reason}")).otherwise("message"),
        remedy=pl.when(~is_blocking).then("remedy"),
    )


def describe_failed_checks(tables: Tables) -> list[str]:
    """Return the report's notice for each error-level check that failed or was accepted."""
    checks = tables["release_checks"].filter(pl.col("result") != "passed", severity="error")
    notices = [
        f"This release failed the check {name}. {message} {remedy}"
        if result == "failed"
        else f"Check {name}: {message}"
        for name, result, message, remedy in checks.select("name", "result", "message", "remedy").rows()
    ]
    if "failed" in checks["result"]:
        notices += [
            f'It is held as a draft. If it is right as it is, run: tourcast publish {release} --reason "..."'
            for release in tables["releases"].filter("is_this", "is_held")["release"]
        ]
    return notices


def format_figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
