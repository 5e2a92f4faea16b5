"""The general samplers against enumeration, and their diagnostics against closed forms."""

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, special

from rbm_nb.base.arrays import Device, namespace, to_numpy
from rbm_nb.base.run import Run
from rbm_nb.foundations.monte_carlo import (
    Chains,
    Metropolis,
    autocorrelation,
    effective_sample_size,
    gibbs_sweep,
)

pytestmark = pytest.mark.filterwarnings("error")
NO_DATA = np.zeros((1, 1))


def flip_some(states, random):
    return abs(states - (random.uniform(states.shape) < 0.4))


def nudge(states, random):
    return states + random.normal(states.shape)


def crowd(states):
    return 0.3 * (states.sum(axis=-1) - 1) ** 2


def numbers(states):
    return (states @ [4, 2, 1]).astype(int)


def frequencies(states):
    return np.bincount(numbers(states).ravel(), minlength=8) / numbers(states).size


binary = pytest.mark.parametrize("transition", [gibbs_sweep, Metropolis(flip_some)])


@binary
@settings(max_examples=8)
@given(seed=st.integers(0, 999), temperature=st.floats(0.8, 3))
def test_any_table_of_energies_is_sampled(transition, seed, temperature):
    table = np.random.default_rng(seed).normal(size=8)
    start = np.zeros((1000, 3))
    chains = Chains(lambda s: table[numbers(s)], start, transition, temperature=temperature)
    found = frequencies(chains.trace(100)[60:])
    assert np.allclose(found, special.softmax(-table / temperature), atol=0.025)


def test_a_sweep_goes_in_order_and_uses_new_values():
    def copy_leftwards(s):  # unit 0 wants to be on, and each later unit follows the one before
        return -1e4 * s[:, 0] + 1e3 * abs(s[:, 1] - s[:, 0]) + 1e2 * abs(s[:, 2] - s[:, 1])

    assert Chains(copy_leftwards, np.zeros((50, 3)), gibbs_sweep).trace(1).all()


@binary
def test_an_infinite_energy_is_never_entered(transition):
    table = np.array([0, 0, 0, np.inf, 0, np.inf, np.inf, np.inf])
    visited = Chains(lambda s: table[numbers(s)], np.zeros((500, 3)), transition).trace(60)
    assert visited.sum(axis=-1).max() == 1
    assert np.allclose(frequencies(visited[20:]), special.softmax(-table), atol=0.03)


def test_metropolis_samples_a_density_with_a_wall():
    def exponential(s):
        return np.where(s[:, 0] > 0, s[:, 0], np.inf)

    chains = Chains(exponential, np.ones((2000, 1)), Metropolis(nudge), temperature=0.5)
    visited = chains.trace(150)[50:]
    assert visited.min() > 0 and np.allclose([visited.mean(), visited.std()], 0.5, atol=0.02)


@binary
def test_a_run_takes_the_same_steps_and_leaves_the_start_alone(transition):
    start = np.zeros((20, 3), np.float32)
    driven, direct = (Chains(crowd, start, transition, seed=3) for _ in range(2))
    Run(driven, NO_DATA, epochs=7, schedules={"temperature": lambda run: 2.0}).advance()
    direct.dials["temperature"] = 2.0
    assert np.array_equal(driven.states, direct.trace(7)[-1]) and not start.any()
    assert direct.states.dtype == np.float32 and direct.trace(0).shape == (0, 20, 3)
    assert not np.array_equal(direct.trace(5), direct.trace(5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": np.zeros(3)}, "chains, units"),
        ({"start": np.zeros((0, 3))}, "chains, units"),
        ({"start": -np.ones((2, 3))}, "0 and 1"),
        ({"energy": np.sum}, "one number for each chain"),
        ({"energy": lambda s: np.array([0, np.inf])}, "Chain 1 starts at energy inf"),
        ({"temperature": 0}, "above 0"),
        ({"temperature": np.nan}, "above 0"),
    ],
)
def test_bad_chains_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Chains(**{"energy": crowd, "start": np.zeros((2, 3)), "transition": gibbs_sweep, **change})


def test_bad_steps_are_refused():
    def in_place(states, random):
        states += 1
        return states

    chains = Chains(crowd, np.zeros((2, 3)), Metropolis(in_place))
    with pytest.raises(ValueError, match="new array"):
        chains.step()
    with pytest.raises(ValueError, match="whole number"):
        chains.trace(2.5)
    chains.dials["temperature"] = -1
    with pytest.raises(ValueError, match="above 0"):
        chains.step()


@given(st.integers(2, 30), st.integers(1, 4), st.integers(0, 999))
def test_autocorrelation_is_the_sum_over_pairs(steps, chains, seed):
    values = np.random.default_rng(seed).normal(size=(steps, chains))
    d = values - values.mean()
    slow = [(d[lag:] * d[: steps - lag]).sum() / (d * d).sum() for lag in range(steps)]
    assert np.allclose(autocorrelation(values), slow)
    assert 0 < effective_sample_size(values) <= values.size


@pytest.mark.parametrize("rho", [-0.5, 0, 0.5, 0.95])
def test_effective_size_of_an_autoregression(rho):
    noise = np.random.default_rng(0).normal(size=(30_000, 5))
    values = 1e6 + signal.lfilter([1], [1, -rho], noise, axis=0)
    expected = values.size * min(1, (1 - rho) / (1 + rho))
    assert effective_sample_size(values) == pytest.approx(expected, rel=0.15)


def test_frozen_chains_are_worth_one_draw_each():
    assert effective_sample_size(np.tile(oracles.states(3)[:, 0], (100, 1))) == pytest.approx(8)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0], "2 or more"),
        (np.zeros((5, 0)), "2 or more"),
        (np.zeros((5, 2, 3)), "one number"),
        ([0, np.nan], "finite"),
        ([0.1] * 7, "stuck"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        effective_sample_size(values)


@pytest.mark.gpu
@binary
def test_on_a_gpu_replay_equals_eager_and_the_distribution_is_right(transition):
    ends = []
    for capture in (True, False):
        chains = Chains(crowd, Device("gpu").put(np.zeros((20_000, 3))), transition)
        cooling = {"temperature": lambda run: 3.0 if run.steps < 5 else 0.5}
        Run(chains, NO_DATA, epochs=50, schedules=cooling, capture=capture).advance()
        assert namespace(chains.states) is not np
        ends.append(to_numpy(chains.states))
    assert np.array_equal(*ends)
    expected = special.softmax(-crowd(oracles.states(3)) / 0.5)
    assert np.allclose(frequencies(chains.trace(2)), expected, atol=0.015)
