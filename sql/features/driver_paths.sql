-- The drivers' rows of `features`. feature_roles: each driver's name and role, with its `ordinal` in the output.
SELECT dataset, market, driver, role, frequency, period, value, is_forecast AS is_assumed
FROM features
JOIN feature_roles USING (dataset, market, feature)
ORDER BY ordinal, period
