"""The settings under [sources.trends]."""

from datetime import date
from typing import Literal

from pydantic import Field

from tourcast_dagster.sources.download_options import DownloadOptions, Url


class TrendsOptions(DownloadOptions):
    market: str | None = Field(None, description="The market that exports belong to. Without it, their region's.")
    url: Url = Field("https://trends.google.com/trends", description="The base URL of Google Trends.")
    # Google accepts an unknown category without an error, so it is validated here.
    category: Literal[0, 67, 179, 203, 208, 1010] = Field(
        67, description="67 Travel, 179 Hotels, 203 Air Travel, 208 Tourist Destinations, 1010 Travel Agencies, 0 all."
    )
    related: int = Field(5, ge=0, le=200, description="The number of related queries per market, besides its seeds.")
    start: date = Field(date(2012, 1, 1), ge=date(2004, 1, 1), description="The start of the earliest weekly window.")
    refresh_days: int = Field(7, ge=1, description="The age at which the newest window is fetched again.")
    pause_seconds: float = Field(2, ge=0, le=600, description="The delay before each request.")
    deadline_seconds: float = Field(600, gt=0, le=86400, description="The time limit per run. The next run resumes.")
