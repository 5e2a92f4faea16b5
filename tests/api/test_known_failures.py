"""Thirty failures that users have reported of other RBM libraries, each with a small input.

Those of live plots are numbered in test_monitor.py (22) and test_browser.py (21, 23, 24 and 25).
"""

import pickle
import subprocess
import sys
import tracemalloc
import warnings
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from oracles import same_parameters
from scipy import sparse
from sklearn.datasets import load_digits

from rbm_nb import RBM, RatingsRBM, datasets, load
from rbm_nb.base import _gpu
from rbm_nb.base.arrays import Random, get_device
from rbm_nb.base.run import DivergenceWarning, Run
from rbm_nb.guide.contrastive_divergence import Binary, ContrastiveDivergence, Learner, Model, gibbs
from rbm_nb.guide.displays import fields_panel
from rbm_nb.guide.gaussian_units import Gaussian
from rbm_nb.guide.learning_rate import Piecewise
from rbm_nb.guide.monitoring_progress import pseudo_likelihood, reconstruction_error
from rbm_nb.guide.rectified_units import Binomial, Rectified
from rbm_nb.guide.softmax_units import Softmax
from rbm_nb.guide.unit_types import Spin
from rbm_nb.guide.weight_decay import NormCap


def quick(**settings):
    return RBM(**{"n_hidden": 4, "epochs": 10, "random_state": 0, "device": "cpu"} | settings)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def blank(n_visible, n_hidden):
    return Model(np.zeros((n_visible, n_hidden)), np.zeros(n_visible), np.zeros(n_hidden))


def test_01_a_gaussian_model_that_blows_up_keeps_a_finite_state_and_names_the_rate(rows):
    X = normal(200, 20)
    with pytest.warns(DivergenceWarning, match="learning_rate"):
        rbm = quick(n_hidden=50, recipe="guide", learning_rate=1.0, epochs=30).fit(X)
    assert np.isfinite(rbm.reconstruct(X)).all()
    rates = [quick(recipe="guide").fit(data).history_["learning_rate"][0] for data in (X, X > 0)]
    assert rates[0] < rates[1]
    # The default recipe lowers its rate only as far as the data needs.
    for data in X, load_digits().data / 4 - 1.1:
        with warnings.catch_warnings(action="error", category=DivergenceWarning):
            rbm = quick(n_hidden=50, epochs=30).fit(data)
        assert np.mean((rbm.reconstruct(data) - data) ** 2) < data.var(axis=0).mean()


def test_02_learned_deviations_stay_positive():
    rbm = quick(epochs=100).fit(normal(200, 4) * [1, 1, 1, 1e-4])
    sigmas = [column.sigma for column in rbm.visible_.columns.values()]
    assert sigmas == pytest.approx([1, 1, 1, 1e-4], rel=0.5)


def test_03_a_wide_range_is_standardized():
    X = np.random.default_rng(0).uniform(-100, 100, (200, 10))
    rbm = quick(visible=Gaussian(), epochs=50).fit(X)
    assert [column.scale for column in rbm.visible_.columns.values()] == pytest.approx(X.std(0))
    assert np.mean((rbm.reconstruct(X) - X) ** 2) < X.var()


def test_04_evaluation_agrees_with_training_at_any_batch_size():
    X = 50 + 10 * normal(100, 8)
    rbm = quick().fit(X)
    for size in 1, 7, 100:
        guess = np.vstack([rbm.reconstruct(X[at : at + size]) for at in range(0, 100, size)])
        assert np.allclose(guess, rbm.reconstruct(X), atol=1e-3)
    error = (((guess - X) / X.std(0)) ** 2).sum(axis=1).mean()
    assert error == pytest.approx(rbm.history_["reconstruction_error"][-1], rel=0.05)


def test_05_noise_that_swamps_the_data_is_pointed_out():
    with pytest.warns(UserWarning, match='visible="binary"'):
        rbm = quick(visible=Gaussian()).fit(datasets.bars_and_stripes(4))
    with pytest.warns(UserWarning, match="means=True"):
        noisy = rbm.sample(200, random_state=0)
    assert rbm.sample(200, means=True, random_state=0).std() < noisy.std() / 2


@pytest.mark.filterwarnings("ignore:X holds only")
@pytest.mark.parametrize("kind", ["binary", "gaussian"])
def test_06_constant_columns_and_unseen_categories_stay_finite(kind):
    colour = pd.Categorical(["red", "blue"] * 20, ["red", "blue", "green"])
    table = pd.DataFrame({"off": 0, "on": 1, "colour": colour})
    rbm = quick(visible={"off": kind, "on": kind}).fit(table)
    strange = pd.DataFrame({"off": [1], "on": [0], "colour": ["green"]})
    assert np.isfinite([*rbm.visible_bias_, *rbm.visible_.scale]).all()
    assert rbm.free_energy(table).max() < rbm.free_energy(strange)[0] < np.inf


