-- A series' position, indentation and labels in the user's file, as JSON. Null for a publisher's series.
ALTER TABLE series ADD COLUMN layout VARCHAR;

-- The user's demand is parsed again from raw/, which fills the column. If a file is now refused, its series stay.
DELETE FROM snapshots WHERE source = 'demand';
DELETE FROM merged_series WHERE snapshot IN (SELECT snapshot FROM accepted_snapshots WHERE source = 'demand');
DELETE FROM accepted_snapshots WHERE source = 'demand';
