"""The learner's slot for an optimiser, Adam, and `model.gradient`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import ROWS, same_model
from oracles import random_model

from rbm_nb import RBM, load
from rbm_nb.base.arrays import Random
from rbm_nb.base.run import Batch
from rbm_nb.guide.contrastive_divergence import (
    Binary,
    ExactGradient,
    Learner,
    Model,
    Optimizer,
    exact_log_likelihood,
)
from rbm_nb.guide.gaussian_units import LearnedGaussian
from rbm_nb.guide.momentum import Adam
from rbm_nb.guide.weight_decay import L2Decay


@given(st.integers(0, 999), st.floats(0, 0.95), st.floats(0.5, 0.999))
def test_adam_follows_its_closed_form(seed, first, second):
    gradients, adam = np.random.default_rng(seed).normal(size=(6, 3)), Adam(first, second)
    state = adam.state_for(np.zeros(3))
    for t, gradient in enumerate(gradients, 1):
        ages = np.arange(t)[::-1]
        mean = (1 - first) * first**ages @ gradients[:t] / (1 - first**t)
        square = (1 - second) * second**ages @ gradients[:t] ** 2 / (1 - second**t)
        assert np.allclose(adam.direction(gradient, state), mean / np.sqrt(square), atol=1e-5)


def test_an_optimiser_sees_the_penalised_gradient_and_the_plain_one_changes_nothing():
    ends = []
    for optimizer in None, Optimizer():
        model = random_model(12, 3)
        learner = Learner(model, ExactGradient(), 0.1, stages=[L2Decay(0.5)], optimizer=optimizer)
        learner.step(Batch(ROWS.astype(float), weight=0.5))
        ends.append(model.weights)
    assert np.allclose(*ends) and not np.allclose(ends[0], random_model(12, 3).weights)


def test_a_hidden_layers_own_parameters_get_their_gradient():
    rng, rows = np.random.default_rng(0), ROWS[:20, :4].astype(float)
    hidden = LearnedGaussian(np.log([0.7, 1.1]))
    model = Model(rng.normal(0, 0.3, (4, 2)), np.zeros(4), rng.normal(size=2), Binary(), hidden)
    found = model.gradient(*ExactGradient()(model, Batch(rows), Random()), 1e-3)
    assert found.keys() == model.parameters.keys() > {"hidden_log_sigma"}
    for at, nudge in enumerate(1e-5 * np.eye(2)):
        above, below = (
            exact_log_likelihood(model.with_parameters(model.parameters | changed), rows)
            for changed in ({"hidden_log_sigma": hidden.log_sigma + s * nudge} for s in (1, -1))
        )
        pace = 0.2 * hidden.sigma[at] ** 2  # see `LearnedGaussian.write_moves`
        assert 1e3 * found["hidden_log_sigma"][at] == pytest.approx(pace * (above - below) / 2e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("real", [False, True])
def test_adam_needs_no_other_setting(real, seed):
    X = 3 * ROWS[:, :5] + np.random.default_rng(0).normal(size=(130, 5)) if real else ROWS
    plain, adam = (
        RBM(6, optimizer=o, epochs=60, random_state=seed).fit(X) for o in ("sgd", "adam")
    )
    assert adam.score(X) > plain.score(X) - 0.25 and not adam.diagnose()


def test_adam_goes_on_exactly_and_refuses_what_it_would_rescale(tmp_path):
    def rbm(**more):
        return RBM(3, optimizer="adam", learning_rate=0.01, random_state=0, **more)

    rbm(epochs=2).fit(ROWS).save(tmp_path / "model")
    assert same_model(load(tmp_path / "model").resume(ROWS, 2), rbm(epochs=4).fit(ROWS))
    for name in "momentum", "l1_decay":
        with pytest.raises(ValueError, match=name):
            rbm(**{name: 0.5}).fit(ROWS)


def test_a_change_of_optimiser_brings_a_rate_to_suit_it():
    changed = RBM(3, epochs=2).fit(ROWS).set_params(optimizer="adam").resume(ROWS, 1)
    fresh = RBM(3, epochs=2, optimizer="adam").fit(ROWS)
    assert changed.settings_ == fresh.settings_
