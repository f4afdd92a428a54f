"""Published tables, release checks, delivery and the report."""
