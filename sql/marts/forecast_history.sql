-- published: the forecasts of every release that has been live. recent_actuals: the newest actuals of each.
WITH first_actuals AS (
    SELECT dataset, market, period, arg_min(recent_actuals.value, regexp_extract(release, '\d+$')::INTEGER) AS first_actual
    FROM recent_actuals
    JOIN actuals USING (dataset, market, period)
    -- A value that has since changed by over 30% was repaired, not revised, so the repair is the first actual.
    WHERE NOT was_taken_down
        AND abs(recent_actuals.value - actuals.value) <= 0.3 * greatest(recent_actuals.value, actuals.value)
    GROUP BY ALL
)

SELECT
    published.*,
    CASE WHEN actuals.value IS NOT NULL THEN coalesce(first_actual, actuals.value) END AS first_actual,
    actuals.value AS latest_actual,
    NOT was_taken_down
        AND publication_index = max(publication_index) OVER (PARTITION BY dataset, market, origin, was_taken_down) AS is_final
FROM published
LEFT JOIN first_actuals USING (dataset, market, period)
LEFT JOIN actuals USING (dataset, market, period)
ORDER BY publication_index, dataset, market, period
