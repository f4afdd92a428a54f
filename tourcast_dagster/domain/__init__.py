"""Value types that every layer shares: series, panels, countries and errors."""
