"""Chapter 17's imputation and its three ways of training, against enumeration and closed forms."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import random_model, states
from scipy import sparse, special
from sklearn.impute import KNNImputer

from rbm_nb import RBM, datasets
from rbm_nb.base.arrays import Random, get_device, to_numpy
from rbm_nb.base.run import Batch, Run
from rbm_nb.guide.contrastive_divergence import (
    Binary,
    ContrastiveDivergence,
    Learner,
    Model,
    phase_difference,
)
from rbm_nb.guide.gaussian_units import Gaussian, LearnedGaussian
from rbm_nb.guide.mini_batches import Shuffled
from rbm_nb.guide.missing_values import DrawnLabels, LearnedValues, MaskedCD, impute, impute_masked
from rbm_nb.guide.rectified_units import Binomial, Rectified
from rbm_nb.guide.softmax_units import Multinomial, Softmax
from rbm_nb.guide.unit_types import Blocks, Spin, model_for
from rbm_nb.guide.varieties_of_cd import PersistentCD

NAN = np.nan
MIXED = Blocks([(Binary(), 1), (Spin(), 1), (Binomial(2), 1), (Softmax(), 3), (Multinomial(5), 3)])
EVERY = Blocks([*MIXED.parts, (Gaussian(0.5), 1), (LearnedGaussian(), 2), (Rectified(), 1)])
ROWS = [
    [NAN] * 9,
    [1, NAN, NAN, NAN, NAN, NAN, 1, 2, 2],
    [NAN, -1, 2, 0, NAN, NAN, 2, NAN, NAN],
    [0, 1, NAN, NAN, 1, NAN, NAN, 0, NAN],
    [0, 1, 1, 0, 0, NAN, NAN, 5, NAN],
]


def mixed_states():
    """Every state of MIXED, and the log of its number of arrangements."""
    counts = [c for c in product(range(6), repeat=3) if sum(c) == 5]
    parts = product([0, 1], [-1, 1], [0, 1, 2], np.eye(3), counts)
    listed = np.array([np.hstack(part) for part in parts])
    return listed, np.log(special.comb(2, listed[:, 2])) - special.gammaln(listed[:, 6:] + 1).sum(1)


def conditional_mean(model, row, listed, log_ways=0.0):
    w, a, b = model.weights, model.visible_bias, model.hidden_bias
    log_weight = log_ways + listed @ a + np.logaddexp(0, listed @ w + b).sum(axis=1)
    fits = ((listed == row) | np.isnan(row)).all(axis=1)
    return special.softmax(log_weight[fits]) @ listed[fits]


def gappy(seed=0, cases=60):
    """Rows for EVERY, with 30% of the entries missing."""
    rng = np.random.default_rng(seed)
    rows = EVERY.sample(rng.normal(size=(cases, 13)).astype(np.float32), Random(seed))
    return np.where(rng.random(rows.shape) < 0.3, NAN, rows).astype(np.float32)


WAYS = {
    "drawn": lambda data: (PersistentCD(n_chains=10), [LearnedValues(data)]),
    "rule 26": lambda data: (ContrastiveDivergence(), [LearnedValues(data, 0.3)]),
    "masked": lambda data: (MaskedCD(2), []),
}


def new_run(data, way, device="cpu", **options):
    estimator, stages = WAYS[way](data)
    model = model_for(gappy(), 5, EVERY, device=get_device(device))
    learner = Learner(model, estimator, 0.02, stages=stages)
    return Run(learner, data, batch_size=16, order=Shuffled(), **options)


def parameters(run):
    return np.concatenate([to_numpy(p).ravel() for p in run.learner.model.parameters.values()])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.lists(st.sampled_from([0, 1, NAN]), min_size=4, max_size=4))
def test_binary_imputation_matches_enumeration(seed, row):
    model = random_model(4, 3, seed)
    filled = impute(model, np.tile(row, (200, 1)), Random(seed), 100).mean(axis=0)
    np.testing.assert_allclose(filled, conditional_mean(model, np.array(row), states(4)), atol=0.02)


@pytest.mark.parametrize("row", ROWS)
def test_discrete_blocks_match_enumeration(row):
    model, rows = replace(random_model(9, 3, 1, 0.6), visible=MIXED), np.tile(row, (300, 1))
    exact = conditional_mean(model, rows[0], *mixed_states())
    np.testing.assert_allclose(impute(model, rows, Random(), 80).mean(axis=0), exact, atol=0.03)

    rows = np.tile(row, (5000, 1)).astype(np.float32)
    stage = LearnedValues(rows)
    learner = Learner(model, ContrastiveDivergence(), 0.0, stages=[stage])
    for _ in range(15):
        drawn = stage.adjust_batch(learner, Batch(rows, np.arange(5000))).values
    np.testing.assert_allclose(drawn.mean(axis=0), exact, atol=0.07)
    assert (drawn[:, 3:6].sum(axis=1) == 1).all() and (drawn[:, 6:].sum(axis=1) == 5).all()


def test_gaussian_imputation_matches_the_mixture():
    model = replace(random_model(2, 3, 2, 0.7), visible=Gaussian(0.8))
    hidden, x = states(3), model.visible_input(states(3))
    log_weight = hidden @ model.hidden_bias + 1.5 * x[:, 0] + (0.8 * x[:, 1]) ** 2 / 2
    filled = impute(model, np.tile([1.5, NAN], (200, 1)), Random())
    exact = special.softmax(log_weight) @ (0.64 * x[:, 1])
    assert filled[:, 1].mean() == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("fill", [impute_masked, lambda m, rows: impute(m, rows, Random(), 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_observed_entries_are_untouched_and_bad_rows_are_refused(fill, dtype):
    model, rows = model_for(gappy(), 5, EVERY, scale=0.3), gappy(1).astype(dtype)
    rows[:, 9] /= 3
    before, seen = rows.copy(), ~np.isnan(rows)
    filled = fill(model, rows)
    assert filled.dtype == dtype and np.isfinite(filled).all()
    assert np.array_equal(filled[seen], rows[seen]) and np.array_equal(rows, before, equal_nan=True)
    np.testing.assert_allclose(filled[:, 6:9].sum(axis=1), 5, rtol=1e-5)
    assert fill(model, rows[:0]).shape == (0, 13)
    with pytest.raises(ValueError, match=r"\(cases, 13\)"):
        fill(model, rows[0])
    with pytest.raises(ValueError, match="infinity"):
        fill(model, np.full((1, 13), np.inf))


def test_bad_settings_are_refused():
    model = model_for(gappy(), 5, EVERY)
    with pytest.raises(ValueError, match="steps"):
        impute(model, gappy(), Random(), 0)
    with pytest.raises(ValueError, match="steps"):
        MaskedCD(0)
    with pytest.raises(ValueError, match="rate"):
        LearnedValues(gappy(), 2)
    with pytest.raises(ValueError, match="dense"):
        LearnedValues(sparse.csr_array(gappy()))
    with pytest.raises(ValueError, match="row numbers"):
        Learner(model, MaskedCD(), 0.1, stages=[LearnedValues(gappy())]).step(Batch(gappy()))


@pytest.mark.parametrize("label", [[NAN] * 3, [NAN, 0, NAN], [0, 1, 0]])
def test_labels_are_drawn_from_the_exact_conditional(label):
    model = replace(random_model(5, 3, 4, 0.5), visible=Blocks([(Binary(), 2), (Softmax(), 3)]))
    rows, stage = np.tile([1, 0, *label], (20000, 1)), DrawnLabels()
    drawn = stage.adjust_batch(Learner(model, MaskedCD(), 0.1, stages=[stage]), Batch(rows)).values
    listed = np.array([np.hstack(part) for part in product(states(2), np.eye(3))])
    np.testing.assert_allclose(drawn.mean(0), conditional_mean(model, rows[0], listed), atol=0.015)
    assert np.isin(drawn, [0, 1]).all() and np.array_equal(rows[0, 2:], label, equal_nan=True)
    with pytest.raises(ValueError, match="end with the label"):
        Learner(random_model(5, 3), MaskedCD(), 0.1, stages=[stage])


def test_masked_cd_is_the_gradient_of_the_smaller_rbm():
    model, kept = random_model(4, 3, 3), [0, 2, 3]
    rows = np.tile([1, NAN, 0, 1], (20000, 1))
    gradient = phase_difference(*MaskedCD(20)(model, Batch(rows), Random()))
    w, listed, row = model.weights[kept], states(3), rows[0, kept]
    x = listed @ w + model.hidden_bias
    p = special.softmax(listed @ model.visible_bias[kept] + np.logaddexp(0, x).sum(axis=1))
    data = np.outer(row, special.expit(row @ w + model.hidden_bias))
    exact = data - listed.T @ (p[:, None] * special.expit(x))
    np.testing.assert_allclose(gradient["weights"][kept], exact, atol=0.015)
    assert not gradient["weights"][1].any() and gradient["visible_bias"][1] == 0


def test_masked_cd_keeps_each_observed_total():
    model, rows = replace(random_model(9, 3), visible=MIXED), np.tile(ROWS, (50, 1))
    _, negative = MaskedCD(3)(model, Batch(rows), Random())
    assert not negative.visible[np.isnan(rows)].any()
    for at in slice(3, 6), slice(6, 9):
        assert np.array_equal(negative.visible[:, at].sum(axis=1), np.nansum(rows[:, at], axis=1))


def test_masked_prediction_by_hand():
    model = Model(np.array([[2.0], [3.0], [-4.0]]), np.array([0, -1.0, 0]), np.array([-2.0]))
    filled = impute_masked(model, np.array([[1, NAN, NAN]]))
    np.testing.assert_allclose(filled, [[1, special.expit(0.5), special.expit(-2)]])


@pytest.mark.parametrize("way", WAYS)
def test_a_run_resumes_exactly(way):
    whole, second = new_run(gappy(), way).advance(20), new_run(gappy(), way)
    second.restore(*new_run(gappy(), way).advance(7).state())
    assert np.isfinite(parameters(whole)).all() and whole.steps == 20
    assert np.array_equal(parameters(second.advance(13)), parameters(whole))


@pytest.mark.parametrize("way", ["drawn", "rule 26"])
def test_values_restored_from_other_data_go_unused(way):
    place, arrays = new_run(gappy(), way).advance(8).state()
    assert arrays["memory/missing_values"].shape == (np.isnan(gappy()).sum() + 1,)
    with_them, without = (new_run(gappy()[::-1], way) for _ in range(2))
    with_them.restore(place, arrays)
    without.restore(place, {key: a for key, a in arrays.items() if "missing" not in key})
    assert np.array_equal(parameters(with_them.advance(8)), parameters(without.advance(8)))


def test_rule_26_follows_the_free_energy():
    """One hidden unit that is always off leaves v ~ N(σ² a, σ²): a step goes `rate` of the way."""
    model = Model(np.zeros((2, 1)), np.array([0.0, 8.0]), np.array([-50.0]), Gaussian(0.5))
    rows = np.float32([[0, 0], *[[0, NAN]] * 5000])
    learner = Learner(model, ContrastiveDivergence(), 0.0, stages=[LearnedValues(rows, 0.25)])
    Run(learner, rows, batch_size=len(rows)).advance(2)
    values = learner.memory["missing_values"][:-1]
    assert values.mean() == pytest.approx(2 * (1 - 0.75**2), abs=0.01)
    assert values.std() == pytest.approx(0.5 * 0.25 * np.hypot(1, 0.75), abs=0.01)


@pytest.mark.parametrize("missing", ["impute", "mask"])
def test_a_missing_rating_is_not_a_zero(missing):
    rng = np.random.default_rng(0)
    ratings = np.float32([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]] * 10)
    hidden = rng.random(ratings.shape) < 0.3
    shown = np.where(hidden, NAN, ratings)

    def predictions(table):
        rbm = RBM(4, visible="binary", missing=missing, epochs=150, random_state=0)
        return rbm.fit(table).impute(shown)

    def error(filled):
        return ((filled - ratings)[hidden] ** 2).mean()

    filled = predictions(shown)
    assert error(filled) < 0.5 * error(np.nanmean(shown, axis=0))
    assert error(filled) < 0.5 * error(predictions(np.nan_to_num(shown)))


@pytest.mark.slow
def test_votes_are_imputed_no_worse_than_by_neighbors():
    votes, errors = datasets.house_votes(), []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        known, shown = (
            np.where(rng.random(x.shape) < 0.3, NAN, x) for x in (votes.train, votes.test)
        )
        rbm = RBM(visible="binary", missing="impute", epochs=100, random_state=seed)
        fills = [rbm.fit(known).impute(shown)]
        fills += [KNNImputer(n_neighbors=k).fit(known).transform(shown) for k in (5, 20, 40)]
        errors.append([np.nanmean((f - votes.test)[np.isnan(shown)] ** 2) for f in fills])
    rbm, *neighbors = np.mean(errors, axis=0)
    assert rbm < min(neighbors)


@pytest.mark.gpu
@pytest.mark.parametrize("way", WAYS)
def test_replay_equals_eager(way):
    replayed, eager = (new_run(gappy(), way, "gpu", capture=c).advance(20) for c in (True, False))
    assert np.isfinite(parameters(eager)).all()
    np.testing.assert_allclose(parameters(replayed), parameters(eager), atol=1e-5)


@pytest.mark.gpu
def test_drawn_labels_replay():
    data, layer = gappy()[:, :6], Blocks(MIXED.parts[:4])
    data[:, :3] = np.nan_to_num(data[:, :3])
    ends = []
    for capture in True, False:
        model = model_for(data, 5, layer, device=get_device("gpu"))
        learner = Learner(model, ContrastiveDivergence(), 0.05, stages=[DrawnLabels()])
        ends.append(parameters(Run(learner, data, batch_size=16, capture=capture).advance(20)))
    np.testing.assert_allclose(*ends, atol=1e-5, equal_nan=False)


@pytest.mark.gpu
def test_the_devices_impute_alike():
    gpu, rows = get_device("gpu"), gappy(cases=10)
    model = model_for(gappy(), 5, EVERY, scale=0.2)
    there = impute_masked(model.to(gpu), rows)
    np.testing.assert_allclose(to_numpy(there), impute_masked(model, rows), atol=1e-4)
    there = impute(model.to(gpu), gpu.put(rows), Random(0, gpu), 1000)
    np.testing.assert_allclose(to_numpy(there), impute(model, rows, Random(), 1000), atol=0.15)
