"""The reader of users' tables: bytes to grids, grids to layouts, layouts to series."""
