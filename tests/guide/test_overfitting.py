"""The free-energy gap against enumeration, and early stopping against a script of scores."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import log_p, models, random_model, states

from rbm_nb.base.arrays import Device
from rbm_nb.base.run import Run
from rbm_nb.guide.contrastive_divergence import ContrastiveDivergence, Learner, Stage
from rbm_nb.guide.overfitting import EarlyStopping, free_energy_gap


@given(models)
def test_the_gap_is_the_difference_of_likelihoods(model):
    every = states(len(model.visible_bias))
    train, validation = every[:1], every[1:]
    expected = log_p(model, train).mean() - log_p(model, validation).mean()
    assert np.isclose(free_energy_gap(model, train, validation), expected)


def test_the_gap_survives_huge_free_energies_in_float32(rows):
    model = replace(random_model(12, 4), hidden_bias=np.array([100, -100, 1000, -1000.0]))
    gaps = [free_energy_gap(m, rows[:7], rows[7:]) for m in (model, model.to(Device("cpu")))]
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-3)


def test_the_gap_names_the_rows_that_do_not_fit(rows):
    for bad in (rows[:0], rows[0], rows[:, :5]):
        with pytest.raises(ValueError, match="validation must be .* 12 columns"):
            free_energy_gap(random_model(12, 3), rows, bad)


class Counter(Stage):
    """Makes the first hidden bias count the updates, so that a model shows its age."""

    def adjust_model(self, learner, batch):
        learner.model.hidden_bias[0] += 1


def age(model):
    return round(model.hidden_bias[0])


def scripted(scores, patience, every=1, record_every=1):
    """A run whose model scores `scores[k]` after k updates."""
    stopping = EarlyStopping(lambda model: scores[age(model)], every, patience)
    model = replace(random_model(2, 20), hidden_bias=np.zeros(20))
    learner = Learner(model, ContrastiveDivergence(), 0.0, stages=[Counter(), stopping])
    options = {"epochs": len(scores) - 1, "record_every": record_every, "callbacks": [stopping]}
    return Run(learner, states(2), **options), stopping


scripts = st.lists(st.integers(0, 6), min_size=2, max_size=20)


@given(scripts, st.integers(1, 4))
def test_it_stops_on_time_and_keeps_the_best(scores, patience):
    late = (k for k in range(len(scores)) if k - np.argmax(scores[: k + 1]) >= patience)
    end = next(late, None)
    run, stopping = scripted(scores, patience)
    run.advance()
    assert (run.steps, bool(run.stopped)) == (end or len(scores) - 1, end is not None)
    assert scores[age(stopping.best(run))] == max(scores[: run.steps + 1])


@given(scripts, st.integers(1, 3), st.integers(1, 4), st.integers(1, 3), st.integers(0, 19))
def test_a_resumed_run_equals_an_unbroken_one(scores, patience, every, record_every, pause):
    def new():
        return scripted(scores, patience, every, record_every)

    (whole, first), (resumed, second) = new(), new()
    place, arrays = new()[0].advance(pause).state()
    resumed.restore(json.loads(json.dumps(place, allow_nan=False)), arrays)
    assert resumed.advance().steps == whole.advance().steps
    assert resumed.memory == whole.memory
    assert age(second.best(resumed)) == age(first.best(whole))


def test_going_back_forgets_a_record_that_was_set_later():
    scores = [0, 1, 2, 9, 0, 0]
    run, stopping = scripted(scores, patience=5)
    state = run.advance(1).state()
    run.advance(2).restore(*state)
    scores[3] = 3
    assert age(stopping.best(run.advance())) == 3


def test_a_flat_score_stops():
    assert scripted([1] * 20, patience=3)[0].advance().steps == 3


def test_looks_need_not_line_up_with_records():
    assert scripted([1] * 50, patience=2, every=5, record_every=3)[0].advance().steps == 12


def test_a_model_that_improved_since_the_last_look_wins():
    run, stopping = scripted([0, 0, 1, 2], patience=5, every=2)
    assert stopping.best(run.advance()) is run.learner.model


def test_misuse_is_explained():
    for every, patience in [(0, 1), (1.5, 1), (1, 0)]:
        with pytest.raises(ValueError, match="whole number"):
            EarlyStopping(age, every, patience)
    with pytest.raises(ValueError, match="NaN"):
        scripted([0, np.nan], patience=1)[0].advance()
    with pytest.raises(ValueError, match="stages"):
        EarlyStopping(age, 1)(scripted([0, 0], patience=1)[0])
