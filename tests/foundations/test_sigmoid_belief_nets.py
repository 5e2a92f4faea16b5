"""Belief nets against products of conditionals, and their learners against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from oracles import models, random_model, states
from scipy.special import expit, logsumexp

from rbm_nb.base.arrays import Device, Random, to_numpy
from rbm_nb.base.run import Run
from rbm_nb.foundations.sigmoid_belief_nets import (
    BeliefNet,
    GibbsLearner,
    WakeSleep,
    ancestral_sample,
    log_probability,
    posterior_sweep,
)

NET = BeliefNet(**random_model(3, 2, scale=2).parameters)
DATA = np.array([[1, 0, 1], [1, 1, 0], [0, 0, 0]])
LEARNERS = [lambda net, data: GibbsLearner(net, data, 0.5), lambda net, _: WakeSleep(net, 0.5)]


def joint(net, visible):
    """p(v, h): (cases, hidden states)."""

    def chance(state, x):
        return expit((2 * state - 1) * x).prod(axis=-1)

    hidden = states(len(net.hidden_bias))
    inputs = hidden @ net.weights.T + net.visible_bias
    return chance(hidden, net.hidden_bias) * chance(visible[:, None], inputs)


def frequencies(rows):
    return (rows[:, None] == states(rows.shape[1])).all(axis=2).mean(axis=0)


@given(models)
def test_log_probability(model):
    net, visible = BeliefNet(**model.parameters), states(len(model.visible_bias))
    assert np.allclose(log_probability(net, visible), np.log(joint(net, visible).sum(axis=1)))


def test_probabilities_add_up_across_blocks_and_with_huge_weights():
    net = BeliefNet(**random_model(10, 11, scale=200).parameters)
    assert logsumexp(log_probability(net, states(10))) == pytest.approx(0, abs=1e-6)


def test_ancestral_samples():
    seen = frequencies(np.hstack(ancestral_sample(NET, 40_000, Random(0))))
    assert np.allclose(seen, joint(NET, states(3)).ravel(), atol=0.01)


def test_sweeps_reach_the_posterior():
    hidden, random, exact = np.zeros((20_000, 2)), Random(0), joint(NET, DATA[:1])[0]
    for _ in range(10):
        hidden = posterior_sweep(NET, np.tile(DATA[0], (20_000, 1)), hidden, random)
    assert np.allclose(frequencies(hidden), exact / exact.sum(), atol=0.015)


def test_a_gibbs_update_follows_the_gradient():
    data = np.tile(DATA, (10_000, 1))
    run = Run(GibbsLearner(NET, data, 1.0, sweeps=10), data, batch_size=len(data)).advance(1)
    for name, array in vars(NET).items():
        for index in np.ndindex(array.shape):
            nudged = array.copy()
            nudged[index] += 1e-6
            after = joint(BeliefNet(**{**vars(NET), name: nudged}), DATA).sum(axis=1)
            slope = np.log(after / joint(NET, DATA).sum(axis=1)).mean() / 1e-6
            move = getattr(run.learner.net, name)[index] - array[index]
            assert move == pytest.approx(slope, abs=0.015)


@pytest.mark.parametrize("make", LEARNERS)
def test_learning_beats_independent_pixels(make, rows):
    start = BeliefNet(**random_model(12, 3, scale=0.1).parameters)
    net = Run(make(start, rows), rows, batch_size=50, epochs=200).advance().learner.net
    on = rows.mean(axis=0)
    coins = np.log(np.where(rows, on, 1 - on)).sum(axis=1).mean()
    assert log_probability(net, rows).mean() > coins + 1 > log_probability(start, rows).mean()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BeliefNet(np.ones((3, 2)), np.ones(2), np.ones(3)), "Expected shapes"),
        (lambda: BeliefNet([[np.inf]], [0], [0]), "finite"),
        (lambda: ancestral_sample(NET, 0, Random()), "n_cases"),
        (lambda: log_probability(NET, DATA / 2), "0 or 1"),
        (lambda: log_probability(BeliefNet(np.ones((1, 21)), [0], np.ones(21)), [[1]]), "most 20"),
        (lambda: posterior_sweep(NET, DATA, [[0, 1]], Random()), "hidden row"),
        (lambda: GibbsLearner(NET, DATA[:, :2], 0.1), r"\(cases, 3\)"),
        (lambda: WakeSleep(NET, -1), "learning_rate"),
        (lambda: Run(WakeSleep(NET, 1), DATA[:, :2]).advance(1), r"\(cases, 3\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.gpu
@pytest.mark.parametrize("make", LEARNERS)
def test_replay_equals_eager_and_the_devices_agree(make, rows):
    start = BeliefNet(**random_model(12, 3, scale=0.1).parameters).to(Device("gpu"))
    replayed, eager = (
        Run(make(start, rows), rows, epochs=50, capture=capture).advance().learner.net
        for capture in (True, False)
    )
    assert np.array_equal(to_numpy(replayed.weights), to_numpy(eager.weights))
    scores = to_numpy(log_probability(eager, rows))
    assert np.allclose(scores, log_probability(eager.to(Device("cpu")), rows), atol=1e-4)
    assert scores.mean() > float(log_probability(start, rows).mean()) + 1
