"""Plans the outstanding Google Trends requests: related queries once, then overlapping weekly windows."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from tourcast_dagster.domain.countries import get_alpha2_code, get_country_name, get_main_language
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.interface import DownloadRequest, SearchTarget
from tourcast_dagster.sources.trends.options import TrendsOptions
from tourcast_dagster.sources.trends.responses import Topic, TrendsQuery, deserialize_query, parse_top_queries

# The longest span known to have weekly resolution. The overlap exceeds a year, so that it covers every season.
WINDOW, OVERLAP = timedelta(days=1826), timedelta(days=371)
_MAX_KEYWORDS_PER_QUERY = 5
# Where people search in another language than the first official one, or by a shorter name than the formal one.
_SEARCH_LANGUAGE = {"IND": "en", "PAK": "en"}
_COMMON_NAMES = {("USA", "en"): "usa", ("USA", "de"): "usa", ("USA", "nl"): "amerika", ("USA", "ja"): "アメリカ"}


def get_seed_keywords(search: SearchTarget) -> tuple[str, ...]:
    """Return the user's keywords, or else the destination's name in the language of the origin."""
    names = list(search.keywords)
    if not names and search.destination:
        language = (_SEARCH_LANGUAGE.get(search.origin) or get_main_language(search.origin)) if search.origin else "en"
        names = [_COMMON_NAMES.get((search.destination, language)) or get_country_name(search.destination, language)]
    return tuple(dict.fromkeys(" ".join(name.lower().split()) for name in names if name.strip()))


@dataclass
class RequestPlan:
    """`fetch_query` returns the response to a query, or None if Google rejected it."""

    request: DownloadRequest
    options: TrendsOptions
    fetch_query: Callable[[TrendsQuery], File | None]

    def __post_init__(self) -> None:
        self._windows: dict[Topic, list[tuple[date, date]]] = defaultdict(list)
        self._related_readers: dict[Topic, Callable[[], bytes]] = {}
        cache = self.request.cached_responses
        # Newest first: the earliest related queries overwrite later ones, so that the selection is stable.
        for key in sorted(cache, key=lambda key: cache[key].received_on, reverse=True):
            if (query := deserialize_query(key)) and query.kind == "related":
                self._related_readers[query.topic] = cache[key].read_content
            elif query:
                self._windows[query.topic].append((query.first, query.last))

    def download_files(self) -> Iterator[File]:
        """Fetch the stalest markets first and backfill last, since Google may rate-limit at any point."""
        topics = []
        for search in sorted(dict.fromkeys(self.request.searches), key=self._get_staleness_key):
            keywords = get_seed_keywords(search)
            related = yield from self._expand_keywords(search, keywords)
            # Seeds are requested separately: on a seed's scale, related queries would round to a few points.
            for group in keywords, related:
                for offset in range(0, len(group), _MAX_KEYWORDS_PER_QUERY):
                    topics.append(self._build_topic(search, group[offset : offset + _MAX_KEYWORDS_PER_QUERY]))
                    yield from self._fetch_latest_window(topics[-1])
        for topic in topics:
            yield from self._backfill_windows(topic)

    def _build_topic(self, search: SearchTarget, keywords: tuple[str, ...]) -> Topic:
        geo = get_alpha2_code(search.origin) if search.origin else ""
        return Topic(search.market, geo, self.options.category, keywords)

    def _get_staleness_key(self, search: SearchTarget) -> tuple[date, str]:
        market_windows = (windows for topic, windows in self._windows.items() if topic.market == search.market)
        return max((last for windows in market_windows for _, last in windows), default=date.min), search.market

    def _expand_keywords(
        self, search: SearchTarget, keywords: tuple[str, ...]
    ) -> Generator[File, None, tuple[str, ...]]:
        """Expand `keywords` breadth-first, and return at most `options.related` related queries."""
        expanded, target_count = list(keywords), len(keywords) + self.options.related
        today = self.request.today
        for keyword in expanded:
            if len(expanded) >= target_count:
                break
            query = TrendsQuery("related", self._build_topic(search, (keyword,)), today - WINDOW, today)
            if read_content := self._related_readers.get(query.topic):
                file: File | None = File(query.file_name, read_content())
            elif file := self.fetch_query(query):
                yield file
            related = dict.fromkeys(parse_top_queries(file) if file else ())
            expanded += [candidate for candidate in related if candidate not in expanded]
        return tuple(expanded[len(keywords) : target_count])

    def _fetch_latest_window(self, topic: Topic) -> Iterator[File]:
        today = self.request.today
        if not any((today - last).days < self.options.refresh_days for _, last in self._windows[topic]):
            yield from self._fetch_window(topic, today - WINDOW, today)

    def _backfill_windows(self, topic: Topic) -> Iterator[File]:
        """Walk back from the latest window to `options.start`, and fetch a window wherever no cached one overlaps."""
        windows, start = self._windows[topic], self.options.start
        earliest = max(windows, key=lambda window: window[1])[0] if windows else start
        while earliest > start:
            if not any(first < earliest <= last - OVERLAP for first, last in windows):
                yield from self._fetch_window(topic, max(earliest + OVERLAP - WINDOW, start), earliest + OVERLAP)
            earliest = min((first for first, last in windows if first < earliest <= last - OVERLAP), default=start)

    def _fetch_window(self, topic: Topic, first: date, last: date) -> Iterator[File]:
        if file := self.fetch_query(TrendsQuery("timeline", topic, first, last)):
            self._windows[topic].append((first, last))
            yield file
