import json
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest

from tests.loopback import StubResponse, StubServer
from tests.publishers import TODAY, download_files, get_series, read_rows
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.interface import CachedResponse, SearchTarget
from tourcast_dagster.sources.trends.request_plan import get_seed_keywords
from tourcast_dagster.sources.trends.responses import Topic, TrendsQuery, deserialize_query, parse_top_queries

JAPAN, BRAZIL = SearchTarget("Japan", "JPN", "USA"), SearchTarget("Brazil", "BRA", "USA")
JSON = {"Content-Type": "application/json; charset=utf-8"}
COOKIE = {"Set-Cookie": "NID=1; Path=/"}
RATE_LIMITED = StubResponse(b"<html>Slow down</html>", 429)
RECENT = {"start": date(2026, 1, 1), "related": 0}


def build_json_response(data, prefix=")]}',"):
    return StubResponse(f"{prefix}\n{json.dumps(data)}".encode(), headers=JSON)


def serve_widgets(request, resolution="WEEK"):
    widget = {"request": json.loads(request.query["req"]) | {"resolution": resolution}, "token": "T"}
    return build_json_response(
        {"widgets": [{"id": "TITLE_0"}, {"id": "TIMESERIES", **widget}, {"id": "RELATED_QUERIES", **widget}]}, ")]}'"
    )


