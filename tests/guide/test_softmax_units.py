"""Chapter 13a: bad input, edge cases and GPU replay. The mathematics is in test_unit_contract."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from rbm_nb.base.arrays import Device, Random, to_numpy
from rbm_nb.base.run import DivergenceWarning, Run
from rbm_nb.guide.contrastive_divergence import (
    ContrastiveDivergence,
    Learner,
    exact_log_likelihood,
)
from rbm_nb.guide.softmax_units import Multinomial, Softmax, draw_counts, softmax
from rbm_nb.guide.unit_types import model_for


@pytest.mark.parametrize("bad", [0, -1, 2.5, True, "3"])
def test_sizes_and_draws_must_be_whole_numbers(bad):
    for make in (Softmax, Multinomial, lambda n: draw_counts(np.ones((1, 2)), n, Random(0))):
        with pytest.raises(ValueError, match="whole number"):
            make(bad)


def test_groups_must_fill_the_layer(rows):
    with pytest.raises(ValueError, match="12 units do not divide into groups of size 5"):
        model_for(rows, 3, Softmax(5))
    with pytest.raises(ValueError, match="3 units do not divide into groups of size 2"):
        model_for(rows, 3, Softmax(3), Softmax(2))


def test_numpy_integers_do_not_leak():
    unit = Multinomial(np.int64(4), np.int64(3))
    assert unit.mean(np.zeros((2, 6), np.float32)).dtype == np.float32
    assert unit.count_states(np.int64(300)) == 15**100


@given(seed=st.integers(0, 999), scale=st.sampled_from([1, 100, 1e30]))
def test_softmax_matches_scipy_at_any_scale(seed, scale):
    x = (scale * np.random.default_rng(seed).normal(size=(3, 5))).astype(np.float32)
    assert np.allclose(softmax(x), special.softmax(x.astype(float), axis=-1), atol=1e-6)


@given(cases=st.integers(0, 5), size=st.integers(1, 6), draws=st.integers(1, 9))
def test_every_group_gets_its_draws(cases, size, draws):
    unit, x = Multinomial(draws, size), np.random.default_rng(0).normal(size=(cases, 2 * size))
    states = unit.sample(5 * x, Random(0))
    assert states.shape == x.shape and (unit.groups(states).sum(axis=-1) == draws).all()


@pytest.mark.parametrize("dart, option", [(0, 1), (1 - 2**-24, 2)])
def test_the_extreme_darts_stay_in_their_row_and_miss_impossible_options(dart, option):
    random = SimpleNamespace(uniform=lambda shape: np.full(shape, dart, np.float32))
    counts = draw_counts(np.tile(np.float32([0, 0.3, 0.7, 0]), (200_000, 1)), 2, random)
    assert (counts == 2 * np.eye(4)[option]).all()


def test_a_category_never_seen_keeps_a_finite_score():
    model = model_for(np.eye(3)[[0, 1] * 50], 2, Softmax())
    assert -10 < exact_log_likelihood(model, np.eye(3)[2:]) < -4


def test_divergence_is_reported_and_undone():
    counts = np.random.default_rng(0).multinomial(50, [0.2] * 5, 100)
    model = model_for(counts, 4, Multinomial(50), Softmax())
    with pytest.warns(DivergenceWarning):
        Run(Learner(model, ContrastiveDivergence(), 1e38), counts, epochs=10_000).advance()
    assert np.isfinite(model.weights).all()


@pytest.mark.gpu
@pytest.mark.parametrize("visible", [Softmax(3), Multinomial(5), Multinomial(4, 6)])
@pytest.mark.parametrize("hidden", [None, Softmax(), Multinomial(2, 2)])
def test_groups_replay_and_the_devices_agree(visible, hidden):
    x = np.random.default_rng(0).normal(size=(130, 12)).astype(np.float32)
    data, gpu = visible.sample(x, Random(0)), Device("gpu")

    def train(capture):
        learner = Learner(
            model_for(data, 4, visible, hidden, device=gpu), ContrastiveDivergence(), 0.05
        )
        Run(learner, data, batch_size=20, epochs=5, capture=capture).advance()
        return learner.model

    replayed, eager = train(True), train(False)
    for name, parameter in eager.parameters.items():
        assert np.array_equal(to_numpy(replayed.parameters[name]), to_numpy(parameter))
    on_cpu = exact_log_likelihood(eager.to(Device("cpu")), data)
    assert exact_log_likelihood(eager, gpu.put(data)) == pytest.approx(on_cpu, abs=1e-3)
    drawn = visible.sample(gpu.put(np.tile(x[0], (40_000, 1))), Random(0, gpu))
    assert np.allclose(to_numpy(drawn).mean(axis=0), visible.mean(x[0]), atol=0.03)


@pytest.mark.parametrize("name", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_each_row_may_use_its_own_number_of_draws(name):
    device, used = Device(name), np.tile([[0], [1], [5]], (2000, 1))
    probability = device.put(np.tile([0.2, 0.8], (6000, 1)))
    counts = to_numpy(draw_counts(probability, 5, Random(0, device), device.put(used)))
    assert np.array_equal(counts.sum(axis=1, keepdims=True), used)
    assert counts[:, 0].sum() / used.sum() == pytest.approx(0.2, abs=0.02)
