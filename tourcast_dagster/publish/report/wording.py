"""English formats of dates, counts and lists, independent of the locale."""

from collections.abc import Sequence
from datetime import date

from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.publish.report.notation import Notation

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def format_day(day: date) -> str:
    return f"{day.day} {MONTHS[day.month - 1]} {day.year}"


def format_period(period: date, frequency: Frequency) -> str:
    if frequency is Frequency.MONTH:
        return f"{MONTHS[period.month - 1]} {period.year}"
    if frequency is Frequency.QUARTER:
        return f"Q{(period.month + 2) // 3} {period.year}"
    return f"the week of {format_day(period)}" if frequency is Frequency.WEEK else format_day(period)


def format_change(value: float | None, notation: Notation) -> str:
    return notation.format_signed(value).replace("-", "\N{MINUS SIGN}", int(bool(value and value < 0)))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def join_names(items: Sequence[str], max_count: int = 4) -> str:
    """`A, B and C`, or `A, B, C and 12 more`."""
    names = (
        list(items) if len(items) <= max_count else [*items[: max_count - 1], f"{len(items) - max_count + 1:,} more"]
    )
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
