"""Keywords that classify headings and labels, in the main European languages, Chinese and Japanese."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache


def _split_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNITS = {
    "year": _split_set("year years yr yy yyyy jahr annee an ano anno anio jaar ar rok vuosi yil год 年 年份 年度 fy"),
    "quarter": _split_set("quarter quarters qtr quartal trimestre kwartaal kvartal kwartal квартал 季度 四半期"),
    "month": _split_set("month months mon mth mo mm monat mois mes mese maand manad maned miesiac ay месяц 月 月份"),
    "week": _split_set("week weeks wk woche kw semaine semana settimana vecka uge 周 週"),
    "day": _split_set("day days dd dow weekday tag jour dia giorno dag 日"),
}
DATE = _split_set(
    "date dates period periods time timestamp datetime ds datum zeit periode periodo fecha data 日期 日付 年月 时间"
)
MARKET = _split_set(
    "market markets country countries origin origins nationality residence destination region geo area segment "
    "location site property hotel airport attraction park city state province route unique iso iso2 iso3 markt land "
    "herkunft herkunftsland quellmarkt marche pays mercado pais paese mercato страна 国家 国 市場 市场 国籍"
)
# Headings of a column whose labels name each row's measure.
MEASURE = _split_set(
    "driver drivers variable indicator indic measure measures metric keyword query unit units regressor feature 关键字 "
    "indikator indicateur indicador indicatore 指标"
)
UNIT = _split_set("unit units uom einheit unite unidad unita eenheid 単位 单位")
INDICATOR = _split_set("indicator indicators measure measures metric metrics kpi indikator indicateur indicador")
ENDING = _split_set("end ending ended ends to until bis fin")
FISCAL = _split_set("fiscal financial season year")
GROUP = _split_set("region continent area group")
ORIGIN = _split_set("market origin source residence nationality")
NAME = _split_set("name series label item description")
CODE = _split_set("code id iso iso2 iso3 key no nr")
REMARK = _split_set(
    "note notes remark remarks comment comments flag flags status footnote footnotes version revision vintage updated "
    "update modified published release released exported extracted created known loaded source bemerkung"
)
RECORD_METADATA = _split_set("event name title description label reason author owner by id no date unit")
GENERIC_VALUE = _split_set(
    "value values obs y count number amount quantity qty wert anzahl valeur valor valore waarde 值"
)
NOT_ACTUAL = _split_set("forecast forecasts budget target plan projection prognose")
_MEASURES = _split_set(
    "actual actuals demand arrival arrivals visitor visitors visits tourist tourists guests passengers pax nights "
    "overnights bednights stays trips departures bookings admissions attendance occupancy rooms spend spending "
    "expenditure revenue receipts sales ankunfte ubernachtungen besucher gaste arrivees nuitees visiteurs llegadas "
    "pernoctaciones turistas viajeros visitantes arrivi presenze chegadas dormidas aankomsten overnachtingen 人数 游客"
)
VALUE = GENERIC_VALUE | NOT_ACTUAL | _MEASURES
# Chinese and Japanese put no space before the word.
VALUE_ENDINGS = ("人数", "人次", "客数", "客流量")
# Values under these headings are not integer counts.
SCALED = _split_set(
    "000 000s 1000 thousand thousands tsd tausend miles milliers m mn mio million millions millones rate index "
    "occupancy"
)
TOTAL = _split_set(
    "total totals totale totaal totalt totaux totales gesamt insgesamt summe zusammen gesamtergebnis sum ensemble "
    "razem ogolem celkem yhteensa toplam ukupno итого всего 合计 合計 总计 總計 総数 総計 计 計 합계 subtotal "
    "zwischensumme 小计 小計"
)
_ALL_MARKETS = _split_set("all world worldwide overall global alle tous todos tutti welt monde mundo")
_STOP_WORDS = _split_set(
    "of the no nr num number name id key iso calendar reference ref in 000 000s thousands thousand k"
)
_TOTAL_QUALIFIERS = _split_set(
    "grand general generale source market markets country countries origin origins destinations nationalities regions "
    "lander markte pays paises paesi residence residences nationality areas islands provinces airports ports sites "
    "locations properties segments"
)
_RESIDUAL = _split_set(
    "other others rest remaining unspecified unknown sonstige ubrige andere autres otros resto altri"
)
_DERIVED = re.compile(
    r"\b(ytd|yoy|mom|qoq|y y|y o y|year to date|year on year|chg|change|growth(?! market)|share|pct|percent|percentage"
    r"|vs|diff|difference|variance|variation|variacion|variazione|veranderung|anteil|evolution|cumulative|cumul|rank"
    r"|average|avg|mean|(prior|previous|last) year)\b"
)
_DERIVED_EAST_ASIAN = re.compile(
    "伸び?率|前年(同[月期])?比|[増增][減减长長]率|同比|环比|構成比|累[計计]|증감률|성장률|누계"
)
# Words that mark a derived value, but also measures of their own: an average rate, occupancy in percent.
_LEVEL_WORDS = re.compile(r"(?i)%|\b(average|avg|mean|pct|percent|percentage)\b")
# Measures that cannot be added to each other. A label belongs to the first family that has one of its words.
_MEASURE_FAMILIES = [
    _split_set("occupancy occupation auslastung ocupacion"),
    _split_set("adr revpar rate price fare"),
    _split_set("revenue revenues spend spending expenditure receipts tax taxes umsatz gasto ingresos"),
    _split_set("length duration"),
    _split_set("nights overnights bednights days ubernachtungen nuitees pernoctaciones presenze dormidas"),
    _split_set("visitors arrivals guests tourists passengers visits ankunfte gaste arrivees viajeros arrivi"),
]
_SUPERSCRIPTS = re.compile("[¹²³⁰⁴-⁹⁽⁾ᵃ-ᵛʳ†‡]")


def fold_text(text: str) -> str:
    """Return `text` in lower case, without accents, superscripts or full-width forms."""
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", _SUPERSCRIPTS.sub("", text).casefold())
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", parts))


@lru_cache(maxsize=4096)
def split_words(text: str | None) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", fold_text(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text or ""))))


def has_keyword(text: str | None, vocabulary: frozenset[str]) -> bool:
    return not vocabulary.isdisjoint(split_words(text))


def is_only_keyword(text: str | None, vocabulary: frozenset[str]) -> bool:
    """Whether `text` has only `vocabulary` and stop words: `Number of visitors`, but not `Cruise visitors`."""
    tokens = split_words(re.sub(r"(?<=\S)\s*[(\[].*", "", text or ""))
    return not vocabulary.isdisjoint(tokens) and all(word in vocabulary or word in _STOP_WORDS for word in tokens)


def parse_time_unit(heading: str | None) -> str | None:
    """Return the time unit that a heading such as `Month` names."""
    return next((unit for unit, names in UNITS.items() if is_only_keyword(_strip_event(heading), names)), None)


def is_time_heading(heading: str | None) -> bool:
    return is_only_keyword(_strip_event(heading), _TIME)


def _strip_event(heading: str | None) -> str | None:
    """Reduce the heading of a booking's date part, such as `arrival_date_month`, to its time unit."""
    match = _EVENT_DATE_PART.fullmatch(" ".join(split_words(heading)))
    return match[1] if match else heading


