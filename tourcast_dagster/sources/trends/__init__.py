"""Google Trends."""
