import pycountry
import pytest

from tourcast_dagster.domain.countries import (
    find_country_code,
    find_translated_country_code,
    get_alpha2_code,
    get_country_name,
    get_main_language,
)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("South Korea", "KOR"),
        ("Korea, Rep.", "KOR"),
        ("Korea (ROK)", "KOR"),
        ("North Korea", "PRK"),
        ("Bahamas, the", "BHS"),
        ("Kampuchea", "KHM"),
        ("Macao SAR", "MAC"),
        ("Côte d'Ivoire", "CIV"),
        ("cote d ivoire", "CIV"),
        ("St. Kitts and Nevis", "KNA"),
        ("Czech Republic", "CZE"),
        ("Türkiye", "TUR"),
        ("Kosovo*", "XKX"),
        ("Congo, Dem. Rep.", "COD"),
        ("Congo", "COG"),
        (" UNITED  KINGDOM ", "GBR"),
        ("U.S.A.", "USA"),
        ("UK", "GBR"),
        ("EL", "GRC"),
        ("de", "DEU"),
        ("JPN", "JPN"),
    ],
)
def test_usual_names_and_codes_give_the_iso_code(name, code):
    assert find_country_code(name) == code


@pytest.mark.parametrize(
    "name",
    ["Africa", "Europe", "Other markets", "Hawaii", "M1", "", "Mar", "World", "EU", "Canada (air only)", "Nigerian"],
)
def test_what_is_not_a_country_has_no_code(name):
    assert find_country_code(name) is None


def test_every_country_is_found_by_its_own_names_and_codes():
    for country in pycountry.countries:
        code = country.alpha_3
        assert {
            find_country_code(name) for name in (country.name, get_country_name(code), get_alpha2_code(code), code)
        } == {code}


def test_languages_and_local_names():
    assert [get_main_language(code) for code in ("BRA", "JPN", "TWN", "ATA")] == ["pt", "ja", "zh_Hant", "en"]
    assert get_country_name("USA", "es") == "Estados Unidos"
    assert [find_translated_country_code(name) for name in ("Suisse", "Brasil", "Europa")] == ["CHE", "BRA", None]
