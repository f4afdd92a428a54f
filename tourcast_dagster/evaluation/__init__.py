"""Forecast error measures and significance tests."""
