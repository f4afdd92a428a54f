"""Conversion of a located table into named series."""
