"""The first model and the check for stuck units, against enumeration."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, special

from rbm_nb.guide.contrastive_divergence import free_energy
from rbm_nb.guide.initial_values import base_rate_bias, initial_model, logit, stuck_units


@given(st.floats(1e-9, 1 - 1e-9))
def test_logit(probability):
    assert logit(probability) == pytest.approx(special.logit(probability), abs=1e-9)


@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 4))), st.floats(-4, 4))
def test_with_no_weights_each_unit_has_its_smoothed_frequency(data, hidden_bias):
    model = initial_model(data, 2, scale=0, hidden_bias=hidden_bias)
    states = oracles.states(data.shape[1])
    padded = np.vstack([data, states[0], states[-1]])
    assert np.allclose(np.exp(oracles.log_p(model, states)) @ states, padded.mean(axis=0))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, np.float64])
@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_matrix, sparse.csr_array, sparse.coo_array]
)
def test_constant_columns_are_finite_in_every_form(form, dtype):
    data = np.tile([[0, 1, 0], [0, 1, 1]], (500, 1)).astype(dtype)
    assert np.allclose(base_rate_bias(form(data)), [-np.log(1001), np.log(1001), 0])
    model = initial_model(form(data), 3)
    assert {array.dtype for array in model.parameters.values()} == {np.dtype(np.float32)}
    assert np.isfinite(free_energy(model, oracles.states(3))).all()


def test_weights_follow_the_scale_and_the_seed(rows):
    first, again, other = (initial_model(rows, 500, scale=0.3, seed=s).weights for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert first.std() == pytest.approx(0.3, rel=0.05) and abs(first.mean()) < 0.02


@given(oracles.models, st.floats(0.01, 0.5))
def test_stuck_units_agree_with_the_joint_distribution(model, margin):
    visible, hidden = map(oracles.states, model.weights.shape)
    on = special.softmax(oracles.log_joint(model), axis=1) @ hidden
    expected = (on < margin).all(axis=0) | (on > 1 - margin).all(axis=0)
    assert np.array_equal(stuck_units(model, visible, margin), expected)


@pytest.mark.parametrize("value", [255, -1, np.nan, np.inf])
def test_a_column_that_is_no_frequency_is_named(value):
    with pytest.raises(ValueError, match="Column 1 .* Scale the data"):
        base_rate_bias(np.tile([0.0, value], (5, 1)))


@pytest.mark.parametrize(
    "bad",
    [{"n_hidden": 0}, {"n_hidden": 2.5}, {"scale": -1}, {"scale": np.nan}, {"hidden_bias": np.inf}],
)
def test_bad_settings_are_named(rows, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        initial_model(rows, **{"n_hidden": 2, **bad})


def test_a_bad_shape_and_a_bad_margin_are_named(rows):
    with pytest.raises(ValueError, match="shape"):
        initial_model(rows[0], 2)
    with pytest.raises(ValueError, match="margin"):
        stuck_units(initial_model(rows, 2), rows, margin=0.9)
