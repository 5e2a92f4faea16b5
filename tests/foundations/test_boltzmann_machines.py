"""The Boltzmann distribution and its learning rule, against enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import log_p, random_model, states

from rbm_nb.base.arrays import Device, Random, to_numpy
from rbm_nb.base.run import Run
from rbm_nb.foundations.boltzmann_machines import (
    BoltzmannLearner,
    exact_statistics,
    log_probability,
    sweep,
)
from rbm_nb.foundations.hopfield_nets import Network

DATA = np.array([[1, 0], [1, 0], [1, 1], [0, 0]])


def machine(n=4, seed=0):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.normal(size=(n, n)), 1)
    return Network(upper + upper.T, rng.normal(size=n))


def pairs(network, temperature, clamp=()):
    """⟨s sᵀ⟩ over the states that begin with `clamp`."""
    kept = [s for s in states(len(network.bias)) if tuple(s[: len(clamp)]) == tuple(clamp)]
    scores = np.array([s @ np.triu(network.weights) @ s + s @ network.bias for s in kept])
    return np.average([np.outer(s, s) for s in kept], 0, np.exp(scores / temperature))


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99), st.sampled_from([1, 300]))
def test_with_an_rbms_wiring_it_has_an_rbms_probabilities(n_visible, n_hidden, seed, scale):
    model, visible = random_model(n_visible, n_hidden, seed, scale), states(n_visible)
    weights = np.pad(model.weights, [(0, n_hidden), (n_visible, 0)])
    network = Network(weights + weights.T, np.append(model.visible_bias, model.hidden_bias))
    assert np.allclose(log_probability(network, visible), log_p(model, visible))


@given(st.integers(2, 5), st.integers(0, 99), st.floats(0.3, 3))
def test_exact_statistics(n, seed, temperature):
    network = machine(n, seed)
    positive, negative = exact_statistics(network, DATA, temperature)
    assert np.allclose(positive, np.mean([pairs(network, temperature, v) for v in DATA], axis=0))
    assert np.allclose(negative, pairs(network, temperature))


@pytest.mark.parametrize("clamp", [(), (1, 1), (1, 1, 1, 1)])
def test_sweeps_reach_equilibrium(clamp):
    chains, random = np.ones((20_000, 4)), Random(0)
    for _ in range(15):
        chains = sweep(machine(), chains, random, 2.0, len(clamp))
    assert np.allclose(chains.T @ chains / len(chains), pairs(machine(), 2.0, clamp), atol=0.02)


@pytest.mark.parametrize("temperature", [1.0, 2.0])
def test_a_sampled_update_is_the_exact_one(temperature):
    network, data = machine(), np.tile(DATA, (5000, 1))
    learner = BoltzmannLearner(network, data, 1.0, sweeps=15)
    learner.dials["temperature"] = temperature
    Run(learner, data, batch_size=len(data)).advance(1)
    move = learner.network.weights - network.weights + np.diag(learner.network.bias - network.bias)
    assert np.allclose(move, np.subtract(*exact_statistics(network, DATA, temperature)), atol=0.02)


def test_fixed_steps_move_only_the_connected_weights():
    start, data = Network(np.zeros((4, 4)), np.zeros(4)), np.tile(DATA, (50, 1))
    connected = np.eye(4, k=1) + np.eye(4, k=-1)
    learner = BoltzmannLearner(start, data, 0.25, connected=connected, sign_only=True)
    weights = Run(learner, data).advance(9).learner.network.weights
    assert weights.any() and not (weights % 0.25).any() and not weights[connected == 0].any()
    assert np.array_equal(weights, weights.T) and not start.weights.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sweep(machine(), np.ones((1, 4)), Random(), 0), "temperature"),
        (lambda: sweep(machine(), np.ones((1, 4)), Random(), clamped=5), "Cannot clamp"),
        (lambda: log_probability(machine(21), DATA), "at most 20"),
        (lambda: log_probability(machine(1), DATA), "2 columns"),
        (lambda: BoltzmannLearner(machine(), DATA / 2, 0.1), "0 or 1"),
        (lambda: BoltzmannLearner(machine(), DATA, np.nan), "learning_rate"),
        (lambda: BoltzmannLearner(machine(), DATA, 0.1, sweeps=0), "sweeps"),
        (lambda: BoltzmannLearner(machine(), DATA, 0.1, connected=np.tri(4)), "symmetric"),
        (
            lambda: Run(BoltzmannLearner(machine(), DATA, 1), np.ones((9, 2))).advance(1),
            "same data",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.gpu
def test_replay_equals_eager_and_the_devices_agree():
    network, data, ends = machine().to(Device("gpu")), np.tile(DATA, (60, 1)), []
    for capture in (True, False):
        run = Run(BoltzmannLearner(network, data, 0.1), data, epochs=30, capture=capture)
        ends.append(run.advance().learner.network.to(Device("cpu")))
    assert np.array_equal(ends[0].weights, ends[1].weights)
    assert log_probability(ends[0], DATA).mean() > log_probability(machine(), DATA).mean()
    assert np.allclose(to_numpy(log_probability(network, DATA)), log_probability(machine(), DATA))
    assert np.allclose(to_numpy(exact_statistics(network, DATA)[1]), pairs(machine(), 1), atol=1e-5)
