WITH series AS (
    SELECT dataset, market, period, value, false AS is_forecast, is_disrupted FROM actuals
    UNION ALL BY NAME
    SELECT
        dataset, market, period, forecast AS value, true AS is_forecast, false AS is_disrupted,
        lower_80, upper_80, lower_95, upper_95
    FROM forecasts
),

-- Days and weeks are compared whole weeks apart, so that weekdays match.
compared AS (
    SELECT
        series.*,
        weight,
        frequency IN ('day', 'week') AS by_week,
        year(period) - baseline_year AS years_since_baseline,
        CASE WHEN by_week THEN period - 364 ELSE (period - INTERVAL 1 YEAR)::DATE END AS prior_period,
        CASE
            WHEN by_week THEN period - 7 * round(years_since_baseline * 365.25 / 7)::INTEGER
            ELSE (period - to_years(years_since_baseline::INTEGER))::DATE
        END AS baseline_period
    FROM series
    JOIN markets USING (dataset, market)
    LEFT JOIN weights USING (dataset, market, period)
),

calendar AS (
    SELECT dataset, market, period, product(factor) AS factor
    FROM components
    WHERE component IN ('season', 'holidays')
    GROUP BY ALL
),

last_published AS (
    SELECT dataset, market, period, forecast, lower_95, upper_95
    FROM history
    WHERE is_final
    QUALIFY horizon = min(horizon) OVER (PARTITION BY dataset, market, period)
)

SELECT
    this.*,
    this.value / nullif(calendar.factor, 0) AS seasonally_adjusted,
    prior.value AS prior_year,
    base.value AS baseline,
    last_published.forecast AS last_forecast,
    coalesce(this.value NOT BETWEEN last_published.lower_95 AND last_published.upper_95, false) AS is_surprise
FROM compared AS this
LEFT JOIN calendar
    ON calendar.dataset = this.dataset AND calendar.market = this.market AND calendar.period = this.period
LEFT JOIN series AS prior
    ON prior.dataset = this.dataset AND prior.market = this.market AND prior.period = this.prior_period
LEFT JOIN series AS base
    ON base.dataset = this.dataset AND base.market = this.market AND base.period = this.baseline_period
LEFT JOIN (SELECT *, false AS is_forecast FROM last_published) AS last_published
    ON last_published.dataset = this.dataset AND last_published.market = this.market
    AND last_published.period = this.period AND last_published.is_forecast = this.is_forecast
ORDER BY this.dataset, this.market, this.period
