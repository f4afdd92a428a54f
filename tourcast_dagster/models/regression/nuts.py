"""The Minnesota regression sampled in PyMC with the No-U-Turn sampler, as the BayesBag paper does."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.regression.estimator import Estimate, Sample
from tourcast_dagster.models.regression.minnesota import Prior, build_estimate

_CHAINS = 2


def estimate_with_nuts(sample: Sample, prior: Prior, draws: int, seed: int) -> Estimate:
    """Sample each bag from the original series' posterior mean. The diagnostics are the worst over all runs."""
    import arviz

    traces = []
    start: dict[str, Floats] = {}
    for number, bag_sample in enumerate(_generate_samples(sample)):
        traces.append(_sample_trace(bag_sample, prior, draws, seed + number, start))
        start = {name: values.mean(("chain", "draw")).to_numpy() for name, values in traces[0].posterior.items()}
    free = [prior.mean + prior.sd[0] * _extract_draws(trace, "standard") for trace in traces]
    diagnostics: dict[str, float | str] = {
        "sigma": float(_extract_draws(traces[0], "sigma").mean()),
        "r_hat": max(float(arviz.rhat(trace).to_array().max()) for trace in traces),
        "effective_draws": min(float(arviz.ess(trace).to_array().min()) for trace in traces),
        "divergences": sum(int(trace.sample_stats["diverging"].sum()) for trace in traces),
    }
    estimate = build_estimate(sample, np.mean(free, axis=1), np.atleast_2d(np.cov(free[0].T)), diagnostics)
    sigmas, first_index = [_extract_draws(trace, "sigma") for trace in traces], int(sample.bootstraps is not None)
    return replace(estimate, draw_posterior=lambda: np.dstack([free, sigmas])[first_index:])


def _generate_samples(sample: Sample) -> Iterator[Sample]:
    yield sample
    for bag in () if sample.bootstraps is None else sample.bootstraps:
        x = np.hstack([bag[:, :-1], sample.x[:, sample.own_count :]])
        yield replace(sample, x=x, y=bag[:, -1], bootstraps=None)


def _sample_trace(sample: Sample, prior: Prior, draws: int, seed: int, start: dict[str, Floats]) -> Any:
    import pymc

    logging.getLogger("pymc").setLevel(logging.ERROR)
    # Flat priors are invariant to a shift of the dummies' coefficients. Partialling out makes them independent of the
    # other coefficients, which the sampler requires in order to mix.
    x, y = sample.partialled
    dummies = np.linalg.qr(sample.x[:, sample.free_count :])[0]
    with pymc.Model():
        standard = pymc.Normal("standard", shape=sample.free_count)
        fixed = pymc.Flat("fixed", shape=sample.fixed_count)
        sigma = pymc.HalfNormal("sigma", prior.sigma_scale)
        mean = pymc.math.dot(x, prior.mean + prior.sd[0] * standard) + pymc.math.dot(dummies, fixed)
        pymc.Normal("demand", mean, sigma, observed=y)
        return pymc.sample(
            draws,
            tune=draws,
            chains=_CHAINS,
            cores=1,
            random_seed=seed,
            initvals=start or None,
            progressbar=False,
            compute_convergence_checks=False,
        )


def _extract_draws(trace: Any, name: str) -> Floats:
    return np.concatenate(trace.posterior[name].to_numpy())
