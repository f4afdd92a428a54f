"""Options that several commands share."""

import inspect
from collections.abc import Callable
from datetime import date
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"'{text}' is not a date such as 2024-11-01.") from None


def build_date_option(help_text: str) -> Any:
    return typer.Option(parser=_parse_date, metavar="DATE", help=help_text)


WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        "--workspace", "-w", metavar="DIR", help="The workspace. By default TOURCAST_HOME, or the current directory."
    ),
]
OfflineOption = Annotated[bool, typer.Option("--offline", help="Download nothing.")]

# The options that resolve an ambiguous file: (metavar, help text) by option name.
READ_OPTIONS = {
    "date_order": ("dmy|mdy", "Whether the day or the month comes first."),
    "decimal": ("point|comma", "The decimal mark."),
    "date_column": ("NAME", "The column of periods."),
    "market_column": ("NAME", "The column of markets."),
    "value_column": ("NAME", "The column of values."),
    "sheet": ("NAME", "The workbook's sheet."),
    "duplicates": ("RULE", "For a period with several values: first, last, sum, mean or max."),
    "frequency": ("NAME", "day, week, month or quarter."),
    "market": ("NAME", "The market, for a file that does not name it."),
    "dataset": ("NAME", "The dataset that a demand file belongs to, if you have several."),
    "lag_days": ("N", "Days from a period's end to when you usually have its value."),
    "encoding": ("NAME", "The text's encoding, such as cp1252."),
    "separator": ("CHAR", "The character between a text file's columns, or tab."),
    "where": ("COLUMN=VALUE", "Read only these rows. Repeated for one column, it means any of the values."),
    "rename": ("OLD=NEW", "The market name for a name in the file. May be repeated."),
    "count_rows": ("", "Count the rows, for a file with one row a booking."),
    "keep_last_period": ("", "The last period is real, although it is zero or far too low."),
}
_OPTION_TYPES = {
    "where": list[str] | None,
    "rename": list[str] | None,
    "count_rows": bool | None,
    "keep_last_period": bool | None,
}


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expose each of `READ_OPTIONS` as an option of `command`, which receives those that are set as `read_options`."""

    @wraps(command)
    def call_command(**arguments: Any) -> None:
        read_options = {name: value for name in READ_OPTIONS if (value := arguments.pop(name)) not in (None, [])}
        command(**arguments, read_options=read_options)

    flags = {
        name: Annotated[
            _OPTION_TYPES.get(name, str | None),
            typer.Option(f"--{name.replace('_', '-')}", metavar=metavar or None, help=help_text),
        ]
        for name, (metavar, help_text) in READ_OPTIONS.items()
    }
    declared = [
        parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "read_options"
    ]
    added = [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=a) for n, a in flags.items()]
    call_command.__signature__ = inspect.Signature([*declared, *added])  # type: ignore[attr-defined]
    call_command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*declared, *added)}
    return call_command
