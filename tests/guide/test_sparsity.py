"""The sparsity push against the cross-entropy, and its effect on a real run."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import models, random_model
from scipy.special import expit

from rbm_nb.base.arrays import Device
from rbm_nb.base.run import Batch, Run
from rbm_nb.guide.contrastive_divergence import ContrastiveDivergence, Learner, Phase
from rbm_nb.guide.initial_values import initial_model
from rbm_nb.guide.sparsity import Sparsity


def no_gradient(model, batch, random):
    phase = Phase(batch.values, expit(model.hidden_input(batch.values)))
    return phase, phase


def new_run(rows, stage, hidden_bias=0.0):
    model = initial_model(rows, 6, hidden_bias=hidden_bias)
    learner = Learner(model, ContrastiveDivergence(), 0.1, stages=[stage])
    return Run(learner, rows, batch_size=30, epochs=200)


@given(models, st.floats(0.01, 0.99))
def test_on_one_case_the_push_is_the_gradient_of_the_cross_entropy(model, target):
    visible = np.linspace(1, 0, len(model.visible_bias))[None]

    def penalty():
        x = model.hidden_input(visible)
        return 3 * (target * np.logaddexp(0, -x) + (1 - target) * np.logaddexp(0, x)).sum()

    stages = [Sparsity(target, 3, decay=0)]
    learner = Learner(model.to(Device("cpu")), no_gradient, 0.5, stages=stages)
    learner.step(Batch(visible.astype(np.float32)))
    for name, parameter in model.parameters.items():
        for at in np.ndindex(parameter.shape):
            before = penalty()
            parameter[at] += 1e-6
            slope = (penalty() - before) / 1e-6
            assert learner.moves[name][at] == pytest.approx(-0.5 * slope, abs=1e-4)


@pytest.mark.parametrize("weight", [1.0, 0.1])
def test_the_running_activity_forgets_geometrically_and_slower_on_short_batches(weight):
    model, batch = random_model(3, 2), Batch(np.eye(3), weight=weight)
    learner = Learner(model, no_gradient, 0.0, stages=[Sparsity(0.1, decay=0.8)])
    for _ in range(7):
        learner.step(batch)
    true = expit(model.weights + model.hidden_bias).mean(axis=0)
    assert np.allclose(learner.memory["activity"], true + (0.1 - true) * (1 - 0.2 * weight) ** 7)


@pytest.mark.parametrize("target, hidden_bias", [(0.1, 0), (0.5, -10), (0.5, 10)])
def test_the_default_cost_brings_even_stuck_units_near_the_target(rows, target, hidden_bias):
    model = new_run(rows, Sparsity(target), hidden_bias).advance().learner.model
    assert np.allclose(expit(model.hidden_input(rows)).mean(axis=0), target, atol=0.07)


def test_a_resumed_run_repeats_an_unbroken_one(rows):
    unbroken, first, resumed = (new_run(rows, Sparsity(0.1)) for _ in range(3))
    resumed.restore(*first.advance(13).state())
    weights = [run.advance(n).learner.model.weights for run, n in [(unbroken, 30), (resumed, 17)]]
    assert np.array_equal(*weights)


@pytest.mark.parametrize(
    "stage, name",
    [
        (Sparsity(0), "sparsity_target"),
        (Sparsity(5), "sparsity_target"),
        (Sparsity(0.1, -1), "sparsity_cost"),
        (Sparsity(0.1, decay=1), "decay"),
    ],
)
def test_bad_settings_are_named(rows, stage, name):
    with pytest.raises(ValueError, match=name):
        new_run(rows, stage)
