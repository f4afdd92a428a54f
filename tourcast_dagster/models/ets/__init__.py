"""Exponential smoothing and the theta method."""