def test_07_free_energy_does_not_overflow(rows):
    weights, biases = np.float32(normal(12, 4)), np.float32([100, -100, 1000, -1000])
    expected = -np.logaddexp(0, rows.astype(float) @ weights + biases).sum(axis=1)
    found = RBM.from_parameters(weights, np.zeros(12), biases).free_energy(rows)
    assert found == pytest.approx(expected, rel=1e-6)


def test_08_bad_data_has_a_position_and_divergence_has_a_step(rows):
    for value in np.nan, np.inf:
        X = rows.copy()
        X[7, 3] = value
        with pytest.raises(ValueError, match="row 7, column 3"):
            quick().fit(X)
    with pytest.warns(DivergenceWarning, match=r"update \d+"):
        quick(n_hidden=2, learning_rate=1e3).fit(rows)


def test_09_zero_weights_survive_a_norm_cap_and_can_be_drawn(rows):
    learner = Learner(blank(12, 3), ContrastiveDivergence(), 0, stages=[NormCap(1)])
    run = Run(learner, rows, batch_size=10, epochs=1).advance(steps=1)
    assert run.steps == 1 and not learner.model.weights.any()
    assert np.asarray(fields_panel((3, 4)).draw(run))[100, 60].tolist() == [127] * 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, bool])
def test_10_the_type_is_always_float32(rows, dtype):
    X = rows.astype(dtype)
    for rbm in quick().fit(X), quick().partial_fit(X):
        arrays = rbm.weights_, rbm.visible_bias_, rbm.hidden_bias_, rbm.transform(X)
        assert {array.dtype.name for array in arrays} == {"float32"}


def test_11_a_range_error_gives_the_range_and_the_fix(rows):
    with pytest.raises(ValueError, match="from 0.0 to 255.0.*divide by 255"):
        quick(visible="binary").fit(255 * rows)
    with pytest.raises(ValueError, match="from -1.0 to 1.0.*spin"):
        quick(visible="binary").fit(2 * rows - 1)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csr_array, sparse.coo_array])
def test_12_sparse_rows_work_in_every_method(rows, kind):
    dense, X = rows[:30], kind(rows[:30])
    rbm, plain = quick().fit(X, monitor=True), quick().fit(dense)
    for method in "transform", "reconstruct", "impute", "free_energy", "score_samples", "score":
        assert np.array_equal(getattr(rbm, method)(X), getattr(plain, method)(dense))
    assert rbm.log_likelihood(X) == plain.log_likelihood(dense)
    assert list(rbm.diagnose(X)) == list(plain.diagnose(dense))
    assert np.array_equal(*(rbm.sample(30, start=x, steps=2, random_state=0) for x in (X, dense)))
    assert same_parameters(
        rbm.resume(X, 1).partial_fit(X), plain.resume(dense, 1).partial_fit(dense)
    )


@pytest.mark.parametrize("method", ["cd", "pcd"])
@pytest.mark.parametrize("n_rows, batch_size", [(13, 10), (101, 100), (3, 10), (1, 10)])
def test_13_a_short_batch_counts_for_its_rows(n_rows, batch_size, method):
    # Units that are always on in the data and never in the model: each row has a gradient of 1.
    rbm = RBM.from_parameters(np.zeros((2, 1)), [-30, -30], [0], method=method, centering=False)
    rbm.set_params(batch_size=batch_size, learning_rate=0.1).partial_fit(np.ones((n_rows, 2)))
    assert rbm.visible_bias_ + 30 == pytest.approx(0.1 * max(1, n_rows / batch_size), abs=1e-5)


def test_14_partial_fit_returns_the_model(rows):
    rbm = quick()
    assert rbm.partial_fit(rows) is rbm and rbm.partial_fit(rows).transform(rows).shape == (130, 4)


def test_15_a_seed_repeats_a_fit_but_not_its_noise(rows):
    rbm = quick().fit(rows)
    assert not np.array_equal(*(rbm.sample(100, start=rows[:100], steps=1) for _ in range(2)))
    assert same_parameters(rbm, quick().fit(rows, monitor=True))


@pytest.mark.parametrize("width", [10, 1000])
def test_16_pseudo_likelihood_is_a_sum_in_nats(width):
    X = np.float32(normal(5, width) > 0)
    assert pseudo_likelihood(blank(width, 2), X) == pytest.approx(-width * np.log(2))
    rbm = RBM.from_parameters(**blank(width, 2).parameters)
    assert rbm.log_likelihood(X).value == pytest.approx(-width * np.log(2))


UNITS = [Binary(), Spin(), Gaussian(), Binomial(3), Rectified(), Softmax()]


@pytest.mark.parametrize("visible", UNITS, ids=repr)
@pytest.mark.parametrize("hidden", UNITS, ids=repr)
def test_17_every_metric_answers_or_names_another(visible, hidden):
    # With no weights the hidden type cannot matter, so binary hidden units are a reference.
    parameters = np.zeros((4, 3)), normal(4) / 3, np.zeros(3)
    model, plain = Model(*parameters, visible, hidden), Model(*parameters, visible)
    X = gibbs(plain, np.zeros((20, 4)), 1, Random(0))

    def likelihood(m, X):
        return RBM.from_parameters(*parameters, visible=m.visible, hidden=m.hidden).score(X)

    for metric in reconstruction_error, pseudo_likelihood, likelihood:
        try:
            assert metric(model, X) == pytest.approx(metric(plain, X), rel=1e-5)
        except ValueError as error:
            assert metric is not reconstruction_error and "reconstruction" in str(error)


