"""Builders of the published tables."""
