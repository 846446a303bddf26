import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from zoo.models import good_k, smoothed


def test_pareto_smoothing_is_arvizs():
    log_ratio = np.random.default_rng(0).standard_t(5, (1000, 6))
    theirs, their_k = array_stats.psislw(-log_ratio.T)
    ours, k = smoothed(log_ratio)
    np.testing.assert_allclose(k, their_k, rtol=1e-8)
    np.testing.assert_allclose(special.softmax(ours, axis=0), np.exp(theirs.T), rtol=1e-8)


def test_a_long_tail_does_not_overflow():
    """The ratios are Pareto with shape 0.9, which is unreliable, and uniform, whose shape is −1."""
    rng = np.random.default_rng(0)
    log_ratio = np.column_stack([0.9 * rng.exponential(size=200_000), np.log(rng.random(200_000))])
    np.testing.assert_allclose(smoothed(log_ratio)[1], array_stats.psislw(-log_ratio.T)[1], rtol=1e-8)


def test_ratios_with_no_tail_to_fit_are_kept():
    for log_ratio in np.arange(20.0)[:, None], np.repeat([[0.0], [1.0]], 500, axis=0):
        weights, k = smoothed(log_ratio)
        np.testing.assert_allclose(weights, log_ratio - log_ratio.max())
        assert k > good_k(len(log_ratio))
