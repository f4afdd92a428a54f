-- Each market's share of an open year, and the growth that it contributes to the total, as fractions.
-- Averaged measures and overlapping markets have no shares.
SELECT
    dataset, span_label, market, iso_code, forecast,
    forecast / nullif(sum(forecast) OVER same_year, 0) AS share,
    (forecast - prior_year) / nullif(sum(prior_year) OVER same_year, 0) AS contribution
FROM outlook
JOIN markets USING (dataset, market)
WHERE NOT is_group AND span = 'year' AND aggregate = 'sum' AND is_additive IS NOT false
    AND (dataset, year) IN (SELECT dataset, year FROM outlook WHERE span = 'year' AND is_forecast)
WINDOW same_year AS (PARTITION BY dataset, year)
ORDER BY dataset, year, forecast DESC, market
