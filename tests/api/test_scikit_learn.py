"""scikit-learn's own checks, for every model.

They feed it real numbers of any width. Where a model takes less than that, those are moved into its
domain as it reads them. A check that cannot apply must still fail, for the reason given.
"""

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import estimator_checks_generator

import rbm_nb
from rbm_nb import RBM
from rbm_nb.api import dbm, ratings_rbm, replicated_softmax

CPU = {"device": "cpu", "random_state": 0}
MODELS = {
    "RBM": RBM(3, epochs=1),
    "RBM of reals": RBM(3, epochs=1, visible="gaussian"),
    "RBM with gaps": RBM(3, epochs=1, visible="gaussian", missing="mask"),
    "RBMClassifier": rbm_nb.RBMClassifier(20, epochs=8, **CPU),
    "DBN": rbm_nb.DBN((8, 4), epochs=1, **CPU),
    "DBNClassifier": rbm_nb.DBNClassifier((8, 4), pretraining=False, epochs=8, **CPU),
    "DBNAutoencoder": rbm_nb.DBNAutoencoder((8, 4), pretraining={"epochs": 1}, epochs=1, **CPU),
    "DBM": rbm_nb.DBM((3, 2), epochs=1, **CPU),
    "ReplicatedSoftmax": rbm_nb.ReplicatedSoftmax(3, epochs=1, **CPU),
    "RatingsRBM": rbm_nb.RatingsRBM(2, epochs=1, duplicates="last", **CPU),
    "ConditionalRBM": rbm_nb.ConditionalRBM(2, order=1, epochs=1, **CPU),
}
BY_CHANCE = "Weights and repeated rows give the same model only on average. See test_weights.py."
NOT_FOR = {
    "RatingsRBM": {
        "A table of ratings has two columns, or three.": (
            "n_features_in n_features_in_after_fitting dtype_object fit2d_1feature"
        ),
        "Its refusal speaks of ratings.": "complex_data estimators_empty_data_messages",
        "One rating, however often, is no scale.": "fit2d_1sample estimators_nan_inf",
        "A user's number is a name, and no input to a regression.": "regressors_train",
        "It gives the chance of each rating.": "regressors_no_decision_function",
        "Ratings may be a table of one column.": "supervised_y_2d",
    },
    "ConditionalRBM": {
        "The first frames have no past, and get no result.": (
            "estimator_sparse_array estimator_sparse_matrix transformer_general "
            "transformer_data_not_an_array"
        ),
        "The order of the frames is the point.": (
            "methods_sample_order_invariance methods_subset_invariance"
        ),
    },
}


def after_reading(monkeypatch, module, change):
    """Apply `change` to the positive values of each matrix that has passed validation."""
    check_rows = module.check_rows

    def changed(*arguments, **options):
        table = check_rows(*arguments, **options)
        table = table.matrix() if hasattr(table, "matrix") else table
        table = table.astype(float) if sparse.issparse(table) else np.array(table, float)
        values = table.data if sparse.issparse(table) else table
        usable = np.isfinite(values) & (values > 0)
        values[usable] = change(values[usable])
        return table

    monkeypatch.setattr(module, "check_rows", changed)


def as_pairs(read):
    """`read`, for the first two columns of a table of numbers, rounded."""

    def reading(X, y_or_width, *others):
        table = np.asarray(X) if not sparse.issparse(X) else X
        if isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "iuf":
            X = table[:, :2].round()
        if not isinstance(y_or_width, int | None):
            y_or_width = np.round(np.asarray(y_or_width, float))
        return read(X, y_or_width, *others)

    return reading


@pytest.fixture
def in_domain(monkeypatch):
    after_reading(monkeypatch, dbm, lambda x: x / (1 + x))
    after_reading(monkeypatch, replicated_softmax, np.ceil)
    for name in "read_ratings", "split_columns":
        monkeypatch.setattr(ratings_rbm, name, as_pairs(getattr(ratings_rbm, name)))


def checks():
    for name, model in MODELS.items():
        for estimator, check in estimator_checks_generator(model):
            called = check.func.__name__.removeprefix("check_")
            reasons = (why for why, each in NOT_FOR.get(name, {}).items() if called in each.split())
            marks = [pytest.mark.xfail(reason=why, strict=True) for why in reasons]
            if "sample_weight_equivalence" in called:
                marks = [pytest.mark.skip(reason=BY_CHANCE)]
            yield pytest.param(estimator, check, id=f"{name}-{called}", marks=marks)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator, check", list(checks()))
def test_the_estimator_checks(estimator, check, in_domain):
    if sklearn.__version__ == "1.6.0" and "positive_only" in check.func.__name__:
        pytest.skip("That release's check fails on its own integers, before it calls the model.")
    check(estimator)


def test_a_search_over_real_data_prefers_a_learned_variance():
    rng = np.random.default_rng(0)
    data = 50 + 10 * rng.choice([-1, 1], (300, 1)) + rng.normal(size=(300, 3))
    search = GridSearchCV(RBM(4, epochs=30, random_state=0), {"recipe": ["guide", "auto"]}, cv=2)
    assert search.fit(data).best_params_ == {"recipe": "auto"}
