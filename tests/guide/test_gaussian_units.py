"""Gaussian units at their edges. test_unit_contract.py checks their mathematics."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rbm_nb import RBM
from rbm_nb.base import datasets
from rbm_nb.base.arrays import Device, Random, to_numpy
from rbm_nb.base.run import Batch, DivergenceWarning, Run
from rbm_nb.beyond.centering import Centering
from rbm_nb.guide.collecting_statistics import guide_statistics
from rbm_nb.guide.contrastive_divergence import (
    Binary,
    ContrastiveDivergence,
    Learner,
    Model,
    exact_log_likelihood,
    free_energy,
)
from rbm_nb.guide.gaussian_units import (
    Gaussian,
    LearnedGaussian,
    gaussian_coupling,
    gaussian_log_partition,
)
from rbm_nb.guide.unit_types import Blocks, model_for
from rbm_nb.guide.varieties_of_cd import PersistentCD


def normal(*shape):
    return Random(0).normal(shape)


@pytest.mark.parametrize("sigma", [0, -1, math.nan, math.inf, "1", None, [1, 2], np.ones(2)])
def test_a_bad_sigma_is_refused(sigma):
    with pytest.raises(ValueError, match="sigma must be one number above 0"):
        Gaussian(sigma)


@pytest.mark.parametrize("floor", [0, -1, math.nan, math.inf])
def test_a_bad_floor_is_refused(floor):
    with pytest.raises(ValueError, match="floor"):
        LearnedGaussian(floor=floor)


def test_log_sigma_is_one_number_or_one_for_each_unit():
    for start in (-1, [-1, -1, -1], np.full(3, -1.0)):
        sigma = model_for(normal(9, 3), 2, LearnedGaussian(start)).visible.sigma
        assert sigma.dtype == np.float32 and np.allclose(sigma, [math.exp(-1)] * 3)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        model_for(normal(9, 3), 2, LearnedGaussian([0, 0]))


def test_a_numpy_sigma_keeps_float32():
    assert Gaussian(np.float64(0.5)).sample(normal(2, 3), Random(0)).dtype == np.float32


def test_training_leaves_the_given_unit_alone():
    unit, data = LearnedGaussian(np.zeros(3, np.float32)), 3 * normal(50, 3)
    Learner(model := model_for(data, 2, unit), ContrastiveDivergence(), 0.1).step(Batch(data))
    assert model.visible.log_sigma.all() and not unit.log_sigma.any()


@pytest.mark.parametrize("scale", [1e-4, 0])
def test_the_noise_of_a_flat_column_shrinks_but_stays_above_the_floor(scale):
    data = normal(200, 4) * np.float32([1, 1, 1, scale])
    model = model_for(data, 3, LearnedGaussian(floor=0.2))
    run = Run(Learner(model, PersistentCD(), 0.3), data, epochs=300).advance()
    assert run.stopped is None and np.isfinite(exact_log_likelihood(model, data))
    assert model.visible.sigma[3] == pytest.approx(0.2) and model.visible.sigma[:3].min() > 0.6


def test_an_outlier_moves_the_noise_by_at_most_five_per_cent():
    model, batch = model_for(normal(50, 2), 2, LearnedGaussian()), normal(50, 2)
    batch[0, 0] = 1e4
    Learner(model, PersistentCD(), 0.1).step(Batch(batch))
    assert model.visible.log_sigma[0] == pytest.approx(0.05)


def test_noiseless_reconstructions_do_not_inflate_the_noise():
    data = 0.5 * normal(2000, 2)
    model = model_for(data, 1, LearnedGaussian())
    Run(Learner(model, guide_statistics(), 0.2), data, epochs=30).advance()
    assert np.allclose(model.visible.sigma, 0.5, atol=0.05)


def test_a_blow_up_names_the_rate_and_keeps_finite_parameters():
    model = model_for(data := normal(200, 20), 64, Gaussian())
    with pytest.warns(DivergenceWarning, match="learning_rate=1"):
        Run(Learner(model, guide_statistics(), 1.0), data, epochs=100).advance()
    assert all(np.isfinite(array).all() for array in model.parameters.values())


@given(seed=st.integers(0, 999), coupling=st.floats(0, 0.999))
def test_two_gaussian_layers_give_one_gaussian_up_to_the_edge(seed, coupling):
    rng = np.random.default_rng(seed)
    sigma, weights = rng.uniform(0.3, 2, 4), rng.normal(size=(4, 2))
    weights *= coupling / np.linalg.norm(sigma[:, None] * weights * 0.5, 2)
    a, b, rows = rng.normal(size=4), rng.normal(size=2), rng.normal(size=(3, 4))
    model = Model(weights, a, b, LearnedGaussian(np.log(sigma)), Gaussian(0.5))
    assert gaussian_coupling(model) == pytest.approx(coupling)
    covariance = np.linalg.inv(np.diag(sigma**-2) - 0.25 * weights @ weights.T)
    truth = stats.multivariate_normal(covariance @ (a + 0.25 * weights @ b), covariance)
    assert np.allclose(
        -free_energy(model, rows) - gaussian_log_partition(model), truth.logpdf(rows)
    )


def test_only_weights_between_gaussian_units_count_as_coupling():
    weights, zeros = np.array([[9.0, 9], [9, 0.25]]), np.zeros(2)
    mixed = Blocks([(Binary(), 1), (Gaussian(), 1)])
    assert gaussian_coupling(Model(weights, zeros, zeros, Gaussian())) == 0
    assert gaussian_coupling(model := Model(weights, zeros, zeros, mixed, mixed)) == 0.25
    with pytest.raises(ValueError, match="throughout both layers"):
        gaussian_log_partition(model)


@pytest.mark.parametrize("weight", [1, -1, math.inf, math.nan])
def test_there_is_no_partition_function_from_a_coupling_of_one(weight):
    model = Model(np.array([[weight]]), np.zeros(1), np.zeros(1), Gaussian(), Gaussian())
    with pytest.raises(ValueError, match="Z is infinite"):
        gaussian_log_partition(model)


@pytest.mark.parametrize("recipe", ["auto", "guide"])
def test_the_estimator_is_indifferent_to_the_scale_of_the_data(recipe):
    narrow = np.random.default_rng(0).uniform(-1, 1, (200, 10))
    small, large = (
        RBM(4, visible="gaussian", recipe=recipe, epochs=5, random_state=0).fit(data)
        for data in (narrow, 100 * narrow + 50)
    )
    scores = large.score_samples(wide := 100 * narrow[:14] + 50)
    assert np.allclose(scores, small.score_samples(narrow[:14]) - 10 * math.log(100), atol=0.05)
    for size in (1, 7):
        pieces = [large.score_samples(wide[at : at + size]) for at in range(0, 14, size)]
        assert np.allclose(np.concatenate(pieces), scores, atol=1e-3)


def test_black_and_white_pixels_are_pointed_to_binary_units():
    with pytest.warns(UserWarning, match='visible="binary"'):
        RBM(4, visible="gaussian", epochs=1, random_state=0).fit(datasets.bars_and_stripes(4))


@pytest.mark.gpu
@pytest.mark.parametrize("estimator", [PersistentCD, guide_statistics])
@pytest.mark.parametrize("hidden", [Binary(), Gaussian()], ids=repr)
@pytest.mark.parametrize("visible", [Gaussian(0.7), LearnedGaussian()], ids=repr)
def test_gpu_replay_equals_eager_and_the_devices_agree(visible, hidden, estimator):
    data, gpu = normal(130, 6), Device("gpu")

    def train(capture):
        model = model_for(data, 4, visible, hidden, device=gpu)
        learner = Learner(model, estimator(), 0.01, stages=[Centering()])
        Run(learner, data, batch_size=20, epochs=5, capture=capture).advance()
        return model

    replayed, eager = train(True), train(False)
    for name, array in eager.parameters.items():
        assert np.array_equal(to_numpy(array), to_numpy(replayed.parameters[name]))
    on_cpu = eager.to(Device("cpu"))
    there = to_numpy(free_energy(eager, gpu.put(data)))
    assert np.allclose(there, free_energy(on_cpu, data), atol=1e-3)
    assert gaussian_coupling(eager) == pytest.approx(gaussian_coupling(on_cpu), abs=1e-5)
