"""Parallel tempering against enumeration and closed forms."""

import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbm_nb.base import datasets
from rbm_nb.base.arrays import Random
from rbm_nb.base.run import Batch, Run
from rbm_nb.beyond.tempering import MixingWarning, ParallelTempering, Replicas, tempered_samples
from rbm_nb.guide.contrastive_divergence import Learner, Model, gibbs, phase_difference
from rbm_nb.guide.initial_values import initial_model

pytestmark = pytest.mark.filterwarnings("error")


def two_modes(pixels=12, depth=3.0, full=0.8):
    hidden_bias = np.array([np.log(full / (1 - full)) - pixels * depth])
    return Model(np.full((pixels, 1), 2 * depth), np.full(pixels, -depth), hidden_bias)


def share_full(visible):
    return (visible.mean(axis=1) > 0.5).mean()


def frequencies(rows):
    index = (rows @ 2 ** np.arange(rows.shape[1])[::-1]).astype(int)
    return np.bincount(index, minlength=2 ** rows.shape[1]) / len(rows)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 5))
def test_every_rung_samples_its_own_model(seed, temperatures):
    model, base = oracles.random_model(3, 2, seed, 1.5), np.random.default_rng(seed).normal(size=3)
    replicas, random = Replicas(model, base, temperatures, 4000), Random(seed)
    for _ in range(40):
        cold = replicas.step(model, random)
    exact = np.exp(oracles.log_p(model, oracles.states(3)))
    assert np.abs(frequencies(cold.visible) - exact).max() < 0.035
    assert np.allclose(cold.hidden, model.hidden.mean(model.hidden_input(cold.visible)))
    for beta, hidden in zip(replicas.betas, replicas.hidden, strict=True):
        bias = base + beta * (model.visible_bias - base)
        flipped = Model(beta * model.weights.T, beta * model.hidden_bias, bias)
        exact = np.exp(oracles.log_p(flipped, oracles.states(2)))
        assert np.abs(frequencies(hidden) - exact).max() < 0.035


@pytest.mark.parametrize(
    ("pixels", "base"),
    [(12, 0.0), (12, -3.0), (24, 1.2)],
    ids=["fair coins", "inside the light mode", "own base rates"],
)
@pytest.mark.slow
def test_modes_that_gibbs_never_crosses_get_their_shares(pixels, base):
    model = two_modes(pixels)
    assert share_full(gibbs(model, np.zeros((200, pixels)), 500, Random())) < 0.05
    samples = tempered_samples(model, np.full(pixels, base), 4000)
    assert share_full(samples) == pytest.approx(0.8, abs=0.04)


