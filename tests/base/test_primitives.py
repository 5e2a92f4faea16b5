"""Fused and reordered primitives against the plain expressions, and bundles against parts."""

from types import SimpleNamespace

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbm_nb.base.arrays import (
    Device,
    Random,
    add_each,
    add_scaled,
    affine,
    concatenate,
    logistic,
    matmul,
    to_numpy,
)
from rbm_nb.base.run import Run
from rbm_nb.beyond.centering import Centering
from rbm_nb.beyond.speed import BundleLearner, bundle
from rbm_nb.guide.collecting_statistics import CDVariant
from rbm_nb.guide.contrastive_divergence import Binary, Learner
from rbm_nb.guide.momentum import Momentum
from rbm_nb.guide.varieties_of_cd import PersistentCD
from rbm_nb.guide.weight_decay import L2Decay

on_both = pytest.mark.parametrize(
    "device",
    [Device("cpu"), pytest.param(Device("gpu"), marks=pytest.mark.gpu)],
    ids=["cpu", "gpu"],
)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@on_both
@pytest.mark.parametrize("n_rows", [1, 32, 33])
def test_products_with_a_large_transpose(device, n_rows):
    a, b, bias = normal(n_rows, 300), normal(500, 300), normal(500)
    found = affine(device.put(a), device.put(b).T, device.put(bias))
    assert found.flags.c_contiguous
    assert np.allclose(to_numpy(found), a.astype(float) @ b.T + bias, atol=1e-3)
    assert affine(a, b.T, bias.astype(float)).dtype == float


@on_both
def test_products_of_stacks(device):
    a, b = normal(3, 5, 7), normal(3, 4, 7)
    assert np.allclose(to_numpy(matmul(device.put(a), device.put(b).mT)), a @ b.mT, atol=1e-5)
    assert np.allclose(to_numpy(matmul(device.put(a.mT).mT, device.put(b.mT))), a @ b.mT, atol=1e-5)


@on_both
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("count", [1, 9, 30])
def test_any_number_of_arrays_can_be_joined_in_a_step(device, axis, count):
    parts = [np.moveaxis(normal(k % 4, 2, 3) + k, 0, axis) for k in range(1, count + 1)]
    there, expected = [device.put(part) for part in parts], np.concatenate(parts, axis)
    total = device.put(0 * expected)
    joiner = SimpleNamespace(device=device, step=lambda _: total.__iadd__(concatenate(there, axis)))
    Run(joiner, normal(1, 1)).advance(2)
    assert np.array_equal(to_numpy(total), 2 * expected)


@on_both
def test_joining_promotes_types_and_never_broadcasts(device):
    assert concatenate([device.put([1]), device.put([2], float)]).dtype == float
    with pytest.raises(ValueError):
        concatenate([device.put(normal(3, 2)), device.put(normal(1, 2))], axis=1)


@on_both
def test_the_fused_draw_is_the_plain_one(device):
    x = device.put(5 * normal(100, 70))
    fused, plain = Random(3, device).bernoulli_logit(x), Random(3, device).bernoulli(logistic(x))
    assert np.array_equal(to_numpy(fused), to_numpy(plain)) and 0.4 < float(fused.mean()) < 0.6


def test_a_subclass_of_binary_is_drawn_from_its_own_mean():
    class AlwaysOn(Binary):
        def mean(self, total_input):
            return np.ones_like(total_input)

    assert AlwaysOn().sample(np.full((3, 4), -9.0), Random(0)).all()


@on_both
@pytest.mark.parametrize("count", [1, 3, 4])
def test_the_fused_updates_are_the_plain_ones(device, count):
    arrays = [normal(*shape) for shape in [(7, 5), (7,), (5,), (2,)][:count]]
    targets, amounts = ([device.put(k * a) for a in arrays] for k in (1, 2))
    add_each(targets, amounts)
    add_scaled(targets[0], device.xp.full((), -0.5, np.float32), amounts[0])
    for target, array, factor in zip(targets, arrays, [2, 3, 3, 3], strict=False):
        assert np.allclose(to_numpy(target), factor * array, atol=1e-6)


@on_both
@given(st.lists(st.tuples(st.floats(0.01, 0.2), st.floats(0, 0.1)), min_size=1, max_size=3))
def test_a_bundle_makes_each_models_own_updates(rows, device, settings):
    no_coins = CDVariant(sample_hidden=False, sample_visible=False)
    models = [oracles.random_model(12, 3, seed=s).to(device) for s in range(len(settings))]
    stages = [Centering(), Momentum(0.5)]
    learner = BundleLearner(bundle(models), no_coins, *zip(*settings, strict=True), stages=stages)
    Run(learner, rows, batch_size=50).advance(7)
    for model, (rate, decay), found in zip(models, settings, learner.models(), strict=True):
        alone = Learner(model, no_coins, rate, stages=[stages[0], L2Decay(decay), stages[1]])
        Run(alone, rows, batch_size=50).advance(7)
        for name, array in model.parameters.items():
            assert np.allclose(to_numpy(array), to_numpy(found.parameters[name]), atol=1e-4)


@on_both
def test_a_bundles_chains_follow_their_own_models(rows, device):
    models = [oracles.random_model(12, 3, seed=seed) for seed in range(2)]
    chains = PersistentCD(n_chains=4000)
    Run(BundleLearner(bundle(models).to(device), chains, [0, 0], [0, 0]), rows).advance(60)
    for model, states in zip(models, to_numpy(chains.chains), strict=True):
        joint = np.exp(oracles.log_joint(model))
        expected = joint.sum(axis=0) / joint.sum() @ oracles.states(3)
        assert np.abs(states.mean(axis=0) - expected).max() < 0.04


def test_no_draw_lets_an_impossible_event_happen():
    """One such event gave a default model of 1,000 columns a log Z that was 134 nats too high."""
    twins, never = (Random(0), Random(0)), logistic(np.full(2**20, -500, np.float32))
    least = min(twins[0].uniform(never.shape).min() for _ in range(64))
    assert 0 < least < 2**-24, "these draws include one whose 24 bits are all 0"
    assert not any(twins[1].bernoulli(never).any() for _ in range(64))
