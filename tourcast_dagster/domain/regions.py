"""World regions by name, and their countries. A country that publishers assign differently is in several regions."""

_CODES = {
    "nordics": "DK FI IS NO SE FO",
    "baltics": "EE LV LT",
    "benelux": "BE NL LU",
    "dach": "DE AT CH",
    "northern europe": "DK FI IS NO SE FO EE LV LT GB IE",
    "western europe": "AT BE CH DE FR LI LU MC NL GB IE DK FI IS NO SE ES PT IT GR MT CY AD SM VA GI",
    "southern europe": "AD AL BA ES GI GR HR IT ME MK MT PT RS SI SM VA XK CY",
    "eastern europe": "BG BY CZ HU MD PL RO RU SK UA EE LV LT AL BA HR ME MK RS SI XK AM AZ GE",
    "european union": "AT BE BG HR CY CZ DK EE FI FR DE GR HU IE IT LV LT LU MT NL PL PT RO SK SI ES SE",
    "east asia": "CN HK JP KP KR MN MO TW",
    "southeast asia": "BN ID KH LA MM MY PH SG TH TL VN",
    "south asia": "AF BD BT IN LK MV NP PK",
    "central asia": "KG KZ TJ TM UZ",
    "western asia": "AE BH IL IQ IR JO KW LB OM PS QA SA SY TR YE",
    "gulf": "AE BH KW OM QA SA",
    "north africa": "DZ EG EH LY MA SD TN",
    "sub saharan africa": "AO BF BI BJ BW CD CF CG CI CM CV DJ ER ET GA GH GM GN GQ GW KE KM LR LS MG ML MR MU MW MZ "
    "NA NE NG RE RW SC SH SL SN SO SS ST SZ TD TG TZ UG YT ZA ZM ZW",
    "north america": "US CA MX BM GL PM",
    "central america": "BZ CR GT HN NI PA SV",
    "south america": "AR BO BR CL CO EC FK GF GY PE PY SR UY VE",
    "caribbean": "AG AI AW BB BL BM BQ BS CU CW DM DO GD GP HT JM KN KY LC MF MQ MS PR SX TC TT VC VG VI",
    "oceania": "AS AU CK FJ FM GU KI MH MP NC NF NR NU NZ PF PG PN PW SB TK TO TV VU WF WS",
}
# Regions that are unions of other regions and of countries.
_UNIONS = {
    "europe": ("northern europe", "western europe", "southern europe", "eastern europe", "TR"),
    # Egypt keeps the Middle East from being a subset of Asia: most tables list the two side by side.
    "middle east": ("western asia", "EG"),
    "asia": ("east asia", "southeast asia", "south asia", "central asia", "western asia"),
    "north west europe": ("northern europe", "AT", "BE", "CH", "DE", "FR", "LI", "LU", "MC", "NL"),
    "southern eastern europe": ("southern europe", "eastern europe"),
    "southern central asia": ("south asia", "central asia"),
    "north africa middle east": ("north africa", "middle east"),
    "asia pacific": ("asia", "oceania"),
    "africa": ("north africa", "sub saharan africa"),
    "latin america": ("central america", "south america", "MX", "CU", "DO"),
    "latin america caribbean": ("latin america", "caribbean"),
    "americas": ("north america", "latin america caribbean"),
}
# Other names, in lower case, without accents, punctuation or conjunctions.
_ALIASES = {
    "europe": "europa|european|ヨーロッパ|欧州|欧洲|歐洲|유럽|европа",
    "asia": "asie|asien|azie|asian|アジア|亚洲|亞洲|아시아|азия",
    "africa": "afrique|afrika|african|アフリカ|非洲|아프리카",
    "americas": "ameriques|amerique|amerika|美洲|미주",
    "oceania": "oceanie|ozeanien|australasia|oceania antarctica|オセアニア|大洋洲|오세아니아",
    "north america": "northern america|amerique nord|nordamerika|america norte|norteamerica|北アメリカ|北米|北美洲",
    "south america": "amerique sud|sudamerika|america sur|sudamerica|南アメリカ|南米|南美洲",
    "latin america": "central south america|south central america|latinoamerica|america latina|中南米",
    "middle east": "moyen orient|naher osten|oriente medio|中東|中东",
    "east asia": "eastern asia|north east asia|northeast asia|東アジア",
    "southeast asia": "south east asia|south eastern asia|asean|東南アジア",
    "south asia": "southern asia",
    "north africa": "northern africa",
    "nordics": "nordic|scandinavia|北欧",
    "baltics": "baltic|baltic states",
    "gulf": "gcc",
    "asia pacific": "apac|asia oceania",
    "european union": "eu|eu27|eu 27|eu27 2020|european union 27|european union 27 from 2020",
}


def _build_regions() -> dict[str, frozenset[str]]:
    regions = {name: frozenset(codes.split()) for name, codes in _CODES.items()}
    for name, parts in _UNIONS.items():
        regions[name] = frozenset().union(*(regions.get(part, (part,)) for part in parts))
    return regions | {alias: regions[name] for name, aliases in _ALIASES.items() for alias in aliases.split("|")}


# The ISO 3166 alpha-2 codes of each region's countries.
REGIONS = _build_regions()
