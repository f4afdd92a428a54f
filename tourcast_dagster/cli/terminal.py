"""Text, tables and progress on the terminal. Results go to standard output, and everything else to standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

# The interval between progress lines when standard error is not a terminal.
_LOG_INTERVAL_SECONDS = 10
_NUMBER_PATTERN = re.compile(r"[-+]?[\d,.]+(e[-+]\d+)?[a-z%]{0,2}|\W?")


def remove_control_characters(value: object) -> str:
    """Names come from users' files, and must not inject terminal escape sequences."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(value))


def print_text(text: str = "") -> None:
    print(remove_control_characters(text), flush=True)


def log_message(text: str) -> None:
    print(remove_control_characters(text), file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print plain text with numeric columns right-aligned. No cell is truncated or wrapped."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table, columns = Table(box=None, pad_edge=False), []
    for name, *values in zip(header, *rows, strict=True):
        cells = ["" if value is None else remove_control_characters(value).replace("\n", " ") for value in values]
        is_numeric = all(map(_NUMBER_PATTERN.fullmatch, cells))
        table.add_column(Text(name), justify="right" if is_numeric else "left", no_wrap=True)
        columns.append(Text("\n".join(cells)))
    # One multi-line cell per column renders much faster than one cell per value.
    table.add_row(*columns)
    lines = Console(width=sys.maxsize).render_lines(table, pad=False)
    print_text("\n".join("".join(segment.text for segment in line).rstrip() for line in lines))


@contextmanager
def display_progress() -> Iterator[Callable[[str, float | None], None]]:
    """Yield a callback that takes the current activity, and its completed fraction if that is known."""
    if not sys.stderr.isatty():
        last_logged_at = monotonic()

        def log_progress(activity: str, fraction: float | None) -> None:
            nonlocal last_logged_at
            if fraction is not None and monotonic() - last_logged_at > _LOG_INTERVAL_SECONDS:
                last_logged_at = monotonic()
                log_message(f"{activity}: {fraction:.0%}")

        yield log_progress
        return
    from rich import progress as rich_progress
    from rich.console import Console

    columns = (
        rich_progress.SpinnerColumn(),
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.TaskProgressColumn(),
    )
    with rich_progress.Progress(
        *columns, rich_progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True
    ) as display:
        task = display.add_task("Starting", total=None)

        def update_progress(activity: str, fraction: float | None) -> None:
            display.tasks[0].total = None if fraction is None else 1.001
            display.update(task, description=activity, completed=fraction or 0)

        yield update_progress
