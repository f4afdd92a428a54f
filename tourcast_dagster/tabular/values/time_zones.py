"""Recovery of local dates from timestamps that were exported in another time zone."""

from datetime import timedelta

import polars as pl

_TIMESTAMP = r"[T ](?P<hour>\d\d):(?P<minute>00|15|30)(?::00(?:\.0+)?)?\s?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$"
_UTC = r"^(Z|UTC|GMT|[+-]00(:?00)?)$"
_MINUTES_PER_DAY = 1440


def restore_local_days(texts: pl.Series, days: pl.Series, notes: list[str]) -> pl.Series:
    """Add a day to each of `days` whose text is the next local midnight, as 23:00 UTC is in Paris.

    Local midnights have one time of day, or two that are an hour apart if the zone has daylight saving time.
    """
    cells = pl.DataFrame({"text": texts, "day": days}).drop_nulls().unique("text")
    parts = cells.with_columns(parts=pl.col("text").str.extract_groups(_TIMESTAMP)).unnest("parts")
    if parts.is_empty() or parts["hour"].has_nulls():
        return days
    # The UTC offset of the zone in which each timestamp is the next midnight; 0 for midnight itself.
    offsets = (-(parts["hour"].cast(int) * 60 + parts["minute"].cast(int))) % _MINUTES_PER_DAY
    distinct = offsets.unique().sort().to_list()
    has_daylight_saving = len(distinct) == 2 and distinct[1] - distinct[0] == 60
    if not (len(distinct) == 1 or has_daylight_saving) or not 0 < distinct[-1] <= 14 * 60:
        return days
    shifted = parts.filter(offsets > 0)
    has_zone = not parts["zone"].has_nulls()
    starts_months = len(parts) > 1 and ((shifted["day"] + timedelta(days=1)).dt.day() == 1).all()
    # Noon UTC is also a convention for a plain date.
    is_utc_evening = has_zone and parts["zone"].str.contains(_UTC).all() and distinct[-1] < 12 * 60
    if not (has_daylight_saving or (has_zone and starts_months) or is_utc_evening):
        return days
    notes.append("The times are midnight in another time zone, so each was read as the day that begins then.")
    return (days + timedelta(days=1)).zip_with(texts.is_in(shifted["text"].implode()).fill_null(False), days)
