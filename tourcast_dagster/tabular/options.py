"""Reading options, which resolve what a file leaves ambiguous."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, field_validator

from tourcast_dagster.config.section import Section
from tourcast_dagster.domain.series import Frequency

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


class CellOptions(Section):
    date_order: Literal["dmy", "mdy"] | None = Field(
        None, description="Whether 01/02/2024 has the day or the month first, where the file does not show it."
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark, where the file does not show whether 1.234 is about one or a thousand."
    )
    sheet: str | None = Field(None, description="The sheet to read, where a workbook has several tables.")
    encoding: str | None = Field(None, description="The encoding of text that is not Unicode, such as `cp1250`.")
    separator: str | None = Field(None, description="The character between the columns of a text file, or `tab`.")

    @field_validator("separator")
    @classmethod
    def _parse_separator(cls, text: str | None) -> str | None:
        separator = text and _SEPARATOR_NAMES.get(text.casefold(), text)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n' or separator.isalnum()):
            raise ValueError(f"'{text}' is not a separator. Give one character, such as ';', or 'tab'.")
        return separator


class ReadOptions(CellOptions):
    date_column: str | None = Field(None, description="The heading or letter of the column that holds the periods.")
    market_column: str | None = Field(None, description="The heading or letter of the column that names the markets.")
    value_column: str | None = Field(
        None, description="The measure to read: a column's heading or letter, or a label in a column of measures."
    )
    duplicates: Literal["first", "last", "sum", "mean", "max"] | None = Field(
        None, description="What to do where a series has several values for one period."
    )
    frequency: Frequency | None = Field(
        None, description="The length of a period, where the dates are too few or too uneven to show it."
    )
    market: str | None = Field(None, min_length=1, description="The market, for a file that names none.")
    dataset: str | None = Field(
        None, min_length=1, description="The name of the measure in a demand file, or of a driver that has none."
    )
    lag_days: int = Field(0, ge=0, le=3660, description="Days from the end of a period until its value is known.")
    where: dict[str, tuple[str, ...]] = Field(
        {}, description='The rows to read, by column: `{Indicator = "Arrivals", Island = ["Oahu", "Maui"]}`.'
    )
    rename: dict[str, str] = Field({}, description='Market names, by their names in the file: `{"U.K." = "UK"}`.')
    count_rows: bool = Field(False, description="Whether demand is the number of rows, as with one row a booking.")
    keep_last_period: bool = Field(
        False, description="Whether the last period is real although it looks like placeholder zeros or another unit."
    )

    @field_validator("where", mode="before")
    @classmethod
    def _parse_where(cls, value: Any) -> Any:
        """Accept one value or several for a column, and the command line's `COLUMN=VALUE` items."""
        where: dict[str, list[str]] = {}
        for column, values in _list_pairs(value, "COLUMN=VALUE"):
            items = values if isinstance(values, list | tuple | set) else [values]
            if not items:
                raise ValueError(f"'{column}' has no values. Give at least one.")
            where.setdefault(column, []).extend(map(str, items))
        return where

    @field_validator("rename", mode="before")
    @classmethod
    def _parse_rename(cls, value: Any) -> Any:
        names = dict(_list_pairs(value, "OLD=NEW"))
        if empty := [old for old, new in names.items() if not str(new).strip()]:
            raise ValueError(f"the new name of '{empty[0]}' is empty.")
        return names


def _list_pairs(value: Any, syntax: str) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return [(str(key), item) for key, item in value.items()]
    items = [str(item) for item in (value if isinstance(value, list | tuple) else [] if value is None else [value])]
    if invalid := [item for item in items if "=" not in item[1:]]:
        raise ValueError(f"'{invalid[0]}' is not of the form {syntax}.")
    return [(key.strip(), text.strip()) for key, _, text in (item.partition("=") for item in items)]
