"""`data_status` and failed fits in a few lines, for the terminal, the Dagster UI and the webhook."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tourcast_dagster.domain.errors import format_names
from tourcast_dagster.domain.series import Frequency

_MAX_LINES = 8


@dataclass(frozen=True)
class Problem:
    source: str
    holds: str
    status: str
    text: str

    @property
    def is_degrading(self) -> bool:
        """Whether demand or an analyst's list was unusable, so that the forecast lacks an intended input."""
        return self.holds != "drivers" and self.status not in ("stale", "ok")

    @property
    def is_urgent(self) -> bool:
        return self.status == "rejected" or (self.holds != "drivers" and self.status != "ok")


def format_source_error(source: str, message: str) -> str:
    """Return the first line of `message`: an outage repeats the same error for every request."""
    first_line, *other_lines = message.splitlines()
    return f"{source}: {first_line}" + (f" ({len(other_lines)} more in the table data_status.)" if other_lines else "")


def list_problems(status: Iterable[Mapping[str, Any]]) -> list[Problem]:
    by_source: dict[str, list[Mapping[str, Any]]] = {}
    for row in status:
        by_source.setdefault(row["source"], []).append(row)
    problems = []
    for source, rows in by_source.items():
        first = rows[0]
        if first["status"] not in ("ok", "stale"):
            problems.append(
                Problem(source, first["holds"], first["status"], format_source_error(source, first["message"]))
            )
        if gaps := [row for row in rows if row["has_recent_gap"]]:
            text = f"{source}: a recent gap in {format_names([row['market'] for row in gaps])}. Is a file missing?"
            problems.append(Problem(source, first["holds"], "ok", text))
        if stale := [row for row in rows if row["is_stale"]]:
            names = list(dict.fromkeys(row["market"] or row["variable"] for row in stale))
            qualifier = "" if len(stale) == len(rows) else f" for {format_names(names)}"
            latest = max(stale, key=lambda row: row["last_period"])
            period = Frequency(latest["frequency"]).format_period(latest["last_period"])
            text = f"{source}: stale, with nothing after {period}{qualifier}."
            if first["holds"] == "demand" and len(stale) < len(rows):
                text += " It is still forecast, and counted in totals. If it has closed, give the market an `end`."
            problems.append(Problem(source, first["holds"], "stale", text))
    return problems


def format_configured_failures(rows: Iterable[tuple[str, str, str, str]], settings: str) -> list[str]:
    """Format the failed fits of the models named in a release's `settings`. Ensemble members are optional."""
    datasets = json.loads(settings)["datasets"]
    return format_failed_fits(row for row in rows if row[1] in ("tourcast", *datasets[row[0]].get("models", ())))


def format_failed_fits(rows: Iterable[tuple[str, str, str, str]]) -> list[str]:
    """Format rows of (dataset, model, market, reason), with one line for models that have the same failures."""
    markets: dict[tuple[str, str, str], list[str]] = {}
    for dataset, model, market, reason in rows:
        markets.setdefault((dataset, model, reason), []).append(market)
    models: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (_, model, reason), names in markets.items():
        models.setdefault((reason, tuple(names)), []).append(model)
    lines = [
        f"{', '.join(model_names)}: no forecast for {format_names(names, 3)}: {reason}"
        for (reason, names), model_names in models.items()
    ]
    return lines if len(lines) <= _MAX_LINES else [*lines[:_MAX_LINES], "More fits failed: see the table model_fits."]
