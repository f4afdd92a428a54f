"""The BMA sampler against R's `BMS`: draws per CPU-second, and inclusion probabilities.

python -m benchmarks.bma_speed
"""

import subprocess
import tempfile
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks import RSCRIPT
from benchmarks.markdown import print_table
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.numerics.bma import Posterior, SamplerOptions, sample_posterior

# The `BMS` equivalents of the option values.
MODEL_PRIORS = {"uniform": "uniform", "binomial": "fixed", "beta_binomial": "random"}
G_PRIORS = {"fixed": "UIP", "empirical_bayes": "EBL", "hyper": "hyper=UIP"}
SAMPLERS = {"birth_death": "bd", "reversible_jump": "rev.jump"}

_SCRIPT = """
suppressMessages(library(BMS))
set.seed(1)
data <- as.matrix(read.table(commandArgs(TRUE)[1]))
run <- function(...) {
  seconds <- system.time(fit <- try(bms(data, user.int = FALSE, nmodel = 200, ...)))
  if (inherits(fit, "try-error")) return(cat(rep("nan", ncol(data)), "\\n"))
  cat(seconds[[1]] + seconds[[2]], coef(fit, order.by.pip = FALSE)[, "PIP"], "\\n")
}
"""


def _simulate_regression(row_count: int, query_count: int, relevant_count: int, effect: float) -> tuple[Floats, Floats]:
    """Return centred demand, and queries that share a common factor as real ones do."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, query_count)) + rng.normal(size=(row_count, 1))
    y = x[:, :relevant_count] @ np.linspace(2 * effect, effect / 2, relevant_count) + rng.normal(size=row_count)
    return y - y.mean(), x - x.mean(axis=0)


def _run_bms(y: Floats, x: Floats, runs: list[SamplerOptions], exact: bool) -> Floats:
    """Return each run's CPU seconds, then the inclusion probabilities; NaN where `BMS` stops with an error."""
    calls = [
        f'run(mcmc = "{"enumerate" if exact else SAMPLERS[run.sampler]}", g = "{G_PRIORS[run.g_prior]}", '
        f'mprior = "{MODEL_PRIORS[run.model_prior]}", mprior.size = {run.expected_size}'
        + (")" if exact else f", burn = {run.draws // 10}, iter = {run.draws})")
        for run in runs
    ]
    with tempfile.TemporaryDirectory() as directory:
        script, data = Path(directory, "bms.R"), Path(directory, "data.txt")
        script.write_text(_SCRIPT + "\n".join(calls) + "\n", encoding="utf-8")
        np.savetxt(data, np.column_stack([y, x]))
        output = subprocess.run([RSCRIPT, script, data], check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    return np.loadtxt(output.splitlines())


def _time_sampler(y: Floats, x: Floats, run: SamplerOptions) -> tuple[float, Posterior]:
    started = process_time()
    posterior = sample_posterior(y, x, len(y), run)
    return process_time() - started, posterior


def _print_agreement() -> None:
    y, x = _simulate_regression(100, 12, 6, 0.2)
    runs = [SamplerOptions(model_prior=prior, g_prior=g, expected_size=4) for prior in MODEL_PRIORS for g in G_PRIORS]
    rows = []
    for run, (_, *bms_inclusion) in zip(runs, _run_bms(y, x, runs, exact=True), strict=True):
        posteriors = [
            sample_posterior(y, x, len(y), run.model_copy(update={"sampler": sampler})) for sampler in SAMPLERS
        ]
        rows.append(
            [
                run.model_prior,
                run.g_prior,
                *(f"{np.abs(posterior.inclusion - bms_inclusion).max():.4f}" for posterior in posteriors),
            ]
        )
    title = "100 rows, 12 queries: the largest gap to the inclusion probabilities of `BMS` over all 4,096 models"
    print_table(title, ["model prior", "g", *SAMPLERS], rows)


def _print_speed() -> None:
    y, x = _simulate_regression(800, 148, 25, 0.1)
    runs = [
        SamplerOptions(model_prior=prior, sampler=sampler, expected_size=20, draws=100_000)
        for prior in MODEL_PRIORS
        for sampler in SAMPLERS
    ]
    runs += [SamplerOptions(model_prior="uniform", g_prior=g, draws=100_000) for g in ("empirical_bayes", "hyper")]
    rows = []
    for run, (bms_seconds, *bms_inclusion) in zip(runs, _run_bms(y, x, runs, exact=False), strict=True):
        seconds, posterior = _time_sampler(y, x, run)
        rates = [f"{(run.draws + run.draws // 10) / duration:,.0f}" for duration in (seconds, bms_seconds)]
        sizes = [f"{size:.1f}" for size in (posterior.mean_size, sum(bms_inclusion))]
        rows.append([run.model_prior, run.sampler, run.g_prior, *rates, f"{bms_seconds / seconds:.0f}", *sizes])
    header = ["model prior", "sampler", "g", "draws a second", "`BMS`", "ratio", "mean size", "`BMS`"]
    print_table("800 rows, 148 queries, 110,000 draws, top 200 models", header, rows)


if __name__ == "__main__":
    # The first call also compiles the sampler, so that the timings exclude compilation.
    _print_agreement()
    _print_speed()
