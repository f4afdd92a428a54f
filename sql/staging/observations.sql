-- Runs after the last migration, so a change to this file needs a new migration.

-- The series that have a `known_on` column in any accepted snapshot.
CREATE OR REPLACE VIEW dated_series AS
SELECT DISTINCT source, market, variable, frequency
FROM accepted_snapshots JOIN series USING (snapshot)
WHERE edition_on IS NOT NULL AND scenario IS NULL;

-- One row for each accepted vintage of each other series.
CREATE OR REPLACE VIEW vintages AS
SELECT *
FROM accepted_snapshots
JOIN (
    FROM merged_series
    UNION ALL BY NAME
    SELECT * EXCLUDE (kind, layout, edition_on, scenario)
    FROM series ANTI JOIN merged_series USING (snapshot)
    WHERE scenario IS NULL
) USING (snapshot)
ANTI JOIN dated_series USING (source, market, variable, frequency);

CREATE OR REPLACE MACRO shift_period(period, frequency, steps) AS CAST(
    period + steps * CASE frequency
        WHEN 'day' THEN INTERVAL 1 DAY
        WHEN 'week' THEN INTERVAL 7 DAY
        WHEN 'month' THEN INTERVAL 1 MONTH
        WHEN 'quarter' THEN INTERVAL 3 MONTH
    END AS DATE
);

-- One row for each value of the dated series. The undated values of the first snapshot with any are backdated.
CREATE OR REPLACE VIEW dated_observations AS
WITH editions AS (
    SELECT *, min(known_on) FILTER (edition_on IS NULL) OVER same_series AS backdated_until
    FROM accepted_snapshots JOIN series USING (snapshot) SEMI JOIN dated_series USING (source, market, variable, frequency)
    WHERE scenario IS NULL
    WINDOW same_series AS (PARTITION BY source, market, variable, frequency)
)
SELECT
    source, snapshot, market, variable, shift_period(start, frequency, step) AS period, value,
    CASE
        WHEN edition_on IS NOT NULL THEN edition_on
        WHEN known_on = backdated_until THEN least(known_on, shift_period(start, frequency, step + 1) + lag_days)
        ELSE known_on
    END AS known_on,
    frequency, ordinal, edition_on
FROM (SELECT *, unnest("values") AS value, unnest(range(len("values"))) AS step FROM editions)
WHERE NOT isnan(value);

-- One row for each value of each accepted vintage. A gap has no row.
CREATE OR REPLACE VIEW observations AS
SELECT source, snapshot, market, variable, shift_period(start, frequency, step) AS period, value, known_on, frequency
FROM (SELECT *, unnest("values") AS value, unnest(range(len("values"))) AS step FROM vintages)
WHERE NOT isnan(value)
UNION ALL
SELECT * EXCLUDE (ordinal, edition_on) FROM dated_observations;

-- The observations in force on a date. Before its first snapshot a series is backdated: `known_on` is then later
-- than the date, and a period is included `lag_days` after its end.
CREATE OR REPLACE MACRO observations_as_of(as_of) AS TABLE
WITH known AS (
    SELECT source, snapshot, market, variable, frequency, ordinal, is_cumulative, lag_days
    FROM vintages
    QUALIFY known_on <= greatest(as_of::DATE, min(known_on) OVER (PARTITION BY source, market, variable, frequency))
),
in_force AS (
    SELECT snapshot, market, variable, frequency, arg_max(lag_days, ordinal) OVER same_series AS latest_lag_days
    FROM known
    WINDOW same_series AS (PARTITION BY source, market, variable, frequency)
    QUALIFY is_cumulative OR ordinal = max(ordinal) OVER same_series
)
SELECT observations.*
FROM observations JOIN in_force USING (snapshot, market, variable, frequency)
WHERE known_on <= as_of::DATE OR shift_period(period, frequency, 1) + latest_lag_days <= as_of::DATE
UNION ALL
SELECT * EXCLUDE (ordinal, edition_on)
FROM dated_observations
WHERE known_on <= as_of::DATE
QUALIFY row_number() OVER (
    PARTITION BY source, market, variable, frequency, period ORDER BY known_on DESC, ordinal DESC, edition_on DESC
) = 1;
