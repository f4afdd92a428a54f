"""Country lookup by name or code. Internally a country is its ISO 3166 alpha-3 code."""

import re
import unicodedata
from functools import cache

# The market of a driver that describes the whole world. It is not a country.
WORLD = "WLD"
# GDP in 2010, in trillions of US dollars, from the World Bank's Global Economic Monitor of September 2025. No publisher
# has a world exchange rate, and a world CPI without one mostly measures the inflation of a few depreciating currencies,
# so these economies are its proxy.
WORLD_BASKET = {
    "USA": 14.9, "CHN": 6.0, "JPN": 5.6, "DEU": 3.6, "FRA": 2.7, "GBR": 2.5, "ITA": 2.2,
    "BRA": 2.1, "CAN": 1.6, "IND": 1.5, "ESP": 1.5, "AUS": 1.2, "KOR": 1.2, "MEX": 1.1,
}  # fmt: skip

# Kosovo has no ISO code; these are the ones that the World Bank and the EU use.
_KOSOVO = ("XKX", "XK")

# Publishers', former and informal names that neither ISO 3166 nor the Unicode CLDR has.
_OTHER_NAMES = {
    "ARE": "UAE",
    "BES": "Bonaire, St. Eustatius, Saba",
    "CCK": "Cocos Islands",
    "CIV": "Ivory Coast",
    "COD": "Congo, Dem. Rep.|Democratic Republic of the Congo|DR Congo|Zaire|"
    "Zaire (formerly Congo, Democratic Republic of)",
    "COG": "Congo, Rep.",
    "CHN": "Mainland China|Chinese Mainland|China, Mainland|China, PRC|PR China|China (except Hong Kong)|"
    "China (People's Republic of)",
    "CPV": "Cape Verde",
    "CZE": "Czech",
    "DEU": "Germany (until 1990 former territory of the FRG)",
    "EGY": "Egypt, Arab Rep.",
    "FSM": "Micronesia, Fed. Sts.",
    "GBR": "UK|Britain|Great Britain",
    "HKG": "Hong Kong SAR|Hong Kong, China|China, Hong Kong SAR",
    "IRN": "Iran, Islamic Rep.",
    "KHM": "Kampuchea",
    "KOR": "Korea|Korea, Rep.|Korea (ROK)|Korea, South|Republic of Korea|S. Korea",
    "LAO": "Lao PDR",
    "MAC": "Macau|Macao SAR|Macau SAR|Macao, China|Macau, China|China, Macao SAR",
    "MDA": "Moldova, Rep.",
    "MKD": "Macedonia",
    "MMR": "Burma|Burma (Myanmar)",
    "NLD": "Holland",
    "PRK": "Korea, North|Korea, Dem. People's Rep.",
    "PSE": "Palestine|West Bank and Gaza",
    "SHN": "St. Helena",
    "SSD": "South Sudan, Republic of",
    "SWZ": "Swaziland",
    "SXM": "Saint Maarten",
    "TLS": "East Timor",
    "TUR": "Turkey",
    "TWN": "Chinese Taipei|Taiwan, China",
    "TZA": "Tanzania, United Rep.",
    "USA": "US|USA",
    "VAT": "Holy See|Holy See/Vatican|Vatican",
    "VEN": "Venezuela, RB",
    "WLF": "Wallis and Futuna Islands",
    "WSM": "Western Samoa",
    "YEM": "Yemen, Rep.",
}
# The EU writes Greece as EL; the IMF and the OECD have codes of their own for Kosovo and Palestine.
_OTHER_CODES = {"EL": "GRC", "KOS": "XKX", "XKV": "XKX", "WBG": "PSE"}


def find_country_code(name: str) -> str | None:
    """Return the alpha-3 code for an English name or an alpha-2 or alpha-3 code. There is no fuzzy matching."""
    name = name.strip()
    # In title case, three letters are a word ("Mar", "Per") rather than a code.
    if len(name) <= 3 and not name.istitle() and (code := _build_code_index().get(name.upper())):
        return code
    return _build_name_index().get(_normalize_name(name))


def find_translated_country_code(name: str) -> str | None:
    """Return the alpha-3 code for a name in any country's main language, such as "Suisse". A miss is slow."""
    from babel import Locale

    normalized = _normalize_name(name)
    for language in sorted({get_main_language(code) for code in _load_alpha2_codes()}):
        for alpha2, translated in Locale.parse(language).territories.items():
            if alpha2 in _build_code_index() and _normalize_name(translated) == normalized:
                return _build_code_index()[alpha2]
    return None


@cache
def build_subdivision_index() -> dict[str, set[str]]:
    """Return the alpha-2 codes of the countries that have a state or province of each casefolded name."""
    import pycountry

    index: dict[str, set[str]] = {}
    for subdivision in pycountry.subdivisions:
        # Tourism statistics count territories such as Hong Kong separately.
        if not re.search(r"(?i)special administrative|outlying|overseas", subdivision.type):
            index.setdefault(subdivision.name.partition(" [")[0].casefold(), set()).add(subdivision.country_code)
    return index


def get_alpha2_code(code: str) -> str:
    return _load_alpha2_codes()[code]


def get_country_name(code: str, language: str = "en") -> str:
    """Return the common name, such as "South Korea", in a `language` from `get_main_language`."""
    from babel import Locale

    names = Locale.parse(language).territories
    # CLDR's long forms ("Hong Kong SAR China") are not what people write or search for.
    if language == "en" and code in (short_names := {"HKG": "Hong Kong", "MAC": "Macao"}):
        return short_names[code]
    return str(names.get(get_alpha2_code(code)) or Locale("en").territories[get_alpha2_code(code)])


def get_main_language(code: str) -> str:
    """Return the most spoken official language that has a locale, such as "pt" or "zh_Hant", or else "en"."""
    from babel.languages import get_official_languages
    from babel.localedata import exists

    return next((name for name in get_official_languages(get_alpha2_code(code), de_facto=True) if exists(name)), "en")


def _normalize_name(name: str) -> str:
    """Drop case, accents, punctuation, "the" and "and", so that "St. Kitts & Nevis" matches its long form."""
    letters = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    words = re.findall(r"[^\W_]+", letters.casefold())
    return "".join("saint" if word == "st" else word for word in words if word not in ("the", "and"))


@cache
def _load_alpha2_codes() -> dict[str, str]:
    import pycountry

    return dict([*((country.alpha_3, country.alpha_2) for country in pycountry.countries), _KOSOVO])


@cache
def _build_code_index() -> dict[str, str]:
    return {
        spelling: code for code, alpha2 in _load_alpha2_codes().items() for spelling in (code, alpha2)
    } | _OTHER_CODES


@cache
def _build_name_index() -> dict[str, str]:
    import pycountry
    from babel import Locale

    territories = Locale("en").territories
    names = {territories[alpha2]: code for code, alpha2 in _load_alpha2_codes().items()}
    for country in pycountry.countries:
        for field in ("name", "common_name", "official_name"):
            names[getattr(country, field, country.name)] = country.alpha_3
    names |= {name: code for code, spellings in _OTHER_NAMES.items() for name in spellings.split("|")}
    return {_normalize_name(name): code for name, code in names.items()}


@cache
def build_translated_name_index(language: str) -> dict[str, str]:
    """Return the alpha-2 code of each country by its case-folded name in `language`."""
    from babel import Locale

    territories = Locale.parse(language).territories
    return {territories[code].casefold(): code for code in _load_alpha2_codes().values() if code in territories}
