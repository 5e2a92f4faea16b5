"""The joint model's posterior and gradients against enumeration, and the fitted offsets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import log_joint, models, random_model, states
from scipy.special import log_softmax, logsumexp

from rbm_nb.base.arrays import Device, Random, get_device, to_numpy
from rbm_nb.base.run import Batch, Run
from rbm_nb.guide.contrastive_divergence import (
    Binary,
    ExactGradient,
    Learner,
    Model,
    free_energy,
    phase_difference,
)
from rbm_nb.guide.discrimination import (
    DiscriminativeGradient,
    HybridGradient,
    fit_log_partitions,
    free_energy_by_entropy,
    free_energy_by_listing,
    label_log_probabilities,
)
from rbm_nb.guide.gaussian_units import Gaussian, LearnedGaussian
from rbm_nb.guide.softmax_units import Softmax
from rbm_nb.guide.unit_types import Blocks, Spin, model_for


def joint(n_inputs, n_classes, n_hidden, seed=0, scale=1.0, inputs=None, hidden=None):
    """A random joint model, and five labelled rows for it."""
    plain = random_model(n_inputs + n_classes, n_hidden, seed, scale)
    layer = Blocks([(inputs or Binary(), n_inputs), (Softmax(), n_classes)])
    rng = np.random.default_rng(seed)
    labels = np.eye(n_classes)[rng.integers(n_classes, size=5)]
    rows = np.hstack([rng.integers(2, size=(5, n_inputs)), labels])
    return Model(*plain.parameters.values(), layer, hidden or Binary()), rows


sizes = st.integers(1, 3), st.integers(1, 3), st.integers(1, 4), st.integers(0, 999)


@given(models)
def test_the_three_forms_of_the_free_energy_agree(model):
    visible, expected = states(len(model.visible_bias)), -logsumexp(log_joint(model), axis=1)
    for form in (free_energy, free_energy_by_listing, free_energy_by_entropy):
        assert np.allclose(form(model, visible), expected)
    guess = np.random.default_rng(0).random((len(visible), len(model.hidden_bias)))
    assert (free_energy_by_entropy(model, visible, guess) >= expected).all()


def test_saturated_units_leave_every_form_finite():
    model = Model(np.ones((2, 4)), np.ones(2), np.array([100, -100, 1000, -1000])).to(Device("cpu"))
    for form in (free_energy_by_listing, free_energy_by_entropy):
        assert form(model, np.ones((1, 2), np.float32)) == pytest.approx(-1106)


@given(*sizes, st.floats(0.1, 4))
def test_the_posterior_equals_enumeration(n_inputs, n_classes, n_hidden, seed, scale):
    model, _ = joint(n_inputs, n_classes, n_hidden, seed, scale)
    table = logsumexp(log_joint(model), axis=1).reshape(2**n_inputs, 2**n_classes)
    expected = log_softmax(table[:, 2 ** np.arange(n_classes)[::-1]], axis=1)
    assert np.allclose(label_log_probabilities(model, states(n_inputs)), expected)


def test_the_posterior_does_not_depend_on_the_number_of_rows():
    model, rows = joint(3, 4, 5000, scale=0.1)
    many = label_log_probabilities(model, np.tile(rows[:, :3], (9, 1)))
    assert np.allclose(many, np.tile(label_log_probabilities(model, rows[:, :3]), (9, 1)))
    assert label_log_probabilities(model, rows[:0, :3]).shape == (0, 4)


@pytest.mark.parametrize("hidden", [Binary(), Spin(), Gaussian(), Softmax()], ids=str)
@given(*sizes)
def test_the_gradient_equals_finite_differences(hidden, n_inputs, n_classes, n_hidden, seed):
    model, rows = joint(n_inputs, n_classes, n_hidden, seed, hidden=hidden)

    def objective():
        each = [np.hstack([rows[:, :n_inputs], [label] * 5]) for label in np.eye(n_classes)]
        everything = logsumexp([-free_energy(model, tried) for tried in each], axis=0)
        return (-free_energy(model, rows) - everything).mean()

    gradient = phase_difference(*DiscriminativeGradient()(model, Batch(rows), Random()))
    for name, parameter in model.parameters.items():
        for at in np.ndindex(parameter.shape):
            before = objective()
            parameter[at] += 1e-7
            assert gradient[name][at] == pytest.approx((objective() - before) / 1e-7, abs=1e-4)


@pytest.mark.parametrize("weight", [0, 0.3])
def test_the_hybrid_with_long_chains_adds_the_exact_generative_gradient(weight):
    model, rows = joint(3, 2, 3, scale=0.7)
    first, second, both = (
        phase_difference(*estimator(model, Batch(np.tile(rows, (2000, 1))), Random()))
        for estimator in (DiscriminativeGradient(), ExactGradient(), HybridGradient(weight, 15))
    )
    for name in both:
        assert np.allclose(both[name], first[name] + weight * second[name], atol=0.01)


def test_a_confident_float32_model_gives_finite_float32_phases():
    model, rows = joint(3, 3, 4, scale=500)
    for estimator in (DiscriminativeGradient(), HybridGradient(np.float64(0.1))):
        for phase in estimator(model.to(Device("cpu")), Batch(rows.astype(np.float32)), Random()):
            assert phase.visible.dtype == phase.hidden.dtype == np.float32
            assert np.isfinite(phase.hidden).all()


def test_discriminative_training_leaves_the_inputs_own_parameters_alone():
    model, rows = joint(3, 2, 4, inputs=LearnedGaussian())
    learner = Learner(model.to(Device("cpu")), DiscriminativeGradient(), 1.0)
    learner.step(Batch(rows.astype(np.float32)))
    assert np.allclose(learner.moves["log_sigma_0"], 0, atol=1e-6)
    assert np.allclose(learner.moves["visible_bias"][:3], 0, atol=1e-6)


def test_offsets_recover_log_z_and_the_priors():
    rng, prior = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    centers, log_z = np.array([-1.0, 0, 1]), np.array([900.0, -40, 3])
    labels = rng.choice(3, 20_000, p=prior)
    energies = (rng.normal(centers[labels])[:, None] - centers) ** 2 / 2 - log_z
    expected = log_z - np.log(prior)
    assert np.allclose(fit_log_partitions(energies, labels), expected - expected.mean(), atol=0.06)


def test_offsets_are_finite_when_the_classes_separate():
    energies = np.array([[0.0, 900], [0, 800], [0, 100], [0, 200]])
    offsets = fit_log_partitions(energies, [0, 0, 1, 1])
    assert (energies + offsets).argmin(axis=1).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda m, rows: label_log_probabilities(m, rows), "Leave out the label"),
        (lambda m, rows: label_log_probabilities(m, rows[0]), "shape"),
        (lambda m, rows: DiscriminativeGradient()(random_model(5, 2), Batch(rows), None), "end"),
        (lambda m, rows: HybridGradient(-1), "generative_weight"),
        (lambda m, rows: HybridGradient(0.1, 0), "gibbs_steps"),
        (lambda m, rows: fit_log_partitions(np.zeros((2, 3)), [0, 1]), "each of 0 to 2"),
        (lambda m, rows: fit_log_partitions(np.full((2, 2), np.nan), [0, 1]), "finite"),
        (lambda m, rows: free_energy_by_listing(random_model(5, 13), rows), "Use free_energy"),
        (lambda m, rows: free_energy_by_entropy(m.flipped(), rows), "binary hidden"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(*joint(3, 2, 4))


@pytest.mark.gpu
@pytest.mark.parametrize("estimator", [DiscriminativeGradient(), HybridGradient(0.1)], ids=str)
def test_replay_equals_eager_and_the_devices_agree(rows, estimator):
    data = np.hstack([rows, np.eye(3, dtype=np.float32)[np.arange(len(rows)) % 3]])

    def train(device, capture=False):
        layer = Blocks([(Binary(), 12), (Softmax(), 3)])
        model = model_for(data, 6, layer, scale=0.3, device=device)
        Run(Learner(model, estimator, 0.5), data, epochs=50, capture=capture).advance()
        return to_numpy(label_log_probabilities(model, device.put(rows)))

    replayed = train(get_device("gpu"), capture=True)
    assert np.array_equal(replayed, train(get_device("gpu")))
    assert np.abs(np.exp(replayed) - np.exp(train(Device("cpu")))).mean() < 0.02
