"""Chapters 2 and 3 against brute force and finite differences."""

import tracemalloc
from itertools import product

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logsumexp, softmax

from rbm_nb.base.arrays import Device, Random
from rbm_nb.base.run import Batch
from rbm_nb.guide.collecting_statistics import CDVariant, guide_statistics
from rbm_nb.guide.contrastive_divergence import (
    ContrastiveDivergence,
    ExactGradient,
    Learner,
    Model,
    energy,
    exact_log_partition,
    free_energy,
    gibbs,
    phase_difference,
)


def all_states(model):
    return [oracles.states(n) for n in model.weights.shape]


@given(oracles.models)
def test_energy_free_energy_and_log_z(model):
    (visible, hidden), joint = all_states(model), oracles.log_joint(model)
    pairs = np.repeat(visible, len(hidden), axis=0), np.tile(hidden, (len(visible), 1))
    assert np.allclose(-energy(model, *pairs), joint.ravel())
    assert np.allclose(-free_energy(model, visible), logsumexp(joint, axis=1))
    assert np.isclose(exact_log_partition(model), logsumexp(joint))


@given(oracles.models)
def test_conditionals(model):
    (visible, hidden), joint = all_states(model), oracles.log_joint(model)
    up, down = softmax(joint, axis=1) @ hidden, softmax(joint.T, axis=1) @ visible
    assert np.allclose(model.hidden.mean(model.hidden_input(visible)), up)
    assert np.allclose(model.visible.mean(model.visible_input(hidden)), down)


@given(oracles.models, st.integers(0, 99))
def test_the_exact_gradient_matches_finite_differences(model, seed):
    data = np.random.default_rng(seed).integers(2, size=(5, len(model.weights))).astype(float)
    gradient = phase_difference(*ExactGradient()(model, Batch(data), Random()))
    for name, parameter in model.parameters.items():
        for index in np.ndindex(parameter.shape):
            original, scores = parameter[index], []
            for nudge in (1e-5, -1e-5, 0):
                parameter[index] = original + nudge
                scores.append(oracles.log_p(model, data).mean())
            assert gradient[name][index] == pytest.approx((scores[0] - scores[1]) / 2e-5, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_gibbs_frequencies_approach_the_distribution(seed):
    model = oracles.random_model(4, 3, seed)
    chains = gibbs(model, np.full((40_000, 4), seed % 2, float), 40, Random(seed))
    counts = np.bincount((chains @ [8, 4, 2, 1]).astype(int), minlength=16)
    expected = np.exp(oracles.log_p(model, oracles.states(4)))
    assert np.abs(counts / len(chains) - expected).sum() / 2 < 0.015


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("positive, last", list(product([False, True], repeat=2)))
def test_the_mean_cd_update_follows_the_exact_transition_matrix(steps, positive, last):
    model = oracles.random_model(3, 2, seed=1, scale=2)
    (visible, hidden), joint = all_states(model), oracles.log_joint(model)
    up, down = softmax(joint, axis=1), softmax(joint.T, axis=1)
    start = np.array([0.5, 0, 0, 0, 0, 0.5, 0, 0])
    end = start @ np.linalg.matrix_power(up @ down, steps)
    expected = (visible.T * (start - end)) @ up @ hidden
    estimator = CDVariant(steps, sample_positive=positive, sample_last_hidden=last)
    phases = estimator(model, Batch(np.tile(visible[[0, 5]], (50_000, 1))), Random())
    assert np.allclose(phase_difference(*phases)["weights"], expected, atol=0.007)


def test_the_default_variant_is_plain_cd(rows):
    model = oracles.random_model(12, 5)
    plain, variant = (
        phase_difference(*kind(2)(model, Batch(rows), Random()))
        for kind in (ContrastiveDivergence, CDVariant)
    )
    assert all(np.array_equal(plain[name], variant[name]) for name in plain)


@pytest.mark.parametrize("sample_hidden", [True, False])
def test_unsampled_reconstructions_are_recipe_3_4_written_out(rows, sample_hidden):
    model = oracles.random_model(12, 5)
    w, a, b = model.parameters.values()
    up = expit(rows @ w + b)
    down = expit((Random(7).uniform(up.shape) < up if sample_hidden else up) @ w.T + a)
    again = expit(down @ w + b)
    unsampled = CDVariant(sample_hidden=False, sample_visible=False)
    estimator = guide_statistics() if sample_hidden else unsampled
    gradient = phase_difference(*estimator(model, Batch(rows), Random(7)))
    assert np.allclose(gradient["weights"], (rows.T @ up - down.T @ again) / len(rows))
    assert np.allclose(gradient["visible_bias"], (rows - down).mean(axis=0))
    assert np.allclose(gradient["hidden_bias"], (up - again).mean(axis=0))


def test_a_lone_last_row_counts_as_one_row_of_a_full_batch(rows):
    def move(batch):
        learner = Learner(oracles.random_model(12, 3), ExactGradient(), 0.1)
        learner.step(batch)
        return learner.moves["weights"]

    singly = sum(move(Batch(rows[i : i + 1], weight=0.1)) for i in range(10))
    assert np.allclose(singly, move(Batch(rows[:10])))


def test_free_energy_is_right_for_huge_inputs_in_float32():
    model = Model(np.ones((2, 4)), np.zeros(2), np.array([100.0, -100, 1000, -1000]))
    visible = oracles.states(2)
    expected = -np.logaddexp(0, visible @ model.weights + model.hidden_bias).sum(axis=1)
    assert np.allclose(free_energy(model.to(Device("cpu")), visible.astype("f")), expected)


def test_twenty_units_are_enumerated_in_bounded_memory():
    blocks = [oracles.random_model(4, 2, seed) for seed in range(10)]
    weights = np.zeros((40, 20))
    for index, block in enumerate(blocks):
        weights[4 * index : 4 * index + 4, 2 * index : 2 * index + 2] = block.weights
    biases = (
        np.concatenate([b.parameters[n] for b in blocks]) for n in list(blocks[0].parameters)[1:]
    )
    tracemalloc.start()
    log_z = exact_log_partition(Model(weights, *biases).to(Device("cpu")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert log_z == pytest.approx(sum(map(oracles.log_z, blocks)), abs=1e-4)
    assert peak < 20e6  # all the states at once would take 250 MB


def test_larger_models_are_refused():
    with pytest.raises(ValueError, match="at most 20 units"):
        exact_log_partition(oracles.random_model(784, 21))