_EVENT_DATE_PART = re.compile(
    r"(?:(?:arrival|departure|stay|visit|travel|booking|check ?in) )?(?:date )?(year|month|day|date)(?: of month)?"
)


_TIME = DATE.union(*UNITS.values(), _split_set("yearmonth yyyymm yyyymmdd ym fiscal start end ending beginning idx"))


def is_grand_total(label: str) -> bool:
    tokens = {word for word in split_words(label) if not (len(word) == 1 and word.isdigit())}
    return not tokens.isdisjoint(TOTAL | _ALL_MARKETS) and tokens <= _GRAND_TOTAL


_GRAND_TOTAL = (TOTAL | _ALL_MARKETS | _TOTAL_QUALIFIERS | _STOP_WORDS | VALUE) - {"subtotal", "zwischensumme"}


def is_all_markets(label: str) -> bool:
    return label == "*" or (split_words(label)[:1] == ("all",) and is_grand_total(label))


def is_total(label: str | None) -> bool:
    """Whether `label` names a total or subtotal: `Total Europe`, but not `Total other`."""
    return has_keyword(label, TOTAL) and not has_keyword(label, _RESIDUAL)


def is_derived(label: str | None) -> bool:
    """Whether `label` names a derived value, such as a change or a share."""
    text = label or ""
    return "%" in text or bool(_DERIVED.search(" ".join(split_words(text))) or _DERIVED_EAST_ASIAN.search(text))


