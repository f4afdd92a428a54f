"""Regressions of demand on its drivers."""
