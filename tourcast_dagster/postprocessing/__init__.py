"""From a model's forecasts to published values: `apply_assumptions`, `apply_scenario`, `sample_paths`, aggregation."""
