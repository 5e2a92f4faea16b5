"""Chapter 13: bad input, edge cases and GPU replay. The mathematics is in test_unit_contract."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from rbm_nb.base.arrays import Device, Random, to_numpy
from rbm_nb.base.run import Run
from rbm_nb.guide.contrastive_divergence import (
    Binary,
    ContrastiveDivergence,
    Learner,
    exact_log_likelihood,
)
from rbm_nb.guide.gaussian_units import Gaussian, LearnedGaussian
from rbm_nb.guide.initial_values import initial_model
from rbm_nb.guide.softmax_units import Softmax
from rbm_nb.guide.unit_types import Blocks, Spin, base_bias_for, blocks_of, model_for

MIXED = Blocks([(Binary(), 2), (Spin(), 2), (Softmax(), 3), (LearnedGaussian(), 2)])


@pytest.mark.parametrize(
    "parts, message",
    [
        ([], "pairs"),
        (Spin(), "pairs"),
        ([Spin(), 3], "pairs"),
        ([(3, Spin())], "pairs"),
        ([("spin", 3)], "pairs"),
        ([(Spin, 3)], "Spin is a class"),
        ([(Spin(), 0)], "whole number"),
        ([(Spin(), 2.0)], "whole number"),
        ([(Softmax(3), 4)], "do not divide"),
    ],
)
def test_bad_blocks_are_refused(parts, message):
    with pytest.raises(ValueError, match=message):
        Blocks(parts)


def test_blocks_must_fill_the_layer(rows):
    with pytest.raises(ValueError, match="9 units in all, but the layer has 12"):
        model_for(rows, 3, MIXED)
    with pytest.raises(ValueError, match="9 units in all, but the layer has 12"):
        MIXED.mean(rows)


def test_nested_and_zipped_blocks_are_flattened():
    inner = Blocks(zip([Binary(), Spin()], np.array([2, 3]), strict=True))
    nested = Blocks([(inner, 5), (Gaussian(), 1)])
    assert nested == Blocks([(Binary(), 2), (Spin(), 3), (Gaussian(), 1)])
    assert [at for _, at in blocks_of(nested, 6)] == [slice(0, 2), slice(2, 5), slice(5, 6)]


def test_a_huge_count_of_states_neither_wraps_nor_overflows():
    assert Blocks([(Spin(), np.int64(2000)), (Binary(), 1)]).count_states(2001) == 2**2001
    assert Blocks([(Spin(), 2000), (Gaussian(), 1)]).count_states(2001) == math.inf


@pytest.mark.parametrize("unit, message", [("spin", "type of unit"), (Spin, "is a class")])
def test_what_is_not_a_unit_is_refused_in_either_layer(rows, unit, message):
    for layers in ((unit, Binary()), (Binary(), unit)):
        with pytest.raises(ValueError, match=message):
            model_for(rows, 3, *layers)


def test_hidden_units_cannot_have_parameters(rows):
    with pytest.raises(ValueError, match="cannot be learned"):
        model_for(rows, 3, Binary(), Blocks([(Spin(), 2), (LearnedGaussian(), 1)]))


@pytest.mark.parametrize("value", [255, -255, np.inf])
def test_an_impossible_mean_names_its_column_and_block(value):
    data = np.zeros((5, 9))
    data[:, 3] = value
    with pytest.raises(ValueError, match=r"Column 3 has a mean that Spin\(\) cannot"):
        base_bias_for(data, MIXED)


def test_one_row_must_still_be_a_matrix():
    with pytest.raises(ValueError, match=r"\(cases, visible\)"):
        base_bias_for(np.zeros(3), Spin())


@given(n_cases=st.integers(0, 50))
def test_constant_and_missing_columns_get_finite_biases(n_cases):
    data = np.tile([0, 1, -1, np.nan, 1, 0, 0, 5, np.nan], (n_cases, 1))
    bias = base_bias_for(data, MIXED)
    assert np.isfinite(bias).all() and bias[3] == bias[8] == 0


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, lambda x: x.astype(bool)])
def test_binary_units_start_as_in_chapter_8(rows, form):
    ours, theirs = model_for(form(rows), 3, Binary()), initial_model(rows, 3)
    assert all(np.allclose(ours.parameters[k], p) for k, p in theirs.parameters.items())


def test_four_methods_are_enough_to_train(rows):
    @dataclass(frozen=True)
    class Bare:
        mean, sample = Binary.mean, Binary.sample
        log_partition, base_energy = Binary.log_partition, Binary.base_energy

    model = model_for(rows, 3, Blocks([(Bare(), 12)]), Bare())
    assert not model.visible_bias.any()
    as_binary = replace(model, hidden=Binary())  # it shares the arrays, and can list its states
    before = exact_log_likelihood(as_binary, rows)
    Run(Learner(model, ContrastiveDivergence(), 0.5), rows, epochs=100).advance()
    assert exact_log_likelihood(as_binary, rows) > before + 1


@pytest.mark.gpu
@pytest.mark.parametrize("hidden", [Spin(), Blocks([(Spin(), 2), (Binary(), 2)])])
def test_blocks_replay_and_the_devices_agree(hidden):
    x = np.random.default_rng(0).normal(size=(130, 9)).astype(np.float32)
    data, gpu = MIXED.sample(x, Random(0)), Device("gpu")

    def train(capture):
        learner = Learner(
            model_for(data, 4, MIXED, hidden, device=gpu), ContrastiveDivergence(), 0.02
        )
        Run(learner, data, batch_size=20, epochs=5, capture=capture).advance()
        return learner.model

    replayed, eager = train(True), train(False)
    for name, parameter in eager.parameters.items():
        assert np.array_equal(to_numpy(replayed.parameters[name]), to_numpy(parameter))
    on_cpu = exact_log_likelihood(eager.to(Device("cpu")), data)
    assert exact_log_likelihood(eager, gpu.put(data)) == pytest.approx(on_cpu, abs=1e-3)
