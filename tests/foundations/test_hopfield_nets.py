"""Energy and recall against loops over units."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import states

from rbm_nb.base.arrays import Device, to_numpy
from rbm_nb.base.run import Run
from rbm_nb.foundations.hopfield_nets import Network, Recall, energy, hebbian, recall


def whole_network(n, seed):
    """Small whole numbers, so that ties are common."""
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.integers(-3, 4, (n, n)), 1)
    return Network(upper + upper.T, rng.integers(-3, 4, n))


networks = st.builds(whole_network, st.integers(1, 6), st.integers(0, 999))


def slow_energy(network, s):
    pairs = sum(s[i] * s[j] * network.weights[i, j] for j in range(len(s)) for i in range(j))
    return -pairs - s @ network.bias


@given(networks)
def test_energy_counts_each_pair_once(network):
    every = states(len(network.bias))
    assert energy(network, every).tolist() == [slow_energy(network, s) for s in every]


@given(networks)
def test_recall_ends_in_a_minimum_and_leaves_minima_alone(network):
    n = len(network.bias)
    cues = states(n).astype(np.float32)
    for cue, end in zip(states(n), recall(network, cues), strict=True):
        assert min(energy(network, abs(end - np.eye(n)))) >= slow_energy(network, end)
        assert slow_energy(network, end) < slow_energy(network, cue) or (end == cue).all()
    assert np.array_equal(cues, states(n))


@given(networks, st.integers(1, 7))
def test_a_run_never_climbs_and_ends_where_recall_does(network, batch_size):
    cues = states(len(network.bias))
    run = Run(Recall(network, cues), network.weights, batch_size=batch_size, epochs=8)
    while not run.done:
        before = energy(network, run.learner.states)
        assert (energy(network, run.advance(1).learner.states) <= before).all()
    assert np.array_equal(run.learner.states, recall(network, cues))


def test_hebbian_energy_is_the_sum_of_squared_overlaps():
    patterns, every = np.random.default_rng(0).random((3, 7)) < 0.5, states(7)
    overlaps = (2 * every - 1) @ (2 * patterns - 1).T
    assert np.ptp(energy(hebbian(patterns), every) + (overlaps**2).sum(axis=1) / 8) == 0


PAIR = Network([[0, 1], [1, 0]], [-0.5, -0.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Network([[0, 1], [2, 0]], [0, 0]), "symmetric"),
        (lambda: Network(np.eye(2), [0, 0]), "zero diagonal"),
        (lambda: Network(np.zeros((2, 2)), [0]), "Expected weights"),
        (lambda: Network([[0]], [np.nan]), "finite"),
        (lambda: hebbian([[1, -1]]), "0 or 1"),
        (lambda: hebbian([1, 0]), "each row"),
        (lambda: recall(PAIR, [[1, 0, 1]]), r"\(cases, 2\)"),
        (lambda: Run(Recall(PAIR, [[1, 0]]), np.ones((4, 3))).advance(1), "network.weights"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_recall_does_not_return_an_unsettled_state():
    with pytest.raises(RuntimeError, match="max_sweeps"):
        recall(PAIR, [[1, 0]], max_sweeps=1)


@pytest.mark.gpu
@pytest.mark.parametrize("capture", [True, False])
def test_the_devices_recall_alike(capture):
    patterns, cues = np.random.default_rng(0).random((2, 5, 30)) < 0.5
    network, expected = hebbian(Device("gpu").put(patterns)), recall(hebbian(patterns), cues)
    run = Run(Recall(network, cues), network.weights, batch_size=4, epochs=20, capture=capture)
    assert np.array_equal(to_numpy(run.advance().learner.states), expected)
    assert np.array_equal(to_numpy(recall(network, cues)), expected)
