"""Settings that cover a range of dates: accuracy windows and scenarios."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Self

from pydantic import Field, model_validator

from tourcast_dagster.config.section import Section


class Span(Section):
    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        first, last = vars(self)["first"], vars(self)["last"]
        if last and last < first:
            raise ValueError(f"`last` ({last}) comes before `first` ({first}).")
        return self


class Window(Span):
    first: date = Field(description="The first forecast period that counts.")
    last: date = Field(description="The last forecast period that counts.")


class Change(Span):
    change: str = Field(description="`demand`, or the driver to move, such as `gdp` or `exchange_rate`.")
    percent: float = Field(gt=-100, description="The size of the move.")
    first: date = Field(description="The day from which the move applies.")
    last: date | None = Field(None, description="The last day of the move. Without it, the move lasts.")
    markets: tuple[str, ...] = Field((), description="The markets or groups that it applies to. Without it, all.")

    @property
    def is_demand_change(self) -> bool:
        return self.change.strip().casefold() == "demand"


class Scenario(Section):
    """One change, written in the scenario's own keys; or several, for which those keys are the defaults."""

    change: str | None = Field(None, description=Change.model_fields["change"].description)
    percent: float | None = Field(None, gt=-100, description=Change.model_fields["percent"].description)
    first: date | None = Field(None, description=Change.model_fields["first"].description)
    last: date | None = Field(None, description=Change.model_fields["last"].description)
    markets: tuple[str, ...] = Field((), description=Change.model_fields["markets"].description)
    changes: tuple[Change, ...] = Field(
        (), description="Several moves at once, each a table of the keys above, which are then its defaults."
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or not isinstance(data.get("changes"), list | tuple):
            return data
        defaults = {key: value for key, value in data.items() if key in Change.model_fields and value is not None}
        changes = [{**defaults, **item} if isinstance(item, Mapping) else item for item in data["changes"]]
        return {**data, "changes": changes}

    @model_validator(mode="after")
    def _validate_changes(self) -> Self:
        if not self.changes and (missing := [key for key in ("change", "percent", "first") if vars(self)[key] is None]):
            raise ValueError(f"`{missing[0]}` is required. Give `change`, `percent` and `first`, or a list `changes`.")
        if self.change and all(item.change != self.change for item in self.list_changes()):
            raise ValueError(f"change = '{self.change}' is in none of `changes`. Move it into that list.")
        if self.first and self.last and self.last < self.first:
            raise ValueError(f"`last` ({self.last}) comes before `first` ({self.first}).")
        return self

    def list_changes(self) -> tuple[Change, ...]:
        if self.changes or self.change is None:
            return self.changes
        return (Change.model_construct(**{key: vars(self)[key] for key in Change.model_fields}),)