@pytest.mark.slow
def test_many_samples_match_enumeration_in_bounded_memory():
    model = oracles.random_model(4, 3, scale=3)
    tracemalloc.start()
    samples = tempered_samples(model, np.zeros(4), 20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    exact = np.exp(oracles.log_p(model, oracles.states(4)))
    assert np.abs(frequencies(samples) - exact).max() < 0.015
    assert peak < samples.nbytes + 1e6


@dataclass(frozen=True)
class Normal:
    def mean(self, total_input):
        return total_input

    def sample(self, total_input, random, mean=None):
        u, v = random.uniform((2, *total_input.shape))
        return total_input + np.sqrt(-2 * np.log1p(-u)) * np.cos(2 * np.pi * v)

    def log_partition(self, total_input):
        return (total_input**2 / 2).sum(axis=-1, dtype=np.float64)

    def base_energy(self, states):
        return (states**2 / 2).sum(axis=-1)


def test_other_units_need_only_the_unit_interface():
    # A mixture of N(-4, 1) and N(4, 1), with 80% in the second.
    model = replace(two_modes(1, 4.0), hidden_bias=np.log([4.0]), visible=Normal())
    samples = tempered_samples(model, np.zeros(1), 5000)
    assert (samples > 0).mean() == pytest.approx(0.8, abs=0.03)
    assert np.abs(samples).std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("temperatures", [2, 3, 4, 7])
def test_round_trips_when_every_swap_is_accepted(temperatures):
    model = Model(np.zeros((2, 1)), np.zeros(2), np.zeros(1))
    replicas, random = Replicas(model, np.zeros(2), temperatures, 1), Random()
    for _ in range(10 * temperatures):
        replicas.step(model, random)
    assert np.allclose(replicas.swap_rate, 1)
    assert set(replicas.round_trips.ravel()) <= {9, 10}  # a lap takes one step for each rung


@pytest.mark.parametrize(
    ("model", "base", "options", "words"),
    [
        (two_modes(40), 0, dict(temperatures=2, steps=200), " 0% of the chains.*more temperatures"),
        (two_modes(), 0, dict(steps=1), "steps=1 .*round trip"),
        (two_modes(12), -3, dict(steps=380), "drifting. Use more steps"),
    ],
)
def test_chains_that_did_not_mix_say_so(model, base, options, words):
    with pytest.warns(MixingWarning, match=words):
        tempered_samples(model, np.full(len(model.weights), base), 256, **options)


@pytest.mark.parametrize("n", [1, 33, 257])
def test_shapes_seeds_and_means(n):
    model, base = oracles.random_model(5, 2), np.zeros(5)
    first, again, other = (tempered_samples(model, base, n, steps=100, seed=s) for s in (0, 0, 1))
    assert first.shape == (n, 5) and first.dtype == np.float32 and np.isin(first, (0, 1)).all()
    assert np.array_equal(first, again) and (n == 1 or not np.array_equal(first, other))
    means = tempered_samples(model, base, n, steps=100, means=True)
    assert means.shape == (n, 5) and ((means > 0) & (means < 1)).all()


@pytest.mark.parametrize(
    "bad",
    [{"n": 0}, {"n": 2.5}, {"steps": 0}, {"temperatures": 1}, {"base_bias": np.full(12, np.inf)}],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        tempered_samples(two_modes(), **{"base_bias": np.zeros(12), "n": 1, **bad})


@pytest.mark.parametrize("bad", [{"steps": 0}, {"n_chains": True}, {"temperatures": 1}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        ParallelTempering(**bad)


def test_the_estimator_needs_a_learner():
    with pytest.raises(ValueError, match="Learner"):
        ParallelTempering()(two_modes(), Batch(np.zeros((1, 12))), Random())


def test_a_still_model_gets_the_exact_gradient():
    model, data = oracles.random_model(4, 3, scale=2), oracles.states(4)[3:9]
    estimator = ParallelTempering(steps=60, n_chains=5000, temperatures=4)
    learner = Learner(model, estimator, 0)
    gradient = phase_difference(*estimator(model, Batch(data), learner.random))["weights"]
    for at in np.ndindex(4, 3):
        nudged = model.weights.copy()
        nudged[at] += 1e-5
        gain = oracles.log_p(replace(model, weights=nudged), data) - oracles.log_p(model, data)
        assert gradient[at] == pytest.approx(gain.mean() / 1e-5, abs=0.03)


def test_a_resumed_run_repeats_an_unbroken_one():
    bars = datasets.bars_and_stripes(3)

    def new_run(model):
        return Run(Learner(model, ParallelTempering(2, 5, 4), 0.3), bars, batch_size=5)

    whole, half = (new_run(initial_model(bars, 4)).advance(steps) for steps in (40, 17))
    resumed = new_run(half.learner.model.to(half.learner.device))  # its biases have moved
    resumed.restore(*half.state())
    ours, theirs = resumed.advance(23).learner.snapshot(), whole.learner.snapshot()
    assert all(np.array_equal(ours[key], theirs[key]) for key in theirs)
    assert resumed.learner.estimator == ParallelTempering(2, 5, 4)
