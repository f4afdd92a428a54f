"""Explanatory series, prepared for each market as of a date."""
