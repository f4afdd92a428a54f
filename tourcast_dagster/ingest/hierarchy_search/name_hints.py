"""What a series' name suggests about its role. The values decide whether a hint holds."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tourcast_dagster.domain.countries import (
    build_subdivision_index,
    build_translated_name_index,
    find_country_code,
    get_alpha2_code,
)
from tourcast_dagster.domain.regions import REGIONS
from tourcast_dagster.tabular import keywords


def _split_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These may name a place or a brand, such as `Sea World`, so they count only for a series of a total's size.
_WEAK_TOTALS = _split_set("world global welt monde mundo statewide national nationwide countrywide systemwide")
# Words that qualify a total without restricting it to one part of the table.
_INBOUND = _split_set("international foreign inbound non resident residents travellers")
_FOREIGN = _split_set("international foreign overseas abroad ausland etranger extranjero")
_INBOUND_COUNTS = _split_set("arrivals visitors tourists travellers inbound")
_VISITOR_TYPES = _split_set("cruise ship day transit")
_FILLERS = _split_set("and the of du de del residents country countries region subtotal visitors arrivals")
_RESIDUALS = _split_set("other others rest remaining nec nos unclassified autres otros resto ubrige sonstige")
_DOMESTIC = _split_set("domestic local locals home inland interstate intrastate nacional nacionales")
_OTHER_MEASURES = _split_set(
    "price prices fare fares rate rates adr revpar occupancy revenue spend spending expenditure receipts cost budget "
    "temperature temp rain rainfall precipitation snow snowfall sunshine weather days holiday holidays closed open "
    "flag dummy is index cpi gdp fx capacity seats marketing promotion promo discount preis prix precio"
)
_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "ja", "zh", "zh_Hant", "ko", "ru")
_EXCLUSION = re.compile(r"(?i)\b(?:other than|excluding|excl|ex|except|without)\b\.?")
_DESTINATION = re.compile(r"(?i)\s(entering|to|by)\b.*")
_TOTAL_SUFFIX = re.compile("(合計|合计|総数|小計|小计|計|计)$")


def is_total_name(name: str, has_total_size: bool) -> bool:
    """Whether `name` denotes the total of a whole table: `Grand total` or `Statewide`, but not `US Total`."""
    bare, _, remark = name.partition("(")
    if remark and has_total_size and not is_place_name(remark):
        name = bare
    words = keywords.split_words(name)
    if _WEAK_TOTALS.isdisjoint(words):
        return keywords.is_grand_total(name)
    return has_total_size and keywords.is_grand_total(" ".join("total" if w in _WEAK_TOTALS else w for w in words))


def is_inbound_total_name(name: str) -> bool:
    """Whether `name` is like `Total international arrivals`, which is the total unless domestic series are listed."""
    words = keywords.split_words(_DESTINATION.sub("", name))
    has_total_word = keywords.is_total(name) or words[:2] == ("non", "resident")
    return has_total_word and keywords.is_grand_total(" ".join(["total", *(w for w in words if w not in _INBOUND)]))


def is_place_name(name: str) -> bool:
    return bool(find_region(name) or find_residual_region(name) or find_country(name))


def may_be_domestic(name: str) -> bool:
    """Whether `name` may count domestic visitors, as any name but a place's or a residual's may."""
    return not (is_place_name(name) or is_foreign_name(name) or keywords.has_keyword(name, _RESIDUALS))


def is_domestic_name(name: str) -> bool:
    return keywords.has_keyword(name, _DOMESTIC)


def is_subtotal_name(name: str) -> bool:
    return keywords.is_total(name) or bool(_TOTAL_SUFFIX.search(name))


def is_foreign_name(name: str) -> bool:
    """Whether `name` denotes all foreign countries, or all but some."""
    included, *excluded = _EXCLUSION.split(name)
    words = set(_list_place_words(included))
    return bool(words or excluded) and words <= _FOREIGN


def may_name_all_countries(name: str) -> bool:
    """Whether `name` is like `International` or `Iceland arrivals`, which no arithmetic shows to be a market."""
    is_restricted = is_place_name(name) or keywords.has_keyword(name, _DOMESTIC | _RESIDUALS | _VISITOR_TYPES)
    return not is_restricted and keywords.has_keyword(name, _FOREIGN | _INBOUND_COUNTS)


def is_demand_name(name: str) -> bool:
    """Whether `name` is only a measure of demand, such as `visitors`."""
    return keywords.is_only_keyword(name, keywords.VALUE) and not is_other_measure_name(name)


def is_other_measure_name(name: str) -> bool:
    """Whether `name` suggests a price, a flag, the weather or another series that is no market."""
    return keywords.has_keyword(name, _OTHER_MEASURES)


def find_region(name: str) -> frozenset[str]:
    """Return the countries of the region that `name` denotes, such as `Europe (excl. UK)`, or an empty set."""
    included, *excluded = _EXCLUSION.split(name)
    countries = REGIONS.get(" ".join(_list_place_words(included)), frozenset())
    if not (countries and excluded):
        return countries
    country = find_country(excluded[0].strip(" ()"))
    return countries - {country} if country else frozenset()


def find_residual_region(name: str) -> frozenset[str]:
    """Return the countries of Europe for `Other Europe` or `Rest of Europe`, or an empty set."""
    words = _list_place_words(name)
    region = " ".join(word for word in words if word not in _RESIDUALS)
    return frozenset() if _RESIDUALS.isdisjoint(words) else REGIONS.get(region, frozenset())


@lru_cache(maxsize=4096)
def find_country(name: str) -> str | None:
    """Return the alpha-2 code of the country that `name` denotes, as `US Total` and `Frankreich` do."""
    if find_region(name):
        return None
    bare = re.sub(r"(?i)\b(total|of which|residents( of)?)\b|\s\d$|\(\d\)", "", name).strip(" ,:-.")
    if code := find_country_code(name) or find_country_code(bare):
        return get_alpha2_code(code)
    codes = (build_translated_name_index(language).get(bare.casefold()) for language in _LANGUAGES)
    return next(filter(None, codes), None)


def find_parent_countries(name: str) -> set[str]:
    """Return the alpha-2 codes of the countries that have a state or province `name`, unless it names a country."""
    countries = build_subdivision_index().get(name.casefold(), set())
    return set() if countries and is_place_name(name) else countries


def _list_place_words(name: str) -> Sequence[str]:
    words = keywords.split_words(_TOTAL_SUFFIX.sub("", name).replace("n.o.s", "nos").replace("n.e.c", "nec"))
    is_footnote = re.compile(r"\d").fullmatch
    return [word for word in words if word not in _FILLERS and word not in keywords.TOTAL and not is_footnote(word)]
