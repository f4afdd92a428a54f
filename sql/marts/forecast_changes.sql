WITH years AS (
    SELECT
        dataset, market, is_group, year, latest.span_label, first_day, last_day,
        earlier.release AS earlier_release,
        earlier.label AS earlier_label,
        earlier.is_live AS is_previous,
        earlier.is_last_period,
        earlier.forecast AS earlier_forecast,
        latest.forecast,
        latest.forecast - earlier.forecast AS change
    FROM outlook AS latest
    JOIN earlier_outlook AS earlier USING (dataset, market, is_group, span, year, first_day, last_day)
    WHERE span = 'year' AND (latest.is_forecast OR earlier.is_forecast OR latest.forecast <> earlier.forecast)
),

-- The change in each period that an earlier release forecast, by cause.
period_changes AS (
    SELECT
        dataset, market, period, earlier.release AS earlier_release,
        CASE WHEN NOT timeline.is_forecast THEN timeline.value - earlier.forecast END AS new_actuals,
        latest.unadjusted - earlier.unadjusted AS reforecast,
        (latest.forecast - latest.unadjusted) - (earlier.forecast - earlier.unadjusted) AS adjustments
    FROM earlier_forecasts AS earlier
    JOIN timeline USING (dataset, market, period)
    LEFT JOIN forecasts AS latest USING (dataset, market, period)
),

members AS (
    SELECT dataset, market, false AS is_group, market AS member, aggregate, frequency FROM markets
    UNION ALL
    SELECT dataset, "group", true, market, aggregate, frequency FROM market_groups JOIN markets USING (dataset, market)
),

-- A week that straddles two years is shared by its days. Only an averaged measure has weights.
periods AS (
    SELECT
        years.*, member, aggregate, timeline.period,
        CASE
            WHEN frequency = 'week' THEN (least(period + 6, last_day) - greatest(period, first_day) + 1) / 7
            ELSE 1
        END * coalesce(timeline.weight, 1) AS share
    FROM years
    JOIN members USING (dataset, market, is_group)
    JOIN timeline
        ON timeline.dataset = years.dataset AND timeline.market = member
        AND timeline.period BETWEEN first_day - CASE WHEN frequency = 'week' THEN 6 ELSE 0 END AND last_day
),

components AS (
    SELECT
        periods.* EXCLUDE (member, aggregate, period, share),
        CASE WHEN any_value(aggregate) = 'mean' AND sum(share) > 0 THEN sum(share) ELSE 1 END AS divisor,
        coalesce(sum(share * period_changes.new_actuals), 0) AS new_actuals,
        coalesce(sum(share * period_changes.reforecast), 0) AS reforecast,
        coalesce(sum(share * period_changes.adjustments), 0) AS adjustments
    FROM periods
    LEFT JOIN period_changes
        ON period_changes.dataset = periods.dataset AND period_changes.market = member
        AND period_changes.period = periods.period AND period_changes.earlier_release = periods.earlier_release
    GROUP BY ALL
),

-- The residual is the change in periods that the earlier release did not forecast: revisions of its actuals.
residuals AS (
    SELECT *, change - (new_actuals + reforecast + adjustments) / divisor AS residual FROM components
)

SELECT
    * REPLACE (
        new_actuals / divisor AS new_actuals, reforecast / divisor AS reforecast, adjustments / divisor AS adjustments
    ),
    CASE WHEN abs(residual) > 1e-12 * forecast THEN residual ELSE 0 END AS revisions
FROM residuals
ORDER BY dataset, earlier_release, is_group DESC, market, year
