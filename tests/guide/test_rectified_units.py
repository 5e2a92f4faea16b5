"""Binomial and rectified units at their edges. test_unit_contract.py checks their mathematics."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbm_nb.base.arrays import Device, Random, to_numpy
from rbm_nb.base.run import Run
from rbm_nb.guide.contrastive_divergence import (
    Binary,
    ContrastiveDivergence,
    Learner,
    exact_log_likelihood,
    exact_log_partition,
    free_energy,
)
from rbm_nb.guide.gaussian_units import Gaussian
from rbm_nb.guide.monitoring_progress import reconstruction_error
from rbm_nb.guide.rectified_units import Binomial, Rectified, why_no_likelihood
from rbm_nb.guide.unit_types import Blocks, base_bias_for, model_for

RECTIFIED = [Rectified(), Rectified("unit")]
every_noise = pytest.mark.parametrize("unit", RECTIFIED, ids=repr)


@pytest.mark.parametrize("copies", [0, -1, 2.5, True, "3", None])
def test_bad_copies_are_refused(copies):
    with pytest.raises(ValueError, match="copies must be a whole number"):
        Binomial(copies)


def test_a_bad_noise_is_refused():
    with pytest.raises(ValueError, match='"logistic" or "unit"'):
        Rectified("gaussian")


def test_one_copy_is_a_binary_unit():
    x, one = Random(1).normal((20, 3)), Binomial(1)
    assert np.array_equal(drawn := one.sample(x, Random(0)), Binary().sample(x, Random(0)))
    assert np.allclose(one.log_partition(x), Binary().log_partition(x))
    assert np.allclose(one.base_energy(drawn), 0)


def test_an_impossible_count_has_no_probability():
    assert (Binomial(3).base_energy(np.array([[4.0], [-1]])) == math.inf).all()


def test_a_wide_binomial_layer_is_counted_without_overflow():
    assert Binomial(np.int8(127)).count_states(np.int64(100)) == 128**100
    with pytest.raises(ValueError, match="too long a sum"):
        exact_log_partition(model_for(np.ones((3, 40)), 40, Binomial(9), Binomial(9)))


@pytest.mark.parametrize("unit", [Binomial(3), *RECTIFIED], ids=repr)
def test_constant_columns_get_finite_biases_and_negative_ones_an_error(unit):
    assert np.isfinite(base_bias_for(np.tile([0.0, 3], (100_000, 1)), unit)).all()
    with pytest.raises(ValueError, match="Column 1"):
        base_bias_for(np.tile([1.0, -1], (50, 1)), unit)


@every_noise
def test_huge_inputs_are_rectified(unit):
    x = np.float32([[-1e15, -1000, -100, 100, 1000, 1e15]])
    assert np.allclose(unit.mean(x), np.maximum(x, 0))
    assert np.allclose(unit.sample(x, Random(0)), np.maximum(x, 0), rtol=0.06)


@every_noise
@given(mean=st.floats(1e-4, 1e4))
def test_input_for_inverts_the_mean(unit, mean):
    assert unit.mean(unit.input_for(np.array([mean]))) == pytest.approx(mean, rel=0.01)


@pytest.mark.parametrize("layer", ["visible", "hidden"])
@pytest.mark.parametrize("unit", [Binomial(3), *RECTIFIED], ids=repr)
def test_they_learn_in_either_layer(rows, unit, layer):
    data = 3 * rows if layer == "visible" else rows
    model = model_for(data, 6, **{"visible": Binary(), layer: unit})
    Run(Learner(model, ContrastiveDivergence(), 0.05), data, batch_size=26, epochs=120).advance()
    assert reconstruction_error(model, data) < 0.5 * data.var(axis=0).sum()


@pytest.mark.parametrize("layer", ["visible", "hidden"])
def test_one_rectified_block_is_enough_to_lose_the_likelihood(rows, layer):
    mixed = Blocks([(Binary(), 11), (Rectified(), 1)])
    model = model_for(rows, 12, **{"visible": Binary(), layer: mixed})
    assert "no energy" in why_no_likelihood(model)
    with pytest.raises(ValueError, match="no energy"):
        exact_log_likelihood(model, rows)


def test_a_diverged_gaussian_model_is_given_a_reason(rows):
    model = model_for(rows, 3, Gaussian(), Gaussian())
    model.weights[0, 0] = math.nan
    assert "no distribution" in why_no_likelihood(model)


@pytest.mark.gpu
@pytest.mark.parametrize("unit", [Binomial(3), *RECTIFIED], ids=repr)
def test_gpu_replay_equals_eager_and_the_devices_agree(rows, unit):
    gpu = Device("gpu")

    def train(capture):
        model = model_for(rows, 4, unit, unit, device=gpu)
        learner = Learner(model, ContrastiveDivergence(), 0.01)
        Run(learner, rows, batch_size=20, epochs=5, capture=capture).advance()
        return model

    replayed, eager = train(True), train(False)
    for name, array in eager.parameters.items():
        assert np.array_equal(to_numpy(array), to_numpy(replayed.parameters[name]))
    x = np.float32([[-1000, -3, 0, 1, 1000]])
    assert np.allclose(to_numpy(unit.mean(gpu.put(x))), unit.mean(x), atol=1e-5)
    drawn = to_numpy(unit.sample(gpu.put(np.tile(x, (40_000, 1))), Random(0, gpu)))
    assert np.allclose(drawn.mean(axis=0, dtype=float), unit.mean(x), atol=0.03)
    if why_no_likelihood(eager) is None:
        there = to_numpy(free_energy(eager, gpu.put(rows)))
        assert np.allclose(there, free_energy(eager.to(Device("cpu")), rows), atol=1e-3)
