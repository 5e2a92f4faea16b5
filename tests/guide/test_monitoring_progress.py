"""The three instruments, against enumeration and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import log_joint, log_p, models, random_model, states
from scipy.special import softmax

from rbm_nb.base.arrays import Device, Random
from rbm_nb.guide.contrastive_divergence import Model
from rbm_nb.guide.monitoring_progress import (
    mixing_time,
    pseudo_likelihood,
    reconstruct,
    reconstruction_error,
)
from rbm_nb.guide.unit_types import Spin


def transition(model):
    joint = log_joint(model)
    return softmax(joint, axis=1) @ softmax(joint, axis=0).T


def blank(n_visible, bias=0.0):
    return Model(np.zeros((n_visible, 2)), np.full(n_visible, bias), np.zeros(2))


def copier(weight, n_units):
    bias = np.full(n_units, -weight / 2)
    return Model(weight * np.eye(n_units), bias, bias)


@given(models)
def test_sampled_reconstructions_average_to_one_gibbs_step(model):
    visible = states(len(model.visible_bias))
    drawn = reconstruct(model, np.tile(visible, (4000, 1)), Random(0))
    mean = drawn.reshape(4000, *visible.shape).mean(axis=0)
    assert np.allclose(mean, transition(model) @ visible, atol=0.04)


def test_the_error_without_weights_is_the_variance(rows):
    on = rows.mean(axis=0, dtype=float)
    model = replace(blank(12), visible_bias=np.log(on / (1 - on)))
    assert np.isclose(reconstruction_error(model, rows), rows.var(axis=0).sum())


@pytest.mark.parametrize("measure", [reconstruction_error, pseudo_likelihood])
def test_a_reading_depends_on_neither_batching_nor_dtype(rows, measure):
    model = random_model(12, 3).to(Device("cpu"))
    whole = measure(model, rows[:98])
    for size in (1, 7):
        assert np.isclose(
            np.mean([measure(model, b) for b in rows[:98].reshape(-1, size, 12)]), whole
        )
    for dtype in (bool, np.uint8, np.int64, np.float64):
        assert np.isclose(measure(model, rows[:98].astype(dtype)), whole)


@given(models)
def test_pseudo_likelihood_matches_enumeration(model):
    n_visible = len(model.visible_bias)
    visible = states(n_visible)[1:]
    own, expected = log_p(model, visible), 0.0
    for flip in np.eye(n_visible):
        expected += (own - np.logaddexp(own, log_p(model, abs(visible - flip)))).mean()
    assert np.isclose(pseudo_likelihood(model, visible), expected)


@given(st.sampled_from([10, 1000]), st.integers(1, 5), st.integers(1, 2000))
def test_a_blank_model_scores_log_half_a_unit_at_any_stride(n_visible, n_cases, stride):
    score = pseudo_likelihood(blank(n_visible), np.ones((n_cases, n_visible)), stride)
    assert np.isclose(score, -n_visible * np.log(2))


@pytest.mark.parametrize("stride", [2, 5, 10])
def test_a_stride_is_right_on_average(rows, stride):
    model = random_model(12, 3)
    shifted = [pseudo_likelihood(model, np.roll(rows, k, axis=0), stride) for k in range(stride)]
    assert np.isclose(np.mean(shifted), pseudo_likelihood(model, rows))


def test_huge_inputs_do_not_overflow(rows):
    model = replace(random_model(12, 4), hidden_bias=np.array([100, -100, 1000, -1000.0]))
    single = model.to(Device("cpu"))
    assert np.isclose(pseudo_likelihood(single, rows), pseudo_likelihood(model, rows), rtol=1e-3)


def test_pseudo_likelihood_refuses_what_it_cannot_score(rows):
    model = random_model(12, 3)
    for bad in (rows / 2, rows[:0], rows * np.nan):
        with pytest.raises(ValueError, match="0 and 1"):
            pseudo_likelihood(model, bad)
    for stride in (0, 1.5):
        with pytest.raises(ValueError, match="stride"):
            pseudo_likelihood(model, rows, stride)
    with pytest.raises(ValueError, match="reconstruction_error"):
        pseudo_likelihood(replace(model, visible=Spin()), rows)


@pytest.mark.parametrize("tilt", [0.0, 0.3, -0.3])
@pytest.mark.parametrize("weight", [1.0, 4.0, 5.0])
@pytest.mark.parametrize("chosen", [range(8), [0, 0, 0, 0, 0, 1, 7, 7]], ids=["even", "skewed"])
def test_mixing_time_matches_the_transition_matrix_from_any_start(weight, tilt, chosen):
    model = Model(np.full((3, 2), weight), np.full(3, tilt - weight), np.full(2, -1.5 * weight))
    step, chosen = transition(model), list(chosen)
    start, expected, likeness = states(3)[chosen], states(3), []
    for _ in range(300):
        covariance = np.cov(start.T, expected[chosen].T, bias=True)[:3, 3:]
        likeness.append(covariance.trace() / start.var(axis=0).sum())
        expected = step @ expected
    exact = np.interp(-1 / np.e, -np.array(likeness), range(300))
    measured = mixing_time(model, np.tile(start, (4000, 1)), Random(0))
    assert measured == pytest.approx(exact, rel=0.08)


@pytest.mark.parametrize("bias", [-30.0, -2.0, 0.0, 2.0, 30.0])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, bool])
def test_a_drifting_mean_is_not_memory(rows, bias, dtype):
    time = mixing_time(blank(12, bias), np.tile(rows, (10, 1)).astype(dtype), Random(0))
    assert time == pytest.approx(1 - 1 / np.e, abs=0.03)


def test_a_frozen_chain_takes_for_ever_and_leaves_its_start_alone(rows):
    assert mixing_time(copier(60, 12), rows, Random(0), max_steps=20) == np.inf


def test_mixing_time_refuses_a_start_with_no_variety(rows):
    for start in (rows[:0], rows[:1], np.full((7, 12), 0.1, np.float32)):
        with pytest.raises(ValueError, match="two different rows"):
            mixing_time(blank(12), start, Random(0))
    with pytest.raises(ValueError, match="max_steps"):
        mixing_time(blank(12), rows, Random(0), max_steps=0)
