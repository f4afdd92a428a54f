-- A series of a snapshot has one row for each `known_on` and `scenario` in the file. Null where the file has none.
ALTER TABLE series ADD COLUMN edition_on DATE;
ALTER TABLE series ADD COLUMN scenario VARCHAR;

-- The user's drivers are parsed again from raw/, which fills the columns.
DELETE FROM series WHERE snapshot IN (SELECT snapshot FROM snapshots WHERE source = 'drivers');
DELETE FROM snapshots WHERE source = 'drivers';
DELETE FROM merged_series WHERE snapshot IN (SELECT snapshot FROM accepted_snapshots WHERE source = 'drivers');
DELETE FROM accepted_snapshots WHERE source = 'drivers';
