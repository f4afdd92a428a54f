"""Snapshots: collection, validation, and merging into histories."""
