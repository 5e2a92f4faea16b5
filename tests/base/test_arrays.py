"""Primitives and random streams."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from rbm_nb.base.arrays import Random, logistic, logsumexp, softplus


@given(st.lists(st.floats(-1e4, 1e4, width=32), min_size=1, max_size=9))
def test_primitives_match_scipy_without_overflow(values):
    x = np.array(values, np.float32)
    with np.errstate(over="raise", invalid="raise"):
        assert np.allclose(logistic(x), special.expit(values), rtol=1e-5, atol=1e-20)
        assert np.allclose(softplus(x), np.logaddexp(0, values), rtol=1e-5, atol=2e-7)
        assert np.isclose(logsumexp(x), special.logsumexp(values))


def test_uniform_draws_are_uniform_and_independent():
    draws = Random(0).uniform((100_001, 3))
    assert draws.dtype == np.float32 and draws.min() >= 0 and draws.max() < 1
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    assert np.allclose(np.corrcoef(draws.T), np.eye(3), atol=0.015)
