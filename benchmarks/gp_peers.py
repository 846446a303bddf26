"""The peers of `benchmarks.gp`, each with the priors that the zoo's own fit resolved."""

import os
import time
from typing import Any

import numpy as np
import nutpie
import pymc as pm

from benchmarks.harness import least_ess, timed
from zoo.models import Array, one_blas_thread

CORES = min(os.cpu_count() or 1, 4)
TUNE, DRAWS = 400, 1000
NAMES = ("lengthscale", "amplitude", "sigma", "intercept")


def lengthscale_prior(spec: Any, inputs: int) -> Array:
    return np.array([(prior.mu, prior.sd) for prior in spec.kernel.each("lengthscale", inputs)]).T


def priors(spec: Any, inputs: int) -> tuple[Any, Any, Any]:
    """The kernel, the noise sd and the intercept."""
    lengthscale = pm.LogNormal("lengthscale", *lengthscale_prior(spec, inputs))
    amplitude = pm.LogNormal("amplitude", spec.kernel.amplitude.mu, spec.kernel.amplitude.sd)
    family = {"SE": pm.gp.cov.ExpQuad, "Matern52": pm.gp.cov.Matern52}[type(spec.kernel).__name__]
    sigma = pm.LogNormal("sigma", spec.sigma.mu, spec.sigma.sd)
    return amplitude**2 * family(inputs, ls=lengthscale), sigma, pm.Normal("intercept", spec.mean.mu, spec.mean.sd)


def marginal(spec: Any, X: Array, y: Array) -> tuple[Any, Any]:
    with pm.Model() as model:
        kernel, sigma, intercept = priors(spec, X.shape[1])
        gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(intercept), cov_func=kernel)
        gp.marginal_likelihood("y", X, y, sigma=sigma)
    return model, gp


def nuts(model: Any, chains: int, draws: int) -> Any:
    compiled = nutpie.compile_pymc_model(model)
    with one_blas_thread():  # left alone, BLAS's threads fight the chains
        return nutpie.sample(
            compiled, chains=chains, tune=TUNE, draws=draws, seed=1, adaptation="low_rank", progress_bar=False
        )


def ess(trace: Any) -> float:
    return least_ess({name: trace.posterior[name].values for name in NAMES})


def marginal_rate(spec: Any, X: Array, y: Array) -> float:
    """A whole run, from arrays to draws, once a first compilation has warmed the caches."""
    nutpie.compile_pymc_model(marginal(spec, X, y)[0])
    seconds, trace = timed(lambda: nuts(marginal(spec, X, y)[0], 4, DRAWS))
    return ess(trace) / seconds


