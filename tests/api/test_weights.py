"""`sample_weight`, in every model whose rows are cases."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from interrupts import interrupted
from models import BY_NAME, LABELS, ROWS, parameters, same_model
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from rbm_nb import RBM, RBMImputer, load, sweep
from rbm_nb.fitting import tuning
from rbm_nb.guide.mini_batches import Weighted

WEIGHTS = np.array([6.0, 3.0, 1.0])[LABELS]
weighted = pytest.mark.parametrize(
    "example",
    [each for name, each in BY_NAME.items() if name not in ("RatingsRBM", "ConditionalRBM")],
    ids=lambda example: example.name,
)


@given(st.lists(st.sampled_from([0, 0.1, 1, 7]), min_size=2, max_size=8).filter(any), st.booleans())
def test_rows_are_dealt_in_proportion_to_their_weights(weights, balanced):
    weights, n = np.array(weights), len(weights)
    order = Weighted(weights, 0, np.arange(n) % 2 if balanced else None)
    counts = np.bincount(np.concatenate([order(n, epoch) for epoch in range(400)]), minlength=n)
    assert counts / 400 == pytest.approx(n * weights / weights.sum(), abs=0.12)
    assert not counts[weights == 0].any()


@weighted
def test_only_ratios_matter_and_a_row_of_no_weight_leaves_no_trace(example):
    plain, uneven = example.fit(), example.fit(sample_weight=WEIGHTS)
    assert same_model(example.fit(sample_weight=np.full(130, 3)), plain)
    assert same_model(example.fit(sample_weight=pd.Series(8 * WEIGHTS)), uneven)
    assert not same_model(uneven, plain)
    X, weights = np.vstack([np.full((2, 12), np.nan), ROWS]), [0, 0, *WEIGHTS]
    y = None if example.y is None else [9, 9, *LABELS]
    for form in np.array, sparse.coo_array, pd.DataFrame, np.ndarray.tolist:
        assert same_model(example.make().fit(form(X), y, sample_weight=weights), uneven)


@weighted
def test_the_heavy_rows_are_learned_better(example):
    rng = np.random.default_rng(0)
    X, y = (rng.random((6, 12)) < 0.5).repeat(20, axis=0), np.arange(120) // 20 % 2
    if example.y is not None:  # each row has both labels, so the weights alone decide
        X, y = np.tile(X[::20], (20, 1)), np.arange(120) // 60
    heavy, y = (np.arange(120) >= 60), None if example.y is None else y
    rows = (X[heavy],) if y is None else (X[heavy], y[heavy])
    scores = []
    for weights in np.where(heavy, 9, 1), np.where(heavy, 1, 9):
        model = example.make(epochs=40).fit(X, y, sample_weight=weights)
        bound = example.name == "DBN"
        scores.append(model.log_likelihood_bound(*rows).value if bound else model.score(*rows))
    assert scores[0] > scores[1] + 0.3


@pytest.mark.parametrize("seed", range(3))
def test_weights_give_the_shares_that_repeated_rows_would(seed):
    patterns = np.array([ROWS[k == LABELS].mean(axis=0) for k in range(3)])
    rbm = RBM(6, epochs=100, random_state=seed).fit(ROWS, sample_weight=WEIGHTS)
    nearest = ((rbm.sample(4000, random_state=0)[:, None] - patterns) ** 2).sum(axis=2).argmin(1)
    assert np.bincount(nearest) / 4000 == pytest.approx([0.6, 0.3, 0.1], abs=0.05)


def test_real_columns_are_standardised_by_weight():
    X = np.random.default_rng(0).normal(size=(130, 2)) + 10 * LABELS[:, None]
    layout = RBM(3, visible="gaussian", epochs=1).fit(X, sample_weight=WEIGHTS).visible_
    repeated = X.repeat(WEIGHTS.astype(int), axis=0)
    assert np.allclose([layout.center, layout.scale], [repeated.mean(axis=0), repeated.std(axis=0)])
    scores = RBM(3, epochs=1).fit(X, sample_weight=WEIGHTS).to_rows
    assert abs(scores(repeated).mean()) < 0.1 < 0.3 < scores(X).mean()  # and so are their curves


@weighted
def test_a_weighted_score_is_that_of_repeated_rows(example):
    model, again = example.fit(), np.arange(130).repeat(WEIGHTS.astype(int))
    if example.name == "DBN":
        found = model.log_likelihood_bound(ROWS, sample_weight=WEIGHTS, draws=50).value
        assert found == pytest.approx(model.log_likelihood_bound(ROWS[again]).value, abs=0.05)
        return
    assert model.score(ROWS, LABELS, WEIGHTS) == pytest.approx(
        model.score(ROWS[again], LABELS[again])
    )
    for name in {"log_likelihood", "log_likelihood_bound", "perplexity"} & set(dir(model)):
        method = getattr(model, name)
        assert float(method(ROWS, sample_weight=WEIGHTS)) == pytest.approx(
            float(method(ROWS[again]))
        )


@weighted
def test_a_weighted_fit_resumes_exactly_and_only_with_its_weights(example, tmp_path):
    whole = example.fit(None, {"epochs": 12}, sample_weight=WEIGHTS)
    options = {"sample_weight": WEIGHTS, "checkpoint": tmp_path / "run"}
    interrupted(example.make(epochs=12), ROWS, example.y, **options)
    with pytest.raises(ValueError, match="sample_weight"):
        example.resume(load(tmp_path / "run"))
    assert same_model(example.resume(load(tmp_path / "run"), sample_weight=WEIGHTS), whole)


@weighted
def test_bad_weights_are_named(example):
    for bad in WEIGHTS[1:], -WEIGHTS, 0 * WEIGHTS, WEIGHTS * np.nan, WEIGHTS[:, None], ["a"] * 130:
        with pytest.raises(ValueError, match="sample_weight"):
            example.fit(sample_weight=bad)


@pytest.mark.parametrize("name", ["RBMClassifier", "DBNClassifier"])
def test_unlabeled_rows_count_as_average_ones(name):
    model = BY_NAME[name].fit(None, {"epochs": 30}, sample_weight=WEIGHTS, unlabeled=ROWS[:50])
    assert model.score(ROWS, LABELS, WEIGHTS) > 0.85


@pytest.mark.slow
def test_the_tuner_judges_by_weight_and_keeps_no_row_from_the_main_run(monkeypatch):
    monkeypatch.setattr(tuning, "_LEAST_BUDGET", 2.5)
    monkeypatch.setattr(tuning, "_USUAL_UPDATES", 0)
    noise = np.random.default_rng(0).random(ROWS.shape) < 0.5
    X, weights = np.vstack([ROWS, noise]), np.repeat([1, 1e-4], 130)
    rbm = RBM(4, random_state=0).fit(X, sample_weight=weights)
    assert max(rbm.trials_["score"]) > -5 > -8 > rbm.score(noise)
    assert "held_out_log_likelihood" not in rbm.history_ and rbm.score(ROWS) > -4


@pytest.mark.slow
def test_a_few_heavy_rows_are_not_tuned_away(monkeypatch):
    monkeypatch.setattr(tuning, "_LEAST_BUDGET", 2.5)
    monkeypatch.setattr(tuning, "_USUAL_UPDATES", 0)
    X, weights = np.random.default_rng(0).random((200, 12)) < 0.5, np.r_[[2000] * 3, [1] * 197]
    rbm = RBM(6, random_state=0).fit(X, sample_weight=weights)
    assert rbm.score(X[:3]) > -np.log(3) - 0.7
    assert max(rbm.trials_["score"]) == pytest.approx(rbm.score(X, None, weights), abs=0.7)


@weighted
@pytest.mark.slow
def test_rows_too_large_to_copy_take_weights(example):
    X = np.random.default_rng(0).random((8400, 1000), np.float32) < 0.1
    y = None if example.y is None else np.arange(8400) % 2
    settings = {"epochs": 1, "batch_size": 500, "n_hidden": "auto"} if example.name == "RBM" else {}
    model = example.make(**{"epochs": 1, "batch_size": 500} | settings)
    if "pretraining" in model.get_params():
        model.set_params(pretraining={"epochs": 1})
    assert np.isfinite(parameters(model.fit(X, y, sample_weight=1 + X[:, 0]))).all()


def test_searches_sweeps_chunks_and_the_imputer_pass_them_on():
    def rbm():
        return RBM(3, epochs=2, method="pcd", random_state=0)

    alone, options = rbm().fit(ROWS, sample_weight=WEIGHTS), {"sample_weight": WEIGHTS}
    search = GridSearchCV(rbm(), {"n_hidden": [3]}, cv=2).fit(ROWS, **options)
    assert same_model(search.best_estimator_, alone)
    assert same_model(RBMImputer(rbm()).fit(ROWS, **options).rbm_, alone)
    assert not same_model(rbm().partial_fit(ROWS, **options), rbm().partial_fit(ROWS))
    for together in False, True:
        how = {"validation": ROWS, "seeds": [0], "n_jobs": 1, "progress": False}
        table = sweep(rbm(), {}, ROWS, together=together, **how, **options).table
        assert table["score"] == [pytest.approx(alone.score(ROWS), abs=1e-3)]
