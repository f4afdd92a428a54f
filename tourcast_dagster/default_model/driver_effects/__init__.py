"""Corrects the baseline forecast by each driver's surprise, times an effect that is pooled across markets."""
