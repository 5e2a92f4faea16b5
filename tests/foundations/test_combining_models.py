"""The Bernoulli mixture and EM against products of probabilities and plain counting."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from rbm_nb.base.arrays import Device, to_numpy
from rbm_nb.base.run import Run
from rbm_nb.foundations.combining_models import EM, BernoulliMixture

pytestmark = pytest.mark.filterwarnings("error")


def random_mixture(components, visible, seed=0):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(components, 3))
    return BernoulliMixture(rng.uniform(0.05, 0.95, (components, visible)), shares)


def slow_joint(model, cases):
    return np.where(cases[:, None] == 1, model.means, 1 - model.means).prod(axis=2) * model.shares


def fit(start, data, epochs, batch_size=1000, capture=True, **options):
    run = Run(EM(start, **options), data, batch_size=batch_size, epochs=epochs, capture=capture)
    return run.advance().learner.model


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 999))
def test_probabilities_match_enumeration(components, visible, seed):
    model, states = random_mixture(components, visible, seed), oracles.states(visible)
    joint = slow_joint(model, states)
    assert np.isclose(joint.sum(), 1)
    assert np.allclose(np.exp(model.log_probability(states)), joint.sum(axis=1))
    assert np.allclose(model.responsibilities(states), joint / joint.sum(axis=1, keepdims=True))


@given(components=st.integers(1, 5), seed=st.integers(0, 999))
def test_a_step_is_weighted_counting(rows, components, seed):
    start = random_mixture(components, 12, seed)
    joint = slow_joint(start, rows)
    r = joint / joint.sum(axis=1, keepdims=True)
    model = fit(start, rows, 1)
    means = [np.average(rows, axis=0, weights=weights) for weights in r.T]
    assert np.allclose(model.means, np.clip(means, 1e-3, 1 - 1e-3), atol=1e-4)
    assert np.allclose(model.shares, r.mean(axis=0), atol=1e-5)
    assert np.array_equal(start.means, random_mixture(components, 12, seed).means)


@given(seed=st.integers(0, 999), floor=st.sampled_from([1e-6, 1e-3, 0.2]))
def test_the_likelihood_never_falls(rows, seed, floor):
    readers = {"score": lambda run: run.learner.model.log_probability(rows).mean()}
    learner = EM(random_mixture(4, 12, seed), floor=floor)
    run = Run(learner, rows, batch_size=130, epochs=15, readers=readers).advance()
    assert np.diff(run.history["score"]).min() > -1e-4


def test_small_batches_reach_the_same_place_despite_a_short_last_one(rows):
    start = BernoulliMixture(0.25 + 0.5 * rows[:3], np.full(3, 1 / 3))
    whole, pieces = fit(start, rows, 20), fit(start, rows, 40, batch_size=43, learning_rate=0.1)
    assert np.allclose(whole.means, pieces.means, atol=0.02)
    assert np.allclose(whole.shares, pieces.shares, atol=0.02)


def test_constant_columns_and_an_idle_component_stay_finite():
    data = np.tile([0, 1], (5, 1000))
    means = np.stack([np.full(2000, 0.5), np.tile([0.99, 0.01], 1000)])
    model = fit(BernoulliMixture(means, np.array([0.5, 0.5])), data, 5)
    assert np.allclose(model.means[1], means[1]) and model.shares[1] > 0
    assert np.isfinite(model.log_probability(np.vstack([data, 1 - data]))).all()


@pytest.mark.parametrize("convert", [np.float64, np.uint8, np.bool_, sparse.csr_array])
def test_the_type_of_the_data_makes_no_difference(rows, convert):
    start = random_mixture(3, 12)
    model, usual = fit(start, convert(rows), 3), fit(start, rows, 3)
    assert model.means.dtype == np.float32 and np.array_equal(model.means, usual.means)
    assert np.array_equal(model.log_probability(convert(rows)), usual.log_probability(rows))


@pytest.mark.parametrize(
    ("means", "shares", "message"),
    [
        ([0.5, 0.5], [0.5, 0.5], "components, visible"),
        ([[0.5, 0.5]], [0.5, 0.5], "components, visible"),
        ([[0.0, 0.5]], [1.0], "Clip"),
        ([[np.nan, 0.5]], [1.0], "Clip"),
        ([[0.5], [0.5]], [0.5, 0.6], "add up to 1"),
        ([[0.5], [0.5]], [0.0, 1.0], "above 0"),
    ],
)
def test_a_bad_mixture_is_refused(means, shares, message):
    with pytest.raises(ValueError, match=message):
        BernoulliMixture(np.array(means), np.array(shares))


@pytest.mark.parametrize(
    ("data", "message"),
    [([[0, 255]], "255"), ([[-1, 1]], "rescale"), ([[np.nan, 1]], "NaN"), ([[0, 1, 1]], "shape")],
)
def test_bad_data_is_refused(data, message):
    model = random_mixture(2, 2)
    for use in (model.log_probability, model.responsibilities, lambda data: fit(model, data, 1)):
        with pytest.raises(ValueError, match=message):
            use(np.array(data))


@pytest.mark.parametrize("option", [{"learning_rate": 2}, {"floor": 0}, {"floor": 0.5}])
def test_bad_settings_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        EM(random_mixture(2, 2), **option)


@pytest.mark.gpu
def test_on_a_gpu_replay_equals_eager_and_the_devices_agree(rows):
    start, gpu = random_mixture(3, 12), Device("gpu")
    there = BernoulliMixture(gpu.put(start.means), gpu.put(start.shares))
    options = {"batch_size": 50, "learning_rate": 0.5}
    replayed, eager = (fit(there, rows, 4, capture=each, **options) for each in (True, False))
    here = fit(start, rows, 4, **options)
    assert np.array_equal(to_numpy(replayed.means), to_numpy(eager.means))
    assert np.allclose(to_numpy(replayed.log_probability(rows)), here.log_probability(rows), 1e-3)
