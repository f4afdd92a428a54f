-- The known values of `features` side by side, for the markets with monthly demand.
WITH known AS (
    SELECT features.*
    FROM features
    LEFT JOIN feature_roles USING (dataset, market, feature)
    -- A query or a user's driver may have the name of a built feature that the market lacks.
    WHERE NOT is_forecast AND coalesce(role, '') NOT IN ('query', 'user')
),

monthly_markets AS (
    SELECT dataset, market, min(period) AS first_period
    FROM known
    WHERE feature = 'demand' AND frequency = 'month'
    GROUP BY ALL
),

months AS (
    SELECT
        dataset, market, as_of, period,
        any_value(value) FILTER (feature = 'demand') AS demand,
        any_value(value) FILTER (feature = 'cleaned_demand') AS cleaned_demand,
        any_value(value) FILTER (feature = 'own_price') AS own_price,
        any_value(value) FILTER (feature = 'substitute_price') AS substitute_price,
        any_value(value) FILTER (feature = 'relative_price') AS relative_price,
        any_value(value) FILTER (feature = 'emv') AS emv,
        any_value(value) FILTER (feature = 'search_week_1') AS search_week_1,
        any_value(value) FILTER (feature = 'search_week_2') AS search_week_2,
        any_value(value) FILTER (feature = 'search_week_3') AS search_week_3,
        any_value(value) FILTER (feature = 'search_week_4') AS search_week_4
    FROM known
    JOIN monthly_markets USING (dataset, market)
    WHERE frequency = 'month' AND period >= first_period
    GROUP BY ALL
),

quarters AS (
    SELECT
        dataset, market, period AS gdp_quarter,
        (period + INTERVAL 3 MONTH)::DATE AS next_quarter,
        value AS gdp_1,
        lag(value, 1) OVER by_period AS gdp_2,
        lag(value, 2) OVER by_period AS gdp_3,
        lag(value, 3) OVER by_period AS gdp_4
    FROM known
    WHERE feature = 'gdp' AND frequency = 'quarter'
    WINDOW by_period AS (PARTITION BY dataset, market ORDER BY period)
)

SELECT months.*, (month(period) - 1) % 3 + 1 AS month_of_quarter, gdp_quarter, gdp_1, gdp_2, gdp_3, gdp_4
FROM months
ASOF LEFT JOIN quarters
    ON quarters.dataset = months.dataset AND quarters.market = months.market AND period >= next_quarter
ORDER BY months.dataset, months.market, period
