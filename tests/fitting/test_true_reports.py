"""A fit returns a model that it has checked, and what it says of that model is so."""

import numpy as np
import oracles
import pytest
from clustered import Source
from models import BY_NAME
from saved_models import SAVED
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import GridSearchCV

from rbm_nb import DBM, RBM, datasets, load
from rbm_nb.base.arrays import Device
from rbm_nb.beyond.annealing import ais
from rbm_nb.beyond.self_tuning import quick_likelihood
from rbm_nb.fitting.tuning import splits
from rbm_nb.guide.contrastive_divergence import Model, exact_log_likelihood, free_energy
from rbm_nb.guide.initial_values import base_rate_bias


def independent(train, rows):
    bias = base_rate_bias(train)
    return (rows @ bias).mean() - np.logaddexp(0, bias).sum()


def plant_heavy_mode(model):
    """Turns the last hidden unit into a detector of a narrow mode with nearly everything on."""
    model.weights[:, -1] = 12 - model.visible_bias
    model.hidden_bias[-1] = -model.weights[:, -1].sum() + 100


def sparse_rows(n, seed):
    """69 columns, mostly off, in regions that go together."""
    rng = np.random.default_rng(seed)
    regions = (rng.random((n, 23)) < 0.15).repeat(3, axis=1)
    return (regions ^ (rng.random((n, 69)) < 0.03)).astype(np.float32)


def test_a_hurried_score_finds_a_heavy_mode_that_annealing_misses():
    rows, rng = sparse_rows(200, 0), np.random.default_rng(0)
    base = base_rate_bias(rows)
    model = Model(rng.normal(0, 0.01, (69, 16)), base, np.zeros(16)).to(Device("cpu"))
    plant_heavy_mode(model)
    model.hidden_bias[-1] += 60
    truth = exact_log_likelihood(model, rows)
    plain = -free_energy(model, rows).mean() - ais(model, base, temperatures=100).value
    assert plain > truth + 10
    assert quick_likelihood(model, rows, base, 100) == pytest.approx(truth, abs=0.5)


@pytest.mark.parametrize("tune", [False, True])
def test_a_mode_that_grows_at_the_end_of_a_run_is_not_returned(tune):
    train, held_out = sparse_rows(600, 0), sparse_rows(300, 1)

    def spoil(run):
        if run.done:
            plant_heavy_mode(run.learner.model)
            run.learner.model.hidden_bias[-1] += 200

    rbm = RBM(17, epochs=40, batch_size=20, tune=tune, max_seconds=2 if tune else None)
    rbm.set_params(random_state=0).fit(train, validation=held_out, callback=spoil)
    assert rbm.score(held_out) > independent(train, held_out) + 1


@pytest.mark.slow
def test_early_stopping_is_not_fooled_by_the_pseudo_likelihood():
    source = Source("binary", 3, 200)
    train, held_out = source.rows(), source.rows(100, draw=1)
    seated = RBM(16, epochs=100, random_state=0).fit(train, validation=held_out)
    assert source.shortfall(seated.score) < 0.1
    plain = RBM(16, epochs=100, method="pcd", random_state=0).fit(train, validation=held_out)
    assert plain.score(held_out) > independent(train, held_out) - 0.5


def test_a_default_fit_that_ends_behind_independent_columns_returns_those():
    rows = sparse_rows(200, 0)

    def spoil(run):
        if run.done:
            run.learner.model.visible_bias[...] += 3

    with pytest.warns(UserWarning, match="behind a model with no hidden"):
        rbm = RBM(8, epochs=2, random_state=0).fit(rows, callback=spoil)
    assert rbm.score(rows) == pytest.approx(independent(rows, rows), abs=0.01)
    assert rbm.resume(rows, 200).score(rows) > independent(rows, rows) + 0.1
    for asked in {"early_stopping": False}, {"learning_rate": 0.1}:
        rbm = RBM(8, epochs=2, random_state=0, **asked).fit(rows, callback=spoil)
        assert rbm.score(rows) < independent(rows, rows) - 10


