"""A dataset's figures in its unit and scale: `$24.5bn`, `75.7%`, `412k nights`."""

import unicodedata
from dataclasses import dataclass, replace

from tourcast_dagster.domain.measure import PERCENT_UNIT
from tourcast_dagster.publish.report import numbers

_MAX_CURRENCY_LENGTH = 4


@dataclass(frozen=True)
class Notation:
    unit: str | None = None
    scale: float = 1.0

    @property
    def prefix(self) -> str:
        """The unit if it is a currency symbol, such as `$` or `NZ$`."""
        unit = self.unit or ""
        return unit if 0 < len(unit) <= _MAX_CURRENCY_LENGTH and unicodedata.category(unit[-1]) == "Sc" else ""

    @property
    def word(self) -> str:
        """The unit if it is not a symbol. Tables and charts state it once, not in every cell."""
        return "" if self.prefix or self.unit == PERCENT_UNIT else self.unit or ""

    @property
    def compact(self) -> "Notation":
        return replace(self, unit=None) if self.word else self

    def get_suffix(self, *, is_difference: bool = False) -> str:
        if self.unit == PERCENT_UNIT:
            return " pts" if is_difference else PERCENT_UNIT
        return self.word and f" {self.word}"

    def add_unit(self, text: str, *, is_difference: bool = False) -> str:
        """Add the unit to a formatted number. A sign precedes a currency symbol."""
        if text == numbers.MISSING or (is_difference and text == "0"):
            return text
        digits = text.lstrip("+-")
        return f"{text.removesuffix(digits)}{self.prefix}{digits}{self.get_suffix(is_difference=is_difference)}"

    def format_number(self, value: float | None, *, is_difference: bool = False) -> str:
        return self.add_unit(numbers.format_number(self.apply_scale(value)), is_difference=is_difference)

    def format_signed(self, value: float | None) -> str:
        return self.add_unit(numbers.format_signed(self.apply_scale(value)), is_difference=True)

    def format_interval(self, low: float | None, high: float | None) -> str:
        ends = numbers.format_interval(self.apply_scale(low), self.apply_scale(high)).split(" to ")
        return " to ".join([*map(self.compact.add_unit, ends[:-1]), self.add_unit(ends[-1])])

    def format_heading(self, heading: str) -> str:
        return f"{heading} ({self.word})" if self.word else heading

    def apply_scale(self, value: float | None) -> float | None:
        return None if value is None else value * self.scale
