"""Benchmarks of accuracy and speed, and paper replications. Run one with `python -m benchmarks.NAME`."""

import os
from pathlib import Path

# The publishers' files, which the repository does not include: see docs/reference/public-data.md.
DATA = Path(os.environ.get("TOURCAST_DATA", Path(__file__).parents[2] / "shared" / "data"))
# The reference implementations: R with `forecast`, `BMS` and `glmnet`, and a Python that has statsforecast.
RSCRIPT = os.environ.get("TOURCAST_RSCRIPT", "Rscript")
STATSFORECAST_PYTHON = os.environ.get("TOURCAST_STATSFORECAST_PYTHON")
