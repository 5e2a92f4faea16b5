"""RBMClassifier as a user meets it: scikit-learn's checks, real tables, files and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from course import ROOT
from oracles import same_parameters
from scipy import sparse
from sklearn import datasets as toys
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rbm_nb import RBMClassifier, load
from rbm_nb.base.arrays import get_device
from rbm_nb.base.panels import frame
from rbm_nb.base.run import DivergenceWarning
from rbm_nb.guide.learning_rate import Piecewise

CODES = np.arange(130) % 3  # the pattern behind each of the `rows`
OBJECTIVES = ["hybrid", "discriminative", "generative"]


def quick(**settings):
    return RBMClassifier(
        **{"n_hidden": 8, "epochs": 15, "device": "cpu", "random_state": 0, **settings}
    )


def table(n=120):
    """Reals, text and booleans, and a label that needs the first two."""
    rng = np.random.default_rng(0)
    height, color = rng.normal(170, 10, n), rng.choice(["red", "green", "blue"], n)
    X = pd.DataFrame({"color": color, "height": height, "flag": rng.random(n) < 0.5})
    return X, pd.Series(np.where((height > 170) & (color != "red"), "yes", "no"))


@pytest.mark.filterwarnings("ignore")
def test_a_search_finds_that_exclusive_or_needs_training():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 30, [0, 1, 1, 0] * 30
    search = GridSearchCV(quick(n_hidden="auto"), {"epochs": [1, 100]}, cv=2).fit(X, y)
    assert search.best_params_ == {"epochs": 100} and search.best_score_ == 1


@pytest.mark.filterwarnings("ignore:X looks like counts")
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.slow
def test_the_defaults_are_near_logistic_regression_on_small_tables(name):
    X, y = getattr(toys, f"load_{name}")(return_X_y=True)
    X, new, y, truth = train_test_split(X, y, test_size=0.5, random_state=1, stratify=y)
    rival = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y).score(new, truth)
    assert RBMClassifier(random_state=0).fit(X, y).score(new, truth) > rival - 0.03


def test_the_defaults_learn_a_curved_boundary():
    X, y = toys.make_moons(800, noise=0.15, random_state=1)
    assert RBMClassifier(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.94


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_mixed_table_is_learned_and_saved(objective, tmp_path):
    X, y = table()
    first = quick(objective=objective, epochs=100, momentum=Piecewise([0.5, 0.9], [2])).fit(X, y)
    assert first.score(X, y) > 0.8 and first.visible_.columns["color"].type == "softmax"
    first.save(tmp_path / "model")
    for second in (load(tmp_path / "model"), pickle.loads(pickle.dumps(first))):
        assert np.array_equal(first.predict_proba(X), second.predict_proba(X))
        assert first.get_params() == second.get_params() and first.settings_ == second.settings_
        assert first.history_ == second.history_ and second.classes_.dtype == object
        assert first.visible_.columns == second.visible_.columns
        assert "<b>RBMClassifier</b>" in second._repr_mimebundle_()["text/html"]


def test_a_file_of_format_2_still_opens():
    saved, (X, y) = load(ROOT / "tests/saved/classifier_format_2.rbm"), table()
    assert saved.classes_.tolist() == ["no", "yes"] and saved.score(X, y) > 0.9
    assert np.allclose(saved.predict_proba(X[:3])[:, 1], [0.69553, 0.40488, 0.00343], atol=1e-4)


@pytest.mark.parametrize(
    "y",
    [
        CODES * 10 - 7,
        CODES == 0,
        CODES.astype(float),
        CODES.astype(object),
        np.array(["a", "b", "c"])[CODES],
        [["a", "b", "c"][code] for code in CODES],
        pd.Series(CODES, dtype="Int64"),
        pd.Series(CODES == 0, dtype="boolean"),
        pd.Categorical.from_codes(CODES, ["z", "y", "x", "unused"]),
        pd.Series(CODES).astype("string"),
    ],
    ids=lambda y: str(getattr(y, "dtype", "list")),
)
def test_labels_of_any_type_come_back_as_they_were(rows, y, tmp_path):
    quick().fit(rows, y).save(tmp_path / "model")
    assert np.mean(load(tmp_path / "model").predict(rows) == np.asarray(y)) > 0.95


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.coo_array, pd.DataFrame, np.bool_, np.uint8]
)
def test_every_form_of_input_gives_one_result(rows, form):
    first, second = (
        quick().fit(as_(rows), CODES, validation=(as_(rows), CODES), unlabeled=as_(rows))
        for as_ in (np.asarray, form)
    )
    assert np.allclose(first.predict_proba(rows), second.predict_proba(form(rows)), atol=1e-4)


def test_given_settings_are_obeyed(rows):
    given = dict(n_hidden=3, batch_size=13, epochs=2, generative_weight=0.7, early_stopping=False)
    dials = dict(learning_rate=0.02, momentum=0.3, weight_decay=0.01)
    runs = []
    fitted = quick(**given, **dials).fit(
        rows, CODES, validation=(rows, CODES), callback=runs.append
    )
    assert all(fitted.settings_[name].value == value for name, value in (given | dials).items())
    assert runs[0].learner.dials.values() == dials and runs[0].steps == 20
    assert runs[0].learner.estimator.generative_weight == 0.7 and fitted.weights_.shape == (15, 3)
    assert quick(epochs=10**7, max_seconds=0.1).fit(rows, CODES).history_["epoch"][-1] < 10**6


def test_early_stopping_keeps_the_best_model(rows):
    wrong = (CODES + 1) % 3
    fitted = quick(epochs=500).fit(rows, CODES, validation=(rows, wrong))
    assert fitted.history_["epoch"][-1] < 500 and fitted.history_["validation_accuracy"][-1] < 0.1
    assert fitted.predict_proba(rows)[np.arange(130), wrong].min() > 0.2


@pytest.mark.slow
def test_unlabeled_rows_help_when_the_classes_form_clusters():
    gains, y = [], np.arange(900) % 3
    for rng in map(np.random.default_rng, range(4)):  # six labels can be lucky
        X = (rng.random((3, 40)) < 0.5)[y] ^ (rng.random((900, 40)) < 0.25)
        alone = quick(n_hidden=30, epochs=300).fit(X[:6], y[:6])
        helped = quick(n_hidden=30, epochs=60).fit(X[:6], y[:6], unlabeled=X[6:600])
        gains.append(helped.score(X[600:], y[600:]) - alone.score(X[600:], y[600:]))
    assert np.mean(gains) > 0.05


def test_watching_changes_nothing_and_the_panels_draw(rows):
    runs = []
    watched = quick().fit(rows, CODES, unlabeled=rows, monitor=True, callback=runs.append)
    assert same_parameters(watched, quick().fit(rows, CODES, unlabeled=rows))
    assert frame(watched._panels(runs[0], True), runs[0]).size == (800, 300)


def test_a_sound_model_survives_divergence_an_interrupt_and_a_failing_callback(rows):
    def failing(kind):
        def callback(run):
            if run.steps >= 100:
                raise kind

        return callback

    with pytest.warns(DivergenceWarning, match="learning_rate"):
        assert np.isfinite(quick(learning_rate=1e4).fit(rows, CODES).predict_proba(rows)).all()
    for kind in KeyboardInterrupt, ZeroDivisionError:
        with pytest.raises(kind):
            (classifier := quick()).fit(rows, CODES, callback=failing(kind))
        assert classifier.score(rows, CODES) > 0.9


def test_new_rows_may_stray_from_the_range_but_not_far(rows):
    fitted = quick().fit(rows, CODES)
    assert fitted.score(1.2 * rows - 0.1, CODES) > 0.95
    with pytest.raises(ValueError, match="divide by 255"):
        fitted.predict(255 * rows)


@pytest.mark.parametrize(
    "settings, arguments, message",
    [
        ({"objective": "both"}, {}, "objective must be"),
        ({"generative_weight": -1}, {}, "generative_weight must be"),
        ({"objective": "generative", "generative_weight": 1}, {}, "does nothing"),
        ({"objective": "discriminative"}, {"unlabeled": np.ones((2, 12))}, "only from labels"),
        ({"early_stopping": True}, {}, "needs held-out"),
        ({"n_hidden": 0}, {}, "n_hidden must be"),
        ({}, {"y": CODES[1:]}, "one label for each"),
        ({}, {"y": np.zeros(130)}, "only 1 class"),
        ({}, {"y": CODES / 7}, "continuous"),
        ({}, {"y": np.where(CODES, CODES, np.nan)}, "unlabeled="),
        ({}, {"y": pd.Series(["a", None] * 65)}, "unlabeled="),
        ({}, {"y": np.array(["a", 1] * 65, object)}, "all text or all numbers"),
        ({}, {"X": np.full((130, 12), np.nan)}, "only NaN"),
        ({}, {"validation": np.ones((2, 12))}, "a pair"),
        ({}, {"validation": (np.ones((1, 12)), [9])}, "the label 9"),
        ({}, {"unlabeled": np.ones((2, 5))}, "unlabeled must be rows like"),
        ({}, {"callback": 3}, "callback must be"),
    ],
)
def test_a_refused_fit_says_why_and_keeps_the_old_model(rows, settings, arguments, message):
    fitted = quick(epochs=1).fit(rows, CODES)
    before = fitted.predict_proba(rows)
    with pytest.raises(ValueError, match=message):
        fitted.set_params(**settings).fit(**{"X": rows, "y": CODES, **arguments})
    assert np.array_equal(fitted.predict_proba(rows), before)


def test_the_manual_lists_every_argument_and_its_examples_run(examples):
    names = examples("classifier", describes=[RBMClassifier])
    assert names["accuracy"] > 0.9


@pytest.mark.gpu
@pytest.mark.parametrize("objective", ["hybrid", "generative"])
def test_cupy_input_trains_on_the_gpu(rows, objective):
    there = get_device("gpu").put(rows)
    fitted = quick(device="gpu", objective=objective, epochs=50)
    fitted.fit(there, CODES, validation=(there, CODES), unlabeled=rows)
    assert type(fitted.predict_proba(there)) is type(there) and fitted.score(rows, CODES) > 0.95


def test_types_are_read_from_the_unlabeled_rows_too():
    table = pd.DataFrame({"size": np.linspace(-2, 2, 60), "kind": ["x", "y"] * 20 + ["z"] * 20})
    for rows in table, table.astype({"kind": "category"}):
        few = rows[:6].astype({"kind": str}).astype({"kind": rows.kind.dtype.name})
        columns = quick().fit(few, [0, 1] * 3, unlabeled=rows[6:]).visible_.columns
        assert columns["kind"].categories == ("x", "y", "z")
        assert np.isclose(columns["size"].center, 0)


def test_unscaled_rows_do_not_pass_in_silence(rows):
    with pytest.warns(UserWarning, match=r"values in \[0, 1\]"):
        quick().fit(rows, CODES).predict(16 * rows)
    with pytest.raises(ValueError, match="unlabeled"):
        quick(visible="binary").fit(rows, CODES, unlabeled=16 * rows)


def test_nan_among_text_labels_is_not_a_class(rows):
    with pytest.raises(ValueError, match="NaN"):
        quick().fit(rows[:9], ["a", "b", np.nan] * 3)