def serve_timeline(request):
    items = json.loads(request.query["req"])["comparisonItem"]
    first, last = (datetime.fromisoformat(day).replace(tzinfo=UTC) for day in items[0]["time"].split())
    sunday = first + timedelta(days=6 - first.weekday())
    points = [
        {"time": str(int((sunday + timedelta(weeks=week)).timestamp())), "value": [50] * len(items)}
        for week in range((last - sunday).days // 7 + 1)
    ]
    return build_json_response({"default": {"timelineData": points}})


def serve_related(request):
    seed = json.loads(request.query["req"])["comparisonItem"][0]["keyword"]
    top = [{"query": query} for query in (seed.upper(), f"{seed} a", f"{seed} b", f"{seed} c")]
    return build_json_response(
        {"default": {"rankedList": [{"rankedKeyword": top}, {"rankedKeyword": [{"query": "news"}]}]}}
    )


@pytest.fixture
def server():
    with StubServer() as stub:
        stub.add_route("/trends/explore/", StubResponse(status=429, headers=COOKIE))
        stub.add_route("/trends/api/explore", serve_widgets)
        stub.add_route("/trends/api/widgetdata/multiline", serve_timeline)
        stub.add_route("/trends/api/widgetdata/relatedsearches", serve_related)
        yield stub


def run_download(server, cache, searches=(JAPAN,), today=TODAY, **options):
    """Download as a workspace does, storing each response in `cache`. Return the queries that were sent."""
    queries = []
    for file in download_files(
        "trends", server.build_options(**options), today, searches=searches, cached_responses=dict(cache)
    ):
        cache[file.request] = CachedResponse(today, lambda file=file: file.content)
        queries.append(deserialize_query(file.request))
    return queries


def filter_requests(server, path_substring):
    return [request for request in server.requests if path_substring in request.path]


def test_the_seed_is_the_destination_in_the_markets_language():
    searches = JAPAN, BRAZIL, SearchTarget("Korea", "KOR", "ESP"), SearchTarget("Rest", None, "ESP")
    assert list(map(get_seed_keywords, searches)) == [("アメリカ",), ("estados unidos",), ("스페인",), ("spain",)]
    assert get_seed_keywords(SearchTarget("Japan", "JPN", "USA", ("Hawaii ", "hawaii", "Guam"))) == ("hawaii", "guam")


def test_a_request_has_the_cookie_the_travel_category_and_its_own_region(server):
    files = list(
        download_files("trends", server.build_options(**RECENT), searches=(JAPAN, SearchTarget("Rest", None, "ESP")))
    )
    japan, rest = filter_requests(server, "api/explore")
    assert (japan.method, japan.headers["Cookie"], japan.query["tz"]) == ("POST", "NID=1", "0")
    assert json.loads(japan.query["req"]) == {
        "comparisonItem": [{"keyword": "アメリカ", "time": "2021-10-20 2026-10-20", "geo": "JP"}],
        "category": 67,
        "property": "",
    }
    assert json.loads(rest.query["req"])["comparisonItem"][0]["geo"] == ""
    assert len(get_series(read_rows("trends", files[0]).filter(frequency="week"), "Japan", "アメリカ")) == 261


def test_related_queries_are_expanded_and_batched_by_five_without_seed(server):
    queries = run_download(server, {}, [SearchTarget("Peru", "PER", None, ("x",))], start=date(2026, 1, 1), related=6)
    assert [(query.kind, query.topic.keywords) for query in queries] == [
        ("related", ("x",)),
        ("related", ("x a",)),
        ("timeline", ("x",)),
        ("timeline", ("x a", "x b", "x c", "x a a", "x a b")),
        ("timeline", ("x a c",)),
    ]


def test_windows_stay_weekly_overlap_by_a_year_and_reach_the_start(server):
    queries = run_download(server, {}, related=0)
    assert (queries[0].last, queries[-1].first) == (TODAY, date(2012, 1, 1))
    assert all(270 <= (query.last - query.first).days <= 1826 for query in queries)
    assert all((earlier.last - later.first).days >= 365 for later, earlier in pairwise(queries))


def test_later_months_fetch_only_the_newest_window_of_the_same_queries(server):
    cache = {}
    first = run_download(server, cache, related=3)
    assert len(server.requests) == 1 + 17
    assert run_download(server, cache, today=TODAY + timedelta(days=1), related=3) == []
    assert len(server.requests) == 1 + 17
    for months in 1, 2, 30:
        today = TODAY + timedelta(days=30 * months)
        queries = run_download(server, cache, today=today, related=3)
        assert [(query.topic, query.last) for query in queries] == [(query.topic, today) for query in first[1:3]]


def test_download_resumes_after_rate_limit(server):
    full_cache, cache = {}, {}
    run_download(server, full_cache, (JAPAN, BRAZIL), related=3)
    server.requests.clear()
    server.add_route("/trends/api/widgetdata/multiline", *[serve_timeline] * 3, RATE_LIMITED, serve_timeline)
    with pytest.raises(TourcastError, match=r"429.*next run resumes"):
        run_download(server, cache, (JAPAN, BRAZIL), related=3)
    assert len(filter_requests(server, "multiline")) == 4
    run_download(server, cache, (JAPAN, BRAZIL), related=3)
    assert cache.keys() == full_cache.keys()
    assert len(filter_requests(server, "multiline")) == 16 + 1


def test_stalest_market_is_requested_first(server):
    cache = {}
    run_download(server, cache, [BRAZIL], **RECENT)
    queries = run_download(server, cache, (BRAZIL, JAPAN), TODAY + timedelta(days=30), **RECENT)
    assert [query.topic.market for query in queries] == ["Japan", "Brazil"]


def test_requests_are_throttled(server, monkeypatch):
    delays = []
    monkeypatch.setattr("time.sleep", delays.append)
    run_download(server, {}, pause_seconds=3, **RECENT)
    assert delays == [3] * len(filter_requests(server, "/api/")) == [3, 3]


def test_missing_cookie_and_expired_token_are_retried_once(server):
    server.add_route("/trends/explore/", StubResponse(status=404))
    server.add_route("/trends/api/explore", StubResponse(status=429, headers=COOKIE), serve_widgets)
    server.add_route("/trends/api/widgetdata/multiline", StubResponse(status=401), serve_timeline)
    assert len(run_download(server, {}, **RECENT)) == 1
    assert len(filter_requests(server, "api/explore")) == 3


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (StubResponse(status=302, headers={"Location": "/sorry/index"}), "CAPTCHA"),
        (b"<html>No content type</html>", "without any data"),
        (StubResponse(b")]}'\n{\"widg", headers=JSON), "truncated"),
        (build_json_response({"widgets": []}), "not in the response format"),
    ],
)
def test_captcha_or_malformed_response_aborts_download(server, response, message):
    server.add_route("/trends/api/explore", response)
    with pytest.raises(TourcastError, match=message):
        run_download(server, {}, (BRAZIL, JAPAN), **RECENT)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("response", "message"),
    [(StubResponse(status=400), "HTTP 400"), (lambda request: serve_widgets(request, "MONTH"), "by MONTH")],
)
def test_rejected_query_does_not_stop_other_markets(server, response, message):
    server.add_route("/trends/api/explore", response, serve_widgets)
    cache = {}
    with pytest.raises(TourcastError, match=f"Brazil: .*{message}"):
        run_download(server, cache, (BRAZIL, JAPAN), **RECENT)
    assert [deserialize_query(request).topic.market for request in cache] == ["Japan"]


