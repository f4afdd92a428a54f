"""Parsers of dates and numbers."""
