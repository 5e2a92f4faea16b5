"""Primitives, random streams, and falling back from a CuPy that does not work."""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from rbm_nb import RBM
from rbm_nb.base import _gpu
from rbm_nb.base.arrays import Random, get_device, logistic, logsumexp, softplus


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


class Answer:
    """What a broken GPU might hand back."""

    def __init__(self, get):
        self.get = get

    def __add__(self, other):
        return self


def fails(message, kind=RuntimeError):
    def call(*_, **__):
        raise kind(message)

    return call


@pytest.fixture
def fresh_probe():
    yield _gpu.problem.cache_clear()
    _gpu.problem.cache_clear()


# These stand-ins test the fallback only. They say nothing about a real GPU.
@pytest.mark.parametrize(
    "ones, answer, reason",
    [
        (fails("cudaErrorInsufficientDriver"), None, "cudaErrorInsufficientDriver"),
        (fails("libcudart.so.13 cannot be opened", ImportError), None, "installed but does not"),
        (lambda *_: SimpleNamespace(), None, "TypeError"),  # allocates, but cannot add
        (lambda *_: Answer(None), fails("no kernel image"), "no kernel image"),
        (lambda *_: Answer(None), lambda: np.full((2, 2), np.nan), "too old"),
    ],
)
def test_a_broken_cupy_falls_back_or_says_why(ones, answer, reason, monkeypatch, fresh_probe, rows):
    cupy = ModuleType("cupy")
    cupy.ones = cupy.zeros = ones
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(_gpu, "kernel", lambda _: lambda *_: None)
    monkeypatch.setattr(_gpu, "matmul", lambda *_: Answer(answer))
    assert get_device("auto").name == "cpu" and reason in get_device("auto").reason
    with pytest.raises(RuntimeError, match=f"{reason}.*cuda12"):
        RBM(2, epochs=1, device="gpu").fit(rows)


def test_a_missing_cupy_is_told_apart_and_training_goes_on(monkeypatch, fresh_probe, rows):
    monkeypatch.setitem(sys.modules, "cupy", None)
    choice = RBM(2, epochs=1).fit(rows).settings_["device"]
    assert choice.value == "cpu" and "cupy is not installed" in choice.reason
