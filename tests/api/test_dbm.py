"""Deep Boltzmann machines: the mathematics against enumeration, and the estimator as it is used."""

import pickle
from itertools import pairwise

import numpy as np
import oracles
import pandas as pd
import pytest
from course import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import entr, logsumexp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from rbm_nb import DBM, load
from rbm_nb.base.arrays import Device, get_device, to_numpy
from rbm_nb.base.panels import frame
from rbm_nb.base.run import Batch, DivergenceWarning, Run
from rbm_nb.beyond.centering import Centering
from rbm_nb.beyond.deep_boltzmann_machines import (
    DeepLearner,
    DeepModel,
    exact_free_energy,
    layer_means,
    mean_field,
    mean_field_free_energy,
    pretraining_model,
)
from rbm_nb.guide.contrastive_divergence import ExactGradient, exact_log_partition, free_energy
from rbm_nb.guide.learning_rate import LinearDecay, Piecewise
from rbm_nb.guide.momentum import Momentum, MomentumSwitch
from rbm_nb.guide.varieties_of_cd import PersistentCD

CPU = Device("cpu")


def random_layers(sizes, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    weights = [rng.normal(0, scale, shape) for shape in pairwise(sizes)]
    return weights, [rng.normal(size=size) for size in sizes]


nets = st.builds(
    random_layers,
    st.lists(st.integers(1, 3), min_size=3, max_size=5),
    st.integers(0, 999),
    st.floats(0.1, 3),
)


def minus_energy(weights, biases, layers):
    total = sum(h @ b for h, b in zip(layers, biases, strict=True))
    return total + sum(((layers[k] @ w) * layers[k + 1]).sum(1) for k, w in enumerate(weights))


def log_weights(weights, biases):
    """log Σ exp(−E) over the hidden layers, for each visible row of `oracles.states`."""
    ends = np.cumsum([len(bias) for bias in biases])
    layers = np.split(oracles.states(ends[-1]), ends[:-1], axis=1)
    return logsumexp(minus_energy(weights, biases, layers).reshape(2 ** ends[0], -1), axis=1)


def quick(n_hidden=(6, 3), **settings):
    return DBM(n_hidden, **{"pretrain_epochs": 2, "epochs": 3, "random_state": 0, **settings})


def same(first, second):
    pairs = zip(first.weights_ + first.biases_, second.weights_ + second.biases_, strict=True)
    return all(np.array_equal(a, b) for a, b in pairs)


@pytest.fixture(scope="module")
def fitted(rows):
    return quick(pretrain_epochs=30, epochs=60).fit(rows)


@given(nets)
def test_log_z_and_the_free_energy_match_enumeration(net):
    model, truth = DeepModel.from_layers(*net), log_weights(*net)
    assert exact_log_partition(model) == pytest.approx(logsumexp(truth), abs=1e-4)
    assert np.allclose(exact_free_energy(model, oracles.states(model.sizes[0])), -truth, atol=1e-4)


@given(nets)
def test_the_bound_is_its_definition_rises_with_each_sweep_and_stays_below_the_truth(net):
    model = DeepModel.from_layers(*net)
    visible = oracles.states(model.sizes[0])
    bounds = [-mean_field_free_energy(model, visible, sweeps) for sweeps in range(5)]
    assert np.diff([*bounds, log_weights(*net)], axis=0).min() > -1e-4
    means = layer_means(model, visible, 4)
    entropy = sum((entr(mean) + entr(1 - mean)).sum(axis=1) for mean in means[1:])
    assert np.allclose(bounds[4], minus_energy(*net, means) + entropy, atol=1e-4)


def test_the_bound_is_finite_and_tight_when_every_unit_is_saturated():
    net, visible = random_layers((3, 3, 2)), oracles.states(3)
    net[1][1][:], net[1][2][:] = [1000, -1000, 1000], [-1000, 1000]
    bound = -mean_field_free_energy(DeepModel.from_layers(*net), visible)
    assert np.allclose(bound, log_weights(*net), atol=1e-2)


@pytest.mark.parametrize("sizes", [(3, 3, 2), (3, 2, 2, 2)])
def test_an_update_is_the_slope_of_the_bound(sizes):
    (weights, biases), cases = random_layers(sizes, scale=0.7), oracles.states(3)[[1, 2, 7]]
    before = DeepModel.from_layers(weights, biases)
    after, means = before.to(CPU), layer_means(before, cases)
    DeepLearner(after, ExactGradient(), 1.0, cases=cases, sweeps=30).step(Batch(cases))

    def bound():  # at its maximum over the means, so they may be held fixed
        return minus_energy(weights, biases, means).mean() - logsumexp(log_weights(weights, biases))

    moved = [after.between(k, k + 1) for k in range(len(weights))]
    moved += after.layers(after.visible_bias, after.hidden_bias)
    for old, new in zip(weights + biases, moved, strict=True):
        for index in np.ndindex(old.shape):
            here = bound()
            old[index] += 1e-6
            slope = (bound() - here) / 1e-6
            old[index] -= 1e-6
            assert new[index] - old[index] == pytest.approx(slope, abs=1e-4)


def test_the_upper_rate_scales_a_centered_move_and_distant_layers_stay_unconnected(rows):
    start, trained = DeepModel.from_layers(*random_layers((12, 4, 3, 3, 2), scale=0.3)), {}
    for rate in (0, 0.25, 1):
        model = trained[rate] = start.to(CPU)
        options = {"cases": rows, "upper_rate": rate, "stages": [Centering(), Momentum()]}
        learner = DeepLearner(model, PersistentCD(), 0.1, **options)
        learner.step(Batch(rows))
        assert not model.between(0, 3).any() and not model.between(1, 4).any()
    for k in range(4):
        moves = {r: m.between(k, k + 1) - start.between(k, k + 1) for r, m in trained.items()}
        for rate, move in moves.items():
            assert np.allclose(move, (rate if k else 1) * moves[1], atol=1e-6) and moves[1].any()
    # Centred, a change of weights leaves the inputs at the offsets as they were.
    even, odd = learner.memory["visible_offset"][None], learner.memory["hidden_offset"][None]
    assert np.allclose(trained[0].hidden_input(even), trained[1].hidden_input(even), atol=1e-5)
    assert np.allclose(trained[0].visible_input(odd), trained[1].visible_input(odd), atol=1e-5)


def test_the_chapters_functions_refuse_what_has_no_meaning(rows):
    weights, biases = random_layers((3, 4, 2))
    model = DeepModel.from_layers(weights, biases)
    doubled = pretraining_model(rows, 3, bottom=True, top=False)
    for message, call in {
        "at least three layers": lambda: DeepModel.from_layers(weights[:1], biases[:2]),
        r"\(lower, upper\)": lambda: DeepModel.from_layers([w.T for w in weights], biases),
        "on one side": lambda: model.between(0, 2),
        "numbered 0 to 2": lambda: model.between(2, 3),
        r"shape \(cases, 3\)": lambda: mean_field(model, rows),
        "no free energy": lambda: free_energy(doubled, rows),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("n_hidden", [(4, 3), (3, 2, 2)])
def test_a_trained_models_bound_log_z_and_samples_match_enumeration(rows, n_hidden):
    X = rows[:, :6]
    dbm = quick(n_hidden, pretrain_epochs=20, epochs=20).fit(X)
    truth = log_weights(dbm.weights_, dbm.biases_)
    log_z, number = logsumexp(truth), 2 ** np.arange(6)[::-1]
    log_p = (truth - log_z)[(X @ number).astype(int)]
    assert dbm.log_partition().value == pytest.approx(log_z, abs=1e-4)
    slack = log_p - (-dbm.free_energy_bound(X) - log_z)
    assert slack.min() > -1e-5 and slack.mean() < 0.3

    exact = dbm.log_likelihood_bound(X)
    annealed = dbm.log_likelihood_bound(X, method="ais", temperatures=300)
    assert exact.value == dbm.score(X) == pytest.approx((log_p - slack).mean(), abs=1e-4)
    assert annealed.low < exact.value < annealed.high and abs(annealed.value - exact.value) < 0.1
    assert "a lower bound" in repr(exact) and "estimated lower bound" in repr(annealed)

    for options in ({}, {"start": X[0], "steps": 150}):
        codes = (dbm.sample(3000, random_state=0, **options) @ number).astype(int)
        assert np.abs(np.bincount(codes, minlength=64) / 3000 - np.exp(truth - log_z)).max() < 0.04


def test_it_learns_and_its_top_layer_tells_the_patterns_apart(fitted, rows):
    independent = -(entr(rows.mean(axis=0)) + entr(1 - rows.mean(axis=0))).sum()
    assert fitted.score(rows) > independent + 1.5
    first, top = fitted.hidden_means(rows)
    assert first.shape == (130, 6) and np.array_equal(top, fitted.transform(rows))
    centers = np.array([top[k::3].mean(axis=0) for k in range(3)])
    nearest = ((top[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
    assert (nearest == np.arange(130) % 3).mean() > 0.9
    assert np.abs(fitted.reconstruct(rows) - rows).mean() < 0.15


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        sparse.csr_array,
        sparse.coo_matrix,
        pd.DataFrame,
        lambda X: X.astype(bool),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(float),
        lambda X: pd.DataFrame(X).astype("boolean"),
    ],
)
def test_every_form_of_the_data_gives_the_same_model(rows, form):
    X, plain = form(rows[:40]), quick().fit(rows[:40])
    other = quick().fit(X, validation=X)
    assert same(plain, other) and other.score(X) == plain.score(rows[:40])
    assert np.array_equal(other.transform(X), plain.transform(rows[:40]))


@pytest.mark.parametrize("columns", [list("abcdefghijkl"), list(range(12))])
def test_a_table_keeps_its_form_and_its_order_of_columns(rows, columns, tmp_path):
    table = pd.DataFrame(rows, index=range(5, 135), columns=columns)
    quick().fit(table).save(tmp_path / "model")
    dbm = load(tmp_path / "model")
    assert dbm.reconstruct(table).index.equals(table.index)
    assert dbm.sample(2, start=table.iloc[0], steps=1).shape == (2, 12)
    assert list(dbm.set_output(transform="pandas").transform(table)) == ["dbm0", "dbm1", "dbm2"]
    assert dbm.transform(table.iloc[:, ::-1]).equals(dbm.transform(table))


@pytest.mark.parametrize("X", [np.ones((1, 4)), np.eye(3)[:, :1], np.full((13, 2), 0.5)])
def test_the_defaults_cope_with_odd_data(X):
    dbm = DBM(epochs=2, random_state=0).fit(X)
    assert np.isfinite(dbm.free_energy_bound(X)).all() and len(dbm.weights_) == 2


def test_a_model_is_saved_pickled_and_cloned(rows, tmp_path):
    schedules = {"gibbs_steps": Piecewise([1, 2], [1]), "momentum": Piecewise([0.5, 0.9], [1])}
    first = quick((5, 4, 2), **schedules).fit(rows, validation=rows)
    first.save(tmp_path / "model")
    for second in (load(tmp_path / "model"), pickle.loads(pickle.dumps(first))):
        assert same(first, second) and first.get_params() == second.get_params()
        assert first.settings_ == second.settings_ and first.history_ == second.history_
        assert np.array_equal(first.sample(4, random_state=0), second.sample(4, random_state=0))
        assert "12 × 5 × 4 × 2" in second._repr_mimebundle_()["text/html"]
    assert same(first, clone(first).fit(rows))
    assert not same(first, clone(first).set_params(random_state=1).fit(rows))


def test_a_file_of_format_2_still_opens(rows):
    saved = load(ROOT / "tests/saved/dbm_format_2.rbm")
    assert saved.score(rows) == pytest.approx(-3.50924, abs=1e-4)
    assert np.allclose(saved.transform(rows[:1]), [[0.6509, 0.69523, 0.22322]], atol=1e-4)


def test_watching_changes_nothing_and_every_stage_reports(rows):
    runs = {}
    options = {"validation": rows, "monitor": True, "callback": lambda run: runs.update({run: 0})}
    watched = quick(n_chains=7, learning_rate=0.05).fit(rows, **options)
    assert same(watched, quick(n_chains=7, learning_rate=0.05).fit(rows))
    assert [(run.epoch, isinstance(run.learner, DeepLearner)) for run in runs] == [
        (2, False),
        (2, False),
        (3, True),
    ]
    for run in runs:
        assert (
            set(run.history["learning_rate"]) == {0.05} and len(run.learner.memory["chains"]) == 7
        )
    assert {"top_layer_spread", "free_energy_gap"} < set(watched.history_)
    for shape in (None, (3, 4)):
        assert frame(watched.set_params(image_shape=shape)._panels(run, True), run).size == (
            1200,
            600,
        )


def test_a_time_limit_is_shared_among_the_stages(rows):
    limits = {}
    quick(max_seconds=600).fit(rows, callback=lambda run: limits.update({run: run.max_seconds}))
    first, second, joint = limits.values()
    assert first == second == 100 and 400 <= joint < 600


@pytest.mark.parametrize("stage", [0, 2])
def test_a_usable_model_survives_an_interrupt_or_a_failing_callback(rows, stage):
    def failing(kind):
        seen = set()

        def callback(run):
            seen.add(run)
            assert len(seen) <= stage + 1, "training went on"
            if len(seen) > stage and run.steps:
                raise kind

        return callback

    for kind in KeyboardInterrupt, ZeroDivisionError:
        with pytest.raises(kind):
            (dbm := quick()).fit(rows, callback=failing(kind))
        assert np.isfinite(dbm.score(rows))


def test_divergence_names_the_rate_and_leaves_a_finite_model(rows):
    with pytest.warns(DivergenceWarning, match="learning_rate"):
        assert np.isfinite(quick(learning_rate=1e4).fit(rows).score(rows))


@pytest.mark.parametrize(
    "settings, arguments, message",
    [
        ({"n_hidden": 5}, {}, "use RBM"),
        ({"n_hidden": [5]}, {}, "two or more"),
        ({"n_hidden": (5, 0)}, {}, "Each size"),
        ({"sweeps": 0}, {}, "sweeps must be"),
        ({"pretrain_epochs": -1}, {}, "pretrain_epochs must be"),
        ({"upper_rate": 2}, {}, "upper_rate must be"),
        ({"upper_rate": LinearDecay(0.1)}, {}, "upper_rate must be"),
        ({"learning_rate": -1}, {}, "learning_rate must be"),
        ({"momentum": MomentumSwitch(0.5, 0.9)}, {}, "cannot steer"),
        ({"image_shape": (5, 5)}, {}, "image_shape must be"),
        ({}, {"X": np.full((3, 5), 255)}, "divide by 255"),
        ({}, {"X": np.full((3, 5), np.nan)}, "NaN, first at row 0"),
        ({}, {"X": pd.DataFrame({"a": ["x", "y"]})}, "get_dummies"),
        ({}, {"validation": np.ones((2, 5))}, "validation must be rows like"),
        ({}, {"validation": -np.ones((2, 12))}, "validation runs from"),
        ({}, {"callback": 3}, "callback must be"),
    ],
)
def test_a_refused_fit_says_why_and_keeps_the_old_model(fitted, rows, settings, arguments, message):
    dbm = pickle.loads(pickle.dumps(fitted))
    with pytest.raises(ValueError, match=message):
        dbm.set_params(**settings).fit(**{"X": rows, **arguments})
    assert same(dbm, fitted) and dbm.score(rows) == fitted.score(rows)


def test_a_fitted_model_refuses_what_it_cannot_answer(fitted, rows):
    for message, call in {
        "Sample them first": lambda: fitted.log_likelihood_bound(rows / 2),
        "expecting 12 features": lambda: fitted.transform(rows[:, :5]),
        "method must be": lambda: fitted.log_likelihood_bound(rows, method="guess"),
        "n must be": lambda: fitted.sample(0),
        "1 row or n=3": lambda: fitted.sample(3, start=rows[:2]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    for call in (DBM().transform, DBM().hidden_means, DBM().score, DBM().sample):
        with pytest.raises(NotFittedError):
            call(rows)


def test_the_manual_lists_every_argument_and_its_examples_run(examples):
    names = examples("dbm", describes=[DBM])
    assert names["bound"].method == "exact" and names["bound"].value > -48


@pytest.mark.gpu
def test_a_replayed_step_is_the_eager_one(rows):
    start, results = DeepModel.from_layers(*random_layers((12, 4, 3, 3), scale=0.3)), []
    for capture in (True, False):
        model = start.to(get_device("gpu"))
        options = {"cases": rows, "upper_rate": 0.3, "stages": [Centering(), Momentum()]}
        learner = DeepLearner(model, PersistentCD(), 0.01, **options)
        Run(learner, rows, batch_size=20, epochs=3, capture=capture).advance()
        results.append(to_numpy(model.weights))
    assert np.allclose(*results, atol=1e-5)


@pytest.mark.gpu
def test_cupy_input_trains_on_the_gpu_and_scores_as_on_the_cpu(rows):
    there = get_device("gpu").put(rows)
    dbm = quick(device="gpu", pretrain_epochs=30, epochs=60).fit(there, validation=there)
    assert type(dbm.transform(there)) is type(there) and dbm.sample(3).shape == (3, 12)
    score = dbm.log_likelihood_bound(there, method="ais", temperatures=300).value
    assert dbm.set_params(device="cpu").score(rows) == pytest.approx(score, abs=0.2) and score > -6
