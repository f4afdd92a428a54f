"""The mixed-frequency regressions of Wu, Li, Wen and Liu, which are `ardl` with drivers at their own frequency.

Weekly search enters as d * sum over k of w(k) * log search[k weeks before the month], with exponential Almon weights.
The reverse models have one equation for each month of the quarter, on the GDP of the quarters before it.
"""

from typing import Literal

from pydantic import Field

from tourcast_dagster.models.regression.ardl import ArdlOptions, build_ardl_model


class UnrestrictedOptions(ArdlOptions):
    demand_lags: int | None = Field(3, ge=0, le=60, description="The longest lag of demand.")
    driver_lags: int = Field(2, ge=1, le=24, description="The longest lag of each driver, in its own periods.")
    search_lags: int = Field(1, ge=1, le=24, description="Months of weekly search, each week with its own coefficient.")
    criterion: Literal["aic", "aicc", "bic", "none"] = Field("none", description="`none` keeps every lag.")


MIDAS = build_ardl_model("almon")
RUMIDAS = build_ardl_model("unrestricted", reverse=True, options=UnrestrictedOptions)
RMIDAS = build_ardl_model(reverse=True)
RMIDAS_MONTHLY_SEARCH = build_ardl_model("index", reverse=True)
RMIDAS_WEEKLY_SEARCH = build_ardl_model("almon", reverse=True)
