"""The default forecast."""