def is_average_of_markets(label: str) -> bool:
    """Whether `label` is like `State average`, and not an average over time or a measure such as `Average rate`."""
    tokens = set(split_words(label))
    is_over_time = not tokens.isdisjoint(_TIME | _OVER_TIME) or any(map(str.isdigit, label))
    is_measure = get_measure_family(label) not in (None, 0)
    return not (tokens.isdisjoint(_AVERAGE) or is_over_time or is_measure or is_comparison(label))


_AVERAGE = _split_set("average avg mean")
_OVER_TIME = _split_set("moving rolling running trailing daily weekly monthly quarterly yearly annual historical term")


def is_comparison(label: str) -> bool:
    """Whether `label` names a change or a share of another value, unlike `Avg daily rate` or `Occupancy %`."""
    return is_derived(_LEVEL_WORDS.sub(" ", label))


def get_measure_family(label: str) -> int | None:
    return next((index for index, family in enumerate(_MEASURE_FAMILIES) if has_keyword(label, family)), None)


def are_different_measures(labels: Iterable[str]) -> bool:
    """Whether most of `labels` name measures, and of several families, such as visitors and revenue."""
    families = [get_measure_family(label) for label in labels if not is_comparison(label)]
    return len(set(families) - {None}) > 1 and 2 * families.count(None) < len(families)


def is_summary(label: str | None) -> bool:
    """Whether a label on the time axis names an aggregate of several periods."""
    return is_total(label) or is_derived(label) or has_keyword(label, _SPANS)


_SPANS = UNITS["year"] | _split_set("all annual yearly h1 h2 min max median")


def is_footnote(label: str) -> bool:
    return bool(re.match(r"[*(\[©]|#(?!\S+[!?]$|N/A$)|[^\d:]+:", label)) or has_keyword(label, REMARK)


def normalize_name(name: str) -> str:
    """Return `name` in NFC, with single spaces and no control or zero-width characters."""
    visible = re.sub("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\u200e\u200f\ufeff]", "", name)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def compute_name_key(name: str) -> str:
    """Return a key that ignores case, whitespace, character width and a trailing full stop or asterisk."""
    key = "".join(unicodedata.normalize("NFKC", _SUPERSCRIPTS.sub("", normalize_name(name))).casefold().split())
    return key.rstrip(".*") or key


def compute_spelling_key(name: str) -> str:
    """Return a key that also ignores accents and punctuation, except between digits and in `A+` or `<18`."""
    folded = fold_text(name).replace("&", " and ").translate(_PLAIN_LETTERS)
    return "".join(re.findall(r"[^\W_]|[+<>]|(?<=\d)\W(?=\d)", folded)) or name


# Letters that Unicode does not decompose into a base letter and an accent.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u02bb": ""})


def format_names(names: Iterable[object], limit: int = 6) -> str:
    quoted = [f"'{normalize_name(str(name))[:80]}'" for name in dict.fromkeys(names)]
    return ", ".join(quoted[:limit]) + (f" and {len(quoted) - limit:,} more" if len(quoted) > limit else "")


def format_row_numbers(rows: Iterable[int]) -> str:
    """Format zero-based `rows` as one-based row numbers."""
    return format_names(row + 1 for row in rows).replace("'", "")