def test_a_finished_model_is_never_given_up_for_doing_badly_on_other_rows():
    rows = sparse_rows(200, 0)
    rbm = RBM(8, epochs=30, random_state=0).fit(rows)
    before = rbm.weights_.copy()
    with pytest.warns(UserWarning, match="No update was made"):
        assert np.array_equal(rbm.resume(1 - rows).weights_, before)
    assert np.corrcoef(rbm.resume(1 - rows, 1).weights_.ravel(), before.ravel())[0, 1] > 0.3


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda x: np.where(x, np.nan, x)])
def test_copies_of_a_row_stay_on_one_side(form):
    rows = np.tile(datasets.small_digits().train[:100], (5, 1))
    for aside in splits(form(rows), np.arange(196), seed=0):
        assert len(aside) == 100 and len(set(aside % 100)) == 20


def test_rows_that_repeat_by_chance_are_split_like_any_others():
    rng = np.random.default_rng(0)
    few_columns = (rng.random((5000, 8)) < 0.5).astype(np.float32)
    few_patterns = np.repeat(rng.random((3, 50)) < 0.5, 100, axis=0).astype(np.float32)
    for rows in few_columns, few_patterns:
        aside = splits(rows, np.arange(rows.shape[1]), seed=0)[0]
        rest = np.delete(rows, aside, axis=0)
        assert len(np.unique(rest, axis=0)) == len(np.unique(rows, axis=0))


@pytest.mark.slow
def test_a_fit_to_repeated_rows_is_judged_fairly():
    digits = datasets.small_digits()
    rbm = RBM(12, random_state=0).fit(np.tile(digits.train[:100], (5, 1)))
    fresh = rbm.score(digits.test[:2000])
    assert abs(max(rbm.trials_["score"]) - fresh) < 6 and fresh > -51


@pytest.mark.parametrize("visible", ["gaussian", "auto"])
def test_held_out_likelihoods_are_in_the_datas_own_units(visible, monkeypatch):
    monkeypatch.setattr("rbm_nb.fitting.tuning._MOST_TRIALS", 2)
    rows = np.random.default_rng(0).permutation(load_wine().data)
    rbm = RBM(4, visible=visible, epochs=30, tune=True, random_state=0)
    score = rbm.fit(rows[:130], validation=rows[130:]).score(rows[130:])
    reported = max(rbm.history_["held_out_log_likelihood"] + rbm.trials_["score"])
    assert reported == pytest.approx(score, abs=0.01)


def test_an_older_files_scores_are_put_into_those_units_once(tmp_path):
    held_out = np.random.default_rng(0).permutation(load_wine().data)[130:]
    old = load(SAVED / "format_4" / "tuned_reals.rbm")
    old.save(tmp_path / "again")
    for rbm in old, load(tmp_path / "again"):
        reported = max(rbm.history_["held_out_log_likelihood"] + rbm.trials_["score"])
        assert reported == pytest.approx(rbm.score(held_out), abs=0.01)


@pytest.mark.parametrize("name", BY_NAME)
def test_a_timed_fit_says_how_many_epochs_it_made(name):
    tuning = {"tune": False} if name == "RBM" else {}
    model = BY_NAME[name].fit(None, {"epochs": "auto", "max_seconds": 0.1, **tuning})
    assert np.ravel(model.settings_["epochs"].value)[-1] == np.ceil(model.history_["epoch"][-1])


def test_a_timed_and_tuned_fit_says_so_too(rows):
    rbm = RBM(4, max_seconds=0.5, random_state=0).fit(rows)
    assert rbm.settings_["epochs"].value == np.ceil(rbm.history_["epoch"][-1])


def test_the_score_of_grey_rows_is_the_mean_over_the_states_that_they_could_be():
    model, states = oracles.random_model(5, 3), oracles.states(5)
    rbm, grey = RBM.from_parameters(**model.parameters), np.random.default_rng(0).random((200, 5))
    chances = np.where(states, grey[:, None], 1 - grey[:, None]).prod(axis=2)
    assert rbm.score(grey) == pytest.approx((chances @ rbm.score_samples(states)).mean(), abs=0.05)
    assert rbm.score(grey[::-1]) == pytest.approx(rbm.score(grey))
    with pytest.raises(ValueError, match="only to 0 and 1"):
        rbm.log_likelihood(grey)


@pytest.mark.parametrize("model", [RBM(8, random_state=0), DBM((8, 4), random_state=0)], ids=str)
def test_a_grid_search_ranks_models_of_grey_rows(model):
    search = GridSearchCV(model, {"epochs": [1, 20]}, cv=2, refit=False)
    search.fit(load_digits().data[:600] / 16)
    assert search.best_params_ == {"epochs": 20} and -45 < search.best_score_ < -15
