"""Which of a market's drivers correct the baseline, and in which role."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from tourcast_dagster.features.drivers.inputs import normalize_driver_name
from tourcast_dagster.models.interface import Driver, Role

# The other built drivers repeat these: quarterly GDP, single queries and the weeks of the search index.
_BUILT_ROLES = {
    Role.GDP_MONTHLY: "income",
    Role.WORLD_INCOME: "income",
    Role.OWN_PRICE: "price",
    Role.RELATIVE_PRICE: "price",
    Role.SUBSTITUTE_PRICE: "substitute_price",
    Role.SEARCH_INDEX: "search",
    Role.SENTIMENT: "other",
}
# Each key is used only by a market that lacks its value.
_FALLBACKS = {Role.WORLD_INCOME: Role.GDP_MONTHLY, Role.RELATIVE_PRICE: Role.OWN_PRICE}
# Words in a driver's name, without a plural s. The first match counts, so "seat price" is a price.
_ROLE_WORDS = {
    "other": {"competitor", "rival", "substitute", "growth", "change", "cancelled", "canceled", "cancellation"},
    "price": {"price", "fare", "airfare"},
    "search": {"search", "searche", "query", "querie", "trend", "baidu", "google", "pageview"},
    "capacity": {"seat", "airseat", "capacity", "flight", "airlift", "berth", "sailing"},
    "proxy": {"passenger", "pax", "arrival", "visitor", "crossing", "deplanement", "enplanement", "throughput"},
    "income": {"gdp", "income"},
}


def assign_roles(drivers: Sequence[Driver], declared_roles: Mapping[str, str]) -> dict[str, str]:
    """Return the role of each driver that has an effect, by name. `declared_roles` is the setting `driver_roles`."""
    declared = {normalize_driver_name(name): role for name, role in declared_roles.items()}
    present, roles = {driver.role for driver in drivers}, {}
    for driver in drivers:
        role = declared.get(normalize_driver_name(driver.name))
        if role is None and _FALLBACKS.get(driver.role) not in present:
            role = _infer_role(driver) if driver.role is Role.USER else _BUILT_ROLES.get(driver.role)
        if role and driver.role is not Role.GDP:
            roles[driver.name] = role
    return roles


def _infer_role(driver: Driver) -> str:
    values = driver.series.values
    # The mean of a daily flag over a longer period is a fraction.
    if values.min() == 0 and values.max() <= 1:
        return "flag"
    words = {word.removesuffix("s") for word in re.findall(r"[^\W\d_]+", driver.name.casefold())}
    role = next((role for role, role_words in _ROLE_WORDS.items() if words & role_words), "other")
    # The named roles are elasticities, which require levels.
    return role if np.all(values >= 0) else "other"
