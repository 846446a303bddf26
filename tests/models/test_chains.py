import numpy as np
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from zoo.models import ess_bulk, ess_tail, mcse_mean, r_hat


@given(st.integers(0, 2**32), st.integers(2, 5), st.integers(4, 300), st.floats(-0.95, 0.999), st.booleans())
def test_the_figures_are_arvizs(seed, chains, draws, correlation, ties):
    x = signal.lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=(chains, draws)))
    x = x.round(1) if ties else x
    tail = array_stats.ess(x, method="tail", prob=(0.05, 0.95))
    with np.errstate(divide="ignore"):
        expected = np.array([array_stats.rhat(x), array_stats.ess(x), tail, array_stats.mcse(x)])
        np.testing.assert_allclose([r_hat(x), ess_bulk(x), ess_tail(x), mcse_mean(x)], expected, rtol=1e-9)
