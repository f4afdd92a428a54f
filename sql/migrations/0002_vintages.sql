-- The snapshots that raw/receipts.jsonl listed as accepted at the last run.
CREATE TABLE accepted_snapshots (
    snapshot VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    known_on DATE NOT NULL,
    -- The order in which the source's snapshots became known.
    ordinal INTEGER NOT NULL,
    -- True for search data, where a snapshot adds a window and replaces none.
    is_cumulative BOOLEAN NOT NULL
);

-- Every series of each snapshot that renames a market or extends earlier snapshots, as merged with those.
-- The vintages of any other snapshot are its rows in `series`.
CREATE TABLE merged_series (
    snapshot VARCHAR NOT NULL,
    market VARCHAR NOT NULL,
    variable VARCHAR NOT NULL,
    frequency VARCHAR NOT NULL,
    lag_days INTEGER NOT NULL,
    start DATE NOT NULL,
    "values" DOUBLE[] NOT NULL
);
