"""Fitted models for notebooks: estimates, diagnostics and plots of the pipeline's own fits."""
