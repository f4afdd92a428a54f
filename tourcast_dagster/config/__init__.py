"""Workspace settings, by subject."""
