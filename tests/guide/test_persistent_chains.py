"""Persistent chains, fast weights and centring."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from rbm_nb import RBM, datasets
from rbm_nb.base.arrays import Device, Random
from rbm_nb.base.run import Batch, Run
from rbm_nb.beyond.centering import center_moves
from rbm_nb.guide.contrastive_divergence import ExactGradient, Learner, Model, phase_difference
from rbm_nb.guide.learning_rate import Piecewise
from rbm_nb.guide.varieties_of_cd import FastPCD, PersistentCD


@pytest.mark.parametrize("steps", [1, 3])
def test_particles_of_a_frozen_model_reach_its_distribution(steps):
    model, estimator = oracles.random_model(4, 3), PersistentCD(steps, n_chains=30_000)
    Run(Learner(model, estimator, 0), np.ones((1, 4))).advance(30 // steps)
    expected = softmax(oracles.log_joint(model)).sum(axis=0) @ oracles.states(3)
    assert np.allclose(estimator.chains.mean(axis=0), expected, atol=0.01)


def trained(estimator, rows, rate, steps):
    learner = Learner(oracles.random_model(12, 3).to(Device("cpu")), estimator, rate)
    return Run(learner, rows).advance(steps).learner


def test_fast_weights_with_no_rate_are_plain_pcd(rows):
    plain, fast = (trained(e, rows, 0.1, 20) for e in (PersistentCD(), FastPCD(fast_rate=0)))
    assert np.array_equal(plain.model.weights, fast.model.weights)


@pytest.mark.parametrize("rate", [0.1, 1e-6])
def test_fast_weights_follow_their_recurrence_at_any_slow_rate(rows, rate):
    first, second = (trained(FastPCD(fast_rate=0.3), rows[:50], rate, n) for n in (1, 2))
    gradients = [learner.moves["weights"] / rate for learner in (first, second)]
    expected = 0.3 * (0.95 * gradients[0] + gradients[1])
    assert np.allclose(second.estimator.fast["weights"], expected, atol=1e-6)


def test_the_users_estimator_is_left_alone_and_steps_can_rise(rows):
    method, seen = PersistentCD(n_chains=7), []
    RBM(3, method=method, epochs=1).fit(rows)
    rbm = RBM(3, gibbs_steps=Piecewise([1, 4], [5]), epochs=10)
    rbm.fit(rows, callback=lambda run: seen.append(run.learner.estimator))
    assert method.chains is None and (seen[0].steps, seen[-1].steps) == (1, 4)
    assert seen[0].chains is seen[-1].chains and rbm.history_["gibbs_steps"][-1] == 4


@given(oracles.models, st.integers(0, 99))
def test_centred_moves_are_the_gradient_of_the_centred_model(model, seed):
    rng = np.random.default_rng(seed)
    w, a, b = model.parameters.values()
    mu, lam, data = rng.random(len(a)), rng.random(len(b)), rng.integers(2, size=(4, len(a))) * 1.0

    def plain(centered):
        w2, a2, b2 = np.split(centered, [w.size, w.size + len(a)])
        w2 = w2.reshape(w.shape)
        return Model(w2, a2 - w2 @ lam, b2 - mu @ w2)

    here = np.concatenate([w.ravel(), a + w @ lam, b + mu @ w])
    ends = [
        [oracles.log_p(plain(here + s * d), data).mean() for d in np.eye(len(here))]
        for s in (1e-5, -1e-5)
    ]
    moved = plain(here + np.subtract(*ends) / 2e-5)
    moves = phase_difference(*ExactGradient()(model, Batch(data), Random()))
    center_moves(moves, mu, lam)
    for name, parameter in model.parameters.items():
        assert np.allclose(parameter + moves[name], moved.parameters[name], atol=1e-5)


def test_the_default_learns_dense_data_as_well_as_sparse():
    sparse = datasets.small_digits().train[:10_000]
    scores = [RBM(10, epochs=10, random_state=0).fit(x).score(x) for x in (sparse, 1 - sparse)]
    assert abs(scores[0] - scores[1]) < 1.5 and min(scores) > -47  # untrained is -55
