-- The series of $snapshots in that order, optionally only those of $markets or only each series' newest rows.
WITH selected AS (
    SELECT snapshot, market, variable, frequency, list_position($snapshots::VARCHAR[], snapshot) AS ordinal
    FROM series
    WHERE ordinal IS NOT NULL AND ($markets::VARCHAR[] IS NULL OR list_contains($markets::VARCHAR[], market))
    QUALIFY NOT $newest_only OR ordinal = max(ordinal) OVER (PARTITION BY market, variable, frequency)
)
SELECT series.*
FROM series JOIN (SELECT DISTINCT * FROM selected) USING (snapshot, market, variable, frequency)
ORDER BY ordinal, market, variable, frequency, edition_on NULLS FIRST, scenario NULLS FIRST
