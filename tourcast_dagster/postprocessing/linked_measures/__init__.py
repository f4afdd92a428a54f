"""Measures that depend on other datasets or on prices: `ratio_to`, `deflator` and `[derived.NAME]`."""