def test_empty_responses_are_stored_as_files_without_rows(server):
    server.add_route(
        "/trends/api/widgetdata/multiline", build_json_response({"default": {"timelineData": [], "averages": []}})
    )
    server.add_route("/trends/api/widgetdata/relatedsearches", build_json_response({"default": {"rankedList": []}}))
    files = download_files("trends", server.build_options(start=date(2026, 1, 1)), searches=(JAPAN,))
    assert [read_rows("trends", file).height for file in files] == [0, 0]


def test_an_unknown_category_is_rejected(server):
    with pytest.raises(TourcastError, match="category"):
        run_download(server, {}, category=76)


def test_timeline_maps_below_one_to_half_drops_partial_week_and_flags_breaks():
    points = [
        {"time": "1704585600", "value": [0], "hasData": [True], "axisNote": {"text": "An improvement"}},
        {"time": "1705190400", "value": [0], "hasData": [False]},
        {"time": "1705795200", "value": [100], "hasData": [True], "isPartial": True},
    ]
    query = TrendsQuery("timeline", Topic("Japan", "JP", 67, ("x",)), TODAY, TODAY)
    rows = read_rows(
        "trends", File("f", build_json_response({"default": {"timelineData": points}}).body, query.request)
    )
    assert rows.select("period", "value", "flag").rows() == [(date(2024, 1, 7), 0.5, "b"), (date(2024, 1, 14), 0, None)]


def test_recorded_responses_match_reference_values(data, server):
    def read_recording(name):
        return (data / f"search/trends/wire/{name}.txt").read_bytes()

    server.add_route("/trends/api/explore", StubResponse(read_recording("weekly_explore"), headers=JSON))
    server.add_route("/trends/api/widgetdata/multiline", StubResponse(read_recording("weekly_multiline"), headers=JSON))
    (file,) = download_files(
        "trends", server.build_options(**RECENT), searches=(SearchTarget("All", None, None, ("pizza", "bagel")),)
    )
    assert server.requests[-1].query["token"] == "TOKEN_TIMESERIES"
    rows = read_rows("trends", file)
    pizza, bagel = get_series(rows, "All", "pizza"), get_series(rows, "All", "bagel")
    # The recording has 260 points; the last, with 58 and 2, is partial.
    assert (len(pizza), min(pizza), max(pizza)) == (259, "2018-04-01", "2023-03-12")
    assert (sum(pizza.values()), sum(bagel.values())) == (20_023 - 58, 450 - 2)
    assert set(rows.filter(flag="b")["period"]) == {date(2021, 12, 26)}
    daily = read_rows("trends", File("f", read_recording("daily_multiline"), file.request)).filter(frequency="day")
    assert list(get_series(daily, "All", "pizza").values()) == [100, 83, 78, 49, 50]
    top = parse_top_queries(File("f", read_recording("related_queries_pizza")))
    assert (len(top), top[0]) == (25, "pizza hut")


def test_serialized_query_keeps_the_format_stored_in_workspaces():
    stored = (
        '{"what": "timeline", "topic": {"market": "Japan", "geo": "JP", "category": 67, "keywords": ["アメリカ"]}, '
        '"first": "2021-10-20", "last": "2026-10-20"}'
    )
    assert deserialize_query(stored).request == stored