@pytest.mark.slow
def test_18_two_epochs_and_two_more_in_a_new_process_equal_four(rows, tmp_path):
    settings = {"learning_rate": Piecewise([0.1, 0.02], [3]), "momentum": 0.9}
    half, whole = quick(epochs=2, **settings).fit(rows, monitor=True), quick(epochs=4, **settings)
    half.save(tmp_path / "model.rbm")
    np.save(tmp_path / "rows.npy", rows)
    script = (
        "import numpy, rbm_nb, os, sys; os.chdir(sys.argv[1]);"
        "rbm_nb.load('model.rbm').resume(numpy.load('rows.npy'), 2).save('model.rbm')"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert same_parameters(load(tmp_path / "model.rbm"), whole.fit(rows))
    assert same_parameters(pickle.loads(pickle.dumps(half)).resume(rows, 2), whole)


def test_19_memory_follows_the_ratings():
    side, rng = 20_000, np.random.default_rng(0)
    pairs = np.column_stack(np.divmod(rng.choice(side * (side - 1), 10**5, replace=False), side))
    stars = rng.integers(1, 11, len(pairs)) / 2
    tracemalloc.start()
    try:
        model = RatingsRBM(4, epochs=1, batch_size=5000, random_state=0).fit(pairs, stars)
        error, guess = model.rmse(pairs, stars), model.predict([[side - 1, 0]])  # who rated nothing
        model.recommend(0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < side**2 / 4 and model.levels_.tolist() == [k / 2 for k in range(1, 11)]
    assert error < 1.5 and 0.5 < guess[0] < 5


@pytest.mark.slow
def test_20_held_out_ratings_do_not_leak():
    users, items = np.indices((20, 6)).reshape(2, -1)
    table = np.column_stack([users, items, 4 * ((users + items) % 2)])  # so 0 is a rating
    masked = np.random.default_rng(0).random(120) < 0.3
    train, test = table[~masked], table[masked]
    changed = test * [1, 1, -1] + [0, 0, 4]
    first, second = (
        RatingsRBM(4, early_stopping=False, random_state=0).fit(train, validation=held_out)
        for held_out in (test, changed)
    )
    assert np.array_equal(first.weights_, second.weights_)
    assert np.array_equal(first.predict(test), second.predict(changed))
    means = np.array([train[train[:, 1] == item, 2].mean() for item in range(6)])
    assert first.rmse(test) < np.sqrt(np.mean((means[test[:, 1]] - test[:, 2]) ** 2))


class Answer:
    """What a broken GPU might hand back."""

    def __init__(self, get):
        self.get = get

    def __add__(self, other):
        return self


def fails(message, kind=RuntimeError):
    def call(*_, **__):
        raise kind(message)

    return call


@pytest.fixture
def fresh_probe():
    yield _gpu.problem.cache_clear()
    _gpu.problem.cache_clear()


# These stand-ins test the fallback only. They say nothing about a real GPU.
BROKEN = {
    "26 no driver": (fails("cudaErrorInsufficientDriver"), None, "cudaErrorInsufficientDriver"),
    "27 no device": (fails("cudaErrorNoDevice"), None, "cudaErrorNoDevice"),
    "28 wrong wheel": (fails("libcudart.so.13", ImportError), None, "installed but does not"),
    "29 no arithmetic": (lambda *_: SimpleNamespace(), None, "TypeError"),
    "30 no copy back": (lambda *_: Answer(None), fails("no kernel image"), "no kernel image"),
    "30 wrong answer": (lambda *_: Answer(None), lambda: np.full((2, 2), np.nan), "too old"),
}


@pytest.mark.parametrize("ones, answer, reason", BROKEN.values(), ids=BROKEN)
def test_26_to_30_a_broken_cupy_falls_back_or_says_why(
    ones, answer, reason, monkeypatch, fresh_probe, rows
):
    cupy = ModuleType("cupy")
    cupy.ones = cupy.zeros = ones
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(_gpu, "kernel", lambda _: lambda *_: None)
    monkeypatch.setattr(_gpu, "matmul", lambda *_: Answer(answer))
    assert get_device("auto").name == "cpu" and reason in get_device("auto").reason
    assert RBM(2, epochs=1).fit(rows).settings_["device"].value == "cpu"
    with pytest.raises(RuntimeError, match=f"{reason}.*cuda12"):
        RBM(2, epochs=1, device="gpu").fit(rows)


def test_28_a_missing_cupy_is_told_apart_and_training_goes_on(monkeypatch, fresh_probe, rows):
    monkeypatch.setitem(sys.modules, "cupy", None)
    choice = RBM(2, epochs=1).fit(rows).settings_["device"]
    assert choice.value == "cpu" and "cupy is not installed" in choice.reason
