"""Estimators and optimizers that operate on plain arrays."""
