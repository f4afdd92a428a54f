"""Google Trends' unofficial endpoints. pytrends builds the requests, and `HttpClient` sends them."""

import json
from typing import Any

from pytrends.request import BASE_TRENDS_URL, TrendReq

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.http import HttpClient, HttpResponse
from tourcast_dagster.sources.trends import responses
from tourcast_dagster.sources.trends.responses import TrendsQuery

_RESUME_HINT = "Completed downloads are stored, and the next run resumes. You can also add the website's CSV exports."


class QueryRejectedError(TourcastError):
    """Google rejected this query; other queries may still succeed."""


class _TokenExpiredError(QueryRejectedError):
    pass


class TrendsClient(TrendReq):
    """Replaces only the transport: that of pytrends has no size limit or deadline, and fails with retries enabled."""

    def __init__(self, client: HttpClient, url: str) -> None:
        self._client, self._url = client, url.rstrip("/")
        self._widget_key: tuple[object, ...] = ()
        self._cookie_requested = False
        super().__init__(tz=0)

    def fetch_query(self, query: TrendsQuery) -> File:
        if not self._cookie_requested:
            # The page returns 404 or 429 but still sets the cookie, and the client's session keeps it.
            self._client.send_request("GET", f"{self._url}/explore/?geo=US", allow_redirects=False)
            self._cookie_requested = True
        try:
            response = self._fetch_widget_data(query)
        except _TokenExpiredError:
            self._widget_key = ()
            response = self._fetch_widget_data(query)
        return File(query.file_name, response.content, query.request)

    def GetGoogleCookie(self) -> dict[str, str]:
        return {}  # pytrends calls this on construction; `fetch_query` requests the cookie lazily.

    def _get_data(self, url: str, method: str = "get", trim_chars: int = 0, **kwargs: Any) -> Any:
        return responses.decode_response(self._send_request(method, url, kwargs["params"]).content)

    def _fetch_widget_data(self, query: TrendsQuery) -> HttpResponse:
        try:
            self._load_widgets(query)
            if query.kind == "related":
                url, widget = self.RELATED_QUERIES_URL, self.related_queries_widget_list[0]
            else:
                url, widget = self.INTEREST_OVER_TIME_URL, self.interest_over_time_widget
                if (unit := widget["request"]["resolution"]) != "WEEK":
                    raise QueryRejectedError(f"Google Trends has {query.first} to {query.last} by {unit}, not WEEK.")
            # The token signs the request, which must be sent back unchanged.
            parameters = {"req": json.dumps(widget["request"]), "token": widget["token"], "tz": 0}
        except responses.MALFORMED_ERRORS:
            raise responses.build_malformed_error(
                f"The response of {self._client.get_display_url(self._url)}"
            ) from None
        return self._send_request("get", url, parameters)

    def _load_widgets(self, query: TrendsQuery) -> None:
        key = (query.topic, query.first, query.last)
        if key != self._widget_key:
            self._widget_key = ()
            # pytrends would reuse both attributes from the previous request.
            self.geo = ""
            self.interest_over_time_widget: dict[str, Any] = {}
            topic = query.topic
            self.build_payload(list(topic.keywords), topic.category, f"{query.first} {query.last}", topic.geo)
            self._widget_key = key

    def _send_request(self, method: str, url: str, parameters: dict[str, Any]) -> HttpResponse:
        url = self._url + url.removeprefix(BASE_TRENDS_URL)
        for _ in range(2):
            had_cookie = any(cookie.name == "NID" for cookie in self._client.session.cookies)
            self._client.delay_next_request()
            response = self._client.send_request(method.upper(), url, params=parameters, allow_redirects=False)
            # Without the cookie, a 429 only sets it. With the cookie, a 429 is a rate limit.
            if response.status != 429 or had_cookie:
                break
        content_type = response.headers.get("Content-Type", "")
        if response.status == 200 and ("json" in content_type or "javascript" in content_type):
            return response
        raise _build_response_error(response)


def _build_response_error(response: HttpResponse) -> TourcastError:
    if response.status == 401:
        return _TokenExpiredError("Google Trends rejected its own token (HTTP 401).")
    if response.status == 400:
        return QueryRejectedError("Google Trends rejected the keywords, region or dates (HTTP 400). Check `keywords`.")
    if response.status == 429:
        return TourcastError(f"Google Trends is rate-limiting this IP address (HTTP 429). {_RESUME_HINT}")
    if "/sorry" in response.headers.get("Location", ""):
        return TourcastError(f"Google Trends has blocked this IP address behind a CAPTCHA. {_RESUME_HINT}")
    return TourcastError(f"{response.url} answered HTTP {response.status} without any data. {_RESUME_HINT}")
