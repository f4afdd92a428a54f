"""Number formats for readers. A missing value is an en dash."""

from decimal import ROUND_HALF_UP, Context, Decimal

MISSING = "\N{EN DASH}"
_UNITS = ((12, "tn"), (9, "bn"), (6, "m"), (3, "k"))
_HIGH_PRECISION = Context(prec=400)


def format_number(value: float | None, digits: int = 3) -> str:
    """Three significant digits: `68.3m`, `412k`, `8,420`, `73.5`, `0.734`."""
    number = _to_decimal(value)
    if number is None:
        return MISSING
    if abs(number) < Decimal("0.0005"):
        return "0"
    rounded = _round_to_power(number, number.adjusted() - digits + 1)
    # Rounding 999.6 up adds a digit.
    rounded = _round_to_power(rounded, max(rounded.adjusted() - digits + 1, -digits))
    if abs(rounded) >= 10_000:
        power, unit = next((power, unit) for power, unit in _UNITS if rounded.adjusted() >= power)
        return f"{rounded.scaleb(-power):,f}{unit}"
    return (
        f"{int(rounded):,}"
        if number == rounded == int(rounded) or rounded.adjusted() >= digits - 1
        else f"{rounded:,f}"
    )


def format_signed(value: float | None) -> str:
    """A change: `+1.20m`, `-412k`, `0`."""
    text = format_number(value)
    return text if text in (MISSING, "0") or text.startswith("-") else f"+{text}"


def format_interval(low: float | None, high: float | None) -> str:
    """`66.1m to 70.4m`, with one more digit where the ends would read the same."""
    if low is None or high is None:
        return MISSING
    digits = 4 if format_number(low) == format_number(high) else 3
    return f"{format_number(low, digits)} to {format_number(high, digits)}"


def format_percent(fraction: float | None, *, sign: bool = False) -> str:
    """`4.2%` or `87%`; with `sign`, `+4.2%`."""
    number = _to_decimal(fraction)
    if number is None:
        return MISSING
    rounded = _round_to_power(number * 100, -1 if abs(number) < Decimal("0.0995") else 0)
    return f"{rounded:{'+' if sign else '-'},f}%" if rounded else "0%"


def format_probability(probability: float | None) -> str:
    """Round to 5%, and never to 0% or 100%: the sample paths support no higher precision."""
    if probability is None:
        return MISSING
    if not 0.05 <= probability <= 0.95:
        return "under 5%" if probability < 0.05 else "over 95%"
    return f"{round(probability * 20) * 5}%"


def _to_decimal(value: float | None) -> Decimal | None:
    # Spreadsheets round from 15 significant digits: 2.675 is not 2.67499...
    number = Decimal("NaN" if value is None else f"{value:.15g}")
    return number if number.is_finite() else None


def _round_to_power(number: Decimal, power: int) -> Decimal:
    return number.scaleb(-power).quantize(1, ROUND_HALF_UP, _HIGH_PRECISION).scaleb(power)
