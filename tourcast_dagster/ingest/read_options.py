"""Resolve a dataset's read options from the settings, the command line and earlier receipts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tourcast_dagster.config.section import validate_section
from tourcast_dagster.config.settings import Settings
from tourcast_dagster.store.raw import RawLog, Receipt
from tourcast_dagster.tabular.options import ReadOptions

USER_DEMAND_SOURCE = "demand"
# The options that select one dataset's part of a file, so that a file either matches them or does not.
SELECTOR_KEYS = ("where", "value_column", "sheet")


@dataclass(frozen=True, eq=False)
class DatasetReader:
    """How files are read for one variable of the user's demand."""

    # The datasets that use the variable. The first one's `read` table applies.
    datasets: tuple[str, ...]
    variable: str
    # `[datasets.NAME.read]` in canonical form, and `[sources.demand]`, which supplies its defaults.
    dataset_options: dict[str, Any]
    source_options: Mapping[str, Any]
    # The variable's receipts that are not withdrawn, in the order of receipt.
    receipts: tuple[Receipt, ...]

    @property
    def name(self) -> str:
        return self.datasets[0]

    @property
    def selectors(self) -> dict[str, Any]:
        return {key: value for key, value in self.dataset_options.items() if key in SELECTOR_KEYS}

    def shares_file_with(self, other: "DatasetReader") -> bool:
        return not {r.checksum for r in self.receipts}.isdisjoint(r.checksum for r in other.receipts)

    def resolve_options(self, log: RawLog, overrides: Mapping[str, Any]) -> ReadOptions:
        values = {**self.source_options, **self.dataset_options, **overrides, "dataset": self.variable}
        # A file with one period does not show its frequency, so default to that of the dataset's latest file.
        usable = [receipt for receipt in self.receipts if not log.get_snapshot(receipt.snapshot).is_rejected]
        values["frequency"] = values.get("frequency") or (usable[-1].frequency if usable else None)
        return validate_section(ReadOptions, values)


def list_dataset_readers(settings: Settings, log: RawLog) -> list[DatasetReader]:
    variables = get_demand_variables(settings)
    receipts = [
        r for r in log.receipts if r.source == USER_DEMAND_SOURCE and not log.get_snapshot(r.snapshot).is_withdrawn
    ]
    stored = {variable for receipt in receipts for variable in receipt.variables}
    if len(set(variables.values())) == len(stored) == 1:
        # The one dataset may have been renamed since its first file.
        variables = dict.fromkeys(variables, stored.pop())
    readers = []
    for variable in dict.fromkeys(variables.values()):
        names = sorted((n for n in variables if variables[n] == variable), key=lambda n: not settings.datasets[n].read)
        options = normalize_options(settings.datasets[names[0]].read)
        own_receipts = tuple(receipt for receipt in receipts if variable in receipt.variables)
        source_options = settings.sources.get(USER_DEMAND_SOURCE, {})
        readers.append(DatasetReader(tuple(names), variable, options, source_options, own_receipts))
    return readers


def normalize_options(options: Mapping[str, Any], key_prefix: str = "") -> dict[str, Any]:
    """Validate `options`, and return them as JSON values, so that two spellings of one option compare equal."""
    return validate_section(ReadOptions, options, key_prefix).model_dump(mode="json", include=set(options))


def get_demand_variables(settings: Settings) -> dict[str, str]:
    """Return the variable under which each dataset's user files are stored."""
    return {name: d.variable or name for name, d in settings.datasets.items() if d.source == USER_DEMAND_SOURCE}
