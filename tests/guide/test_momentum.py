"""Momentum against a linear filter, and its two schedules against scripted error curves."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import expit

from rbm_nb.base.run import Batch, Run
from rbm_nb.guide import momentum
from rbm_nb.guide.contrastive_divergence import ContrastiveDivergence, Learner, Phase
from rbm_nb.guide.initial_values import initial_model
from rbm_nb.guide.learning_rate import SteeredRate
from rbm_nb.guide.momentum import HalveWhileUnstable, Momentum, MomentumSwitch


@given(st.floats(0, 0.99), st.integers(0, 99))
def test_moves_are_the_filtered_gradients(alpha, seed):
    def data_as_gradient(model, batch, random):
        hidden = np.ones((1, 1), np.float32)
        return Phase(batch.values, hidden), Phase(0 * batch.values, hidden)

    gradients = np.random.default_rng(seed).random((15, 3), np.float32)
    model = initial_model(gradients, 1, scale=0)
    learner = Learner(model, data_as_gradient, 0.1, stages=[Momentum(alpha)])
    for gradient in gradients:
        learner.step(Batch(gradient[None]))
    moves = lfilter([0.1], [1, -alpha], gradients, axis=0)
    assert np.allclose(learner.moves["weights"][:, 0], moves[-1], rtol=1e-4)
    assert np.allclose(model.weights[:, 0], moves.sum(axis=0), rtol=1e-4)


@pytest.fixture
def follow(monkeypatch):
    """A schedule's value every 10 updates, when the error is `curve(step, last value)`."""

    def values(schedule, curve, updates, noise=0.0, seed=0, first=0):
        run = SimpleNamespace(memory={}, learner=SimpleNamespace(model=None), probe=None)
        rng, found = np.random.default_rng(seed), [1.0]

        def error(*_):
            return curve(run.steps - first, found[-1]) * (1 + noise * rng.normal())

        monkeypatch.setattr(momentum, "reconstruction_error", error)
        for run.steps in range(first, first + updates, 10):
            found.append(schedule(run))
        return np.array(found[1:])

    return values


@pytest.mark.parametrize("length", [200, 2000, 20_000])
@pytest.mark.parametrize("wait", [0, 1])
@pytest.mark.parametrize("first", [0, 5000])
def test_the_switch_follows_a_fall_of_any_length(follow, length, wait, first):
    def curve(step, _):
        return 67 - 21 * expit(10 * (step / length - wait - 0.5))

    for seed in range(5):
        values = follow(MomentumSwitch(), curve, 4 * length, 0.003, seed, first)
        at = 10 * np.argmax(values == 0.9)
        assert (wait + 0.7) * length < at < 1.3 * (wait + 1) * length + 100
        assert (values[at // 10 :] == 0.9).all()


@pytest.mark.parametrize("curve", [lambda *_: 0.0, lambda *_: 9.0, lambda step, _: 9.0 + step])
def test_there_is_no_switch_without_a_fall(follow, curve):
    assert (follow(MomentumSwitch(), curve, 20_000, noise=0.003) == 0.5).all()


HEALTHY = {
    "a fall": lambda step, _: 12 + 6 * np.exp(-step / 500),
    "a fall to nothing": lambda step, _: 2 * np.exp(-step / 100) + 0.01 * (step % 1000 > 500),
    "a passing bump": lambda step, _: 12 + 4 * (1000 <= step < 1150),
    "a slow drift": lambda step, _: 12 * (1 + step / 100_000),
    "no error": lambda *_: 0.0,
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_keeps_its_rate(follow, name):
    assert (follow(HalveWhileUnstable(1.0), HEALTHY[name], 20_000, noise=0.01) == 1).all()


def test_halving_goes_on_until_each_instability_is_gone(follow):
    def curve(step, rate):
        limit = 1 if step < 1000 else 1 / 8 if step < 5000 else 1 / 32
        return 12 + 2 * max(0, np.log2(rate / limit))

    rates = follow(HalveWhileUnstable(1.0), curve, 9000)
    assert rates[[99, 499, -1]].tolist() == [1, 1 / 8, 1 / 32]


def test_a_rise_with_another_cause_costs_one_halving(follow):
    rates = follow(HalveWhileUnstable(1.0), lambda step, _: 12 + 6 * (step > 1000), 20_000)
    assert rates[-1] == 0.5


@pytest.mark.parametrize("stop", [0, 49, 50, 151, 420])
def test_a_resumed_run_repeats_an_unbroken_one(rows, stop):
    def new_run():
        learner = Learner(initial_model(rows, 4), ContrastiveDivergence(), 0, stages=[Momentum()])
        rate = HalveWhileUnstable(SteeredRate(0.1, start=0.3))
        schedules = {"learning_rate": rate, "momentum": MomentumSwitch()}
        return Run(learner, rows, batch_size=10, epochs=60, schedules=schedules)

    place, arrays = new_run().advance(stop).state()
    whole, resumed = new_run().advance(), new_run()
    resumed.restore(json.loads(json.dumps(place)), arrays)
    assert resumed.advance().memory == whole.memory and "switched_at" in whole.memory
    assert np.array_equal(resumed.learner.model.weights, whole.learner.model.weights)


@pytest.mark.parametrize("bad", [-0.1, 1, np.nan])
def test_a_momentum_outside_its_range_is_refused(bad):
    for make in (Momentum, MomentumSwitch, lambda late: MomentumSwitch(0.5, late)):
        with pytest.raises(ValueError, match=r"\[0, 1\)"):
            make(bad)
