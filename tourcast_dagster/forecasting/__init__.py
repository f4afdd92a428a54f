"""Runs models over as-of dates and markets: job planning, the fit cache, workers, and the default forecast."""