def scaled_rate(model: Any, stand_in: Any) -> float:
    """ESS per second of a run too long to make: one chain on a cheap stand-in counts the gradients that it needs,
    and the real model prices them. Compiling is left out, and chains are taken to share the cores perfectly."""
    trace, scale = nuts(stand_in, 1, DRAWS // 2), 2
    gradients = float(trace.warmup_sample_stats.n_steps.sum() + scale * trace.sample_stats.n_steps.sum())
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    point = pm.blocking.DictToArrayBijection.map(model.initial_point()).data
    with one_blas_thread():
        return CORES * scale * ess(trace) / (gradients * timed(lambda: function(point), repeats=9)[0])


def hilbert(spec: Any, X: Array, y: Array, size: int, *, centred: bool, reduced: bool) -> Any:
    """`pm.gp.HSGP`. Reduced, it has the same posterior from sufficient statistics, and a far cheaper gradient."""
    with pm.Model() as model:
        kernel, sigma, intercept = priors(spec, X.shape[1])
        Phi, scales = pm.gp.HSGP(m=[size] * X.shape[1], c=2.0, cov_func=kernel).prior_linearized(X)
        Phi = Phi.eval(mode="FAST_COMPILE")
        weights = pm.Normal("b", 0, scales) if centred else scales * pm.Normal("b", shape=Phi.shape[1])
        if reduced:
            R = np.linalg.qr(np.column_stack([np.ones(len(y)), Phi, y]), mode="r")
            residual = R[:, -1] - R[:, 0] * intercept - R[:, 1:-1] @ weights
            pm.Potential("y", -len(y) * pm.math.log(sigma) - (residual**2).sum() / (2 * sigma**2))
        else:
            pm.Normal("y", intercept + Phi @ weights, sigma, observed=y)
    return model


def hilbert_size(fit: Any) -> int:
    """The fewest functions per input whose posterior mean, at the fit's mode, is within 0.1 sd of the zoo's own."""
    X, y, theta, spec = fit.data.X, fit.data.y, fit.estimate, fit.model
    ours = fit.predict(X[:500])
    kernel = theta["amplitude"] ** 2 * pm.gp.cov.ExpQuad(X.shape[1], ls=theta["lengthscale"])
    for size in range(8, 60, 2):
        basis = pm.gp.HSGP(m=[size] * X.shape[1], c=2.0, cov_func=kernel).prior_linearized(X)
        A = np.column_stack([np.full(len(y), spec.mean.sd), (basis[0] * basis[1]).eval(mode="FAST_COMPILE")])
        weights = np.linalg.solve(A.T @ A + theta["sigma"] ** 2 * np.eye(A.shape[1]), A.T @ (y - spec.mean.mu))
        if np.sqrt(np.mean(((spec.mean.mu + A[:500] @ weights - fit.posterior.point(X[:500])) / ours.f_sd) ** 2)) < 0.1:
            break
    return size


def tinygp_rate(spec: Any, X: Array, y: Array) -> float:
    """As in `scaled_rate`, with every twentieth row as the stand-in.

    JAX's gradient costs 15 to 30 densities here, so each is priced as finite differences would be: at five.
    """
    import jax
    import numpyro
    import tinygp
    from numpyro import distributions
    from numpyro.infer import MCMC, NUTS, init_to_median
    from numpyro.infer.util import potential_energy

    jax.config.update("jax_enable_x64", True)
    order = np.argsort(X[:, 0])

    def model(rows: Array) -> None:
        given = {"lengthscale": spec.kernel.lengthscale, "amplitude": spec.kernel.amplitude, "sigma": spec.sigma}
        scale, amplitude, sigma = (numpyro.sample(k, distributions.LogNormal(p.mu, p.sd)) for k, p in given.items())
        mean = numpyro.sample("intercept", distributions.Normal(spec.mean.mu, spec.mean.sd))
        kernel = tinygp.kernels.quasisep.Matern32(scale, amplitude)
        gp = tinygp.GaussianProcess(kernel, X[rows, 0], diag=sigma**2, mean=mean, assume_sorted=True)
        numpyro.factor("y", gp.log_probability(y[rows]))

    sampler = NUTS(model, dense_mass=True, init_strategy=init_to_median)
    chain = MCMC(sampler, num_warmup=TUNE, num_samples=DRAWS, progress_bar=False)
    chain.run(jax.random.key(1), order[::20], extra_fields=("num_steps",))
    density, state = jax.jit(lambda z: potential_energy(model, (order,), {}, z)), chain.last_state.z
    seconds = (len(state) + 1) * timed(lambda: jax.block_until_ready(density(state)), repeats=21)[0]
    gradients = float(chain.get_extra_fields()["num_steps"].sum()) * (TUNE + DRAWS) / DRAWS
    return CORES * least_ess(chain.get_samples(group_by_chain=True)) / (gradients * seconds)


def conditional_seconds(fit: Any, X_new: Array, draws: int) -> float:
    """`gp.conditional` and posterior predictive sampling, for `draws` draws: scaled up from 80, compiling left out."""
    import arviz as az

    model, gp = marginal(fit.model, fit.data.X, fit.data.y)
    with model:
        gp.conditional("new", X_new, pred_noise=True)

    def run(count: int) -> float:
        kept = {name: fit.sample.flat[name][None, :count] for name in NAMES}
        trace = az.from_dict({"posterior": kept | {"lengthscale": kept["lengthscale"][..., None]}})
        start = time.perf_counter()
        pm.sample_posterior_predictive(trace, model, var_names=["new"], random_seed=1, progressbar=False)
        return time.perf_counter() - start

    run(1)
    return (run(81) - run(1)) / 80 * draws
