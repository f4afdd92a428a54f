"""Checks that a release omits none of the user's datasets and adjustments."""

import polars as pl

from tourcast_dagster.publish.checks.results import Finding
from tourcast_dagster.store.tables import Tables


def find_missing_datasets(tables: Tables, previous: Tables | None) -> list[Finding]:
    if previous is None:
        return []
    names, previous_names = (set(release["markets"]["dataset"]) for release in (tables, previous))
    added = f" New in this release: {', '.join(sorted(names - previous_names))}." if names - previous_names else ""
    return [
        Finding(
            f"The dataset {name} is in the live release but not in this one, so its track record ends.{added}", name
        )
        for name in sorted(previous_names - names)
    ]


def list_adjustment_errors(data_status: pl.DataFrame) -> list[str]:
    errors = data_status.filter(pl.col("status").is_in(["failed", "rejected"]), source="adjustments")
    return errors["message"].unique(maintain_order=True).to_list()


def find_unapplied_adjustments(tables: Tables, previous: Tables | None) -> list[Finding]:
    errors = list_adjustment_errors(tables["data_status"])
    return [Finding(" ".join(errors))] if errors else []
