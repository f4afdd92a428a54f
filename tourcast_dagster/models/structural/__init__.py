"""Structural time series models, fitted as Gaussian processes."""
