"""Filling gaps inside a pipeline, and with draws."""

import numpy as np
import pandas as pd
import pytest
from oracles import log_p, random_model, states
from sklearn.utils.estimator_checks import parametrize_with_checks

from rbm_nb import RBM, RBMImputer


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([RBMImputer(RBM(3, epochs=1, visible="gaussian", random_state=0))])
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_it_gives_what_its_rbm_would_and_leaves_the_given_one_alone(rows):
    table = pd.DataFrame(rows).add_prefix("c").mask(np.eye(130, 12, dtype=bool))
    given = RBM(4, epochs=5, random_state=0)
    imputer = RBMImputer(given).fit(table)
    assert given.missing == "error" and not hasattr(given, "weights_")
    expected = given.set_params(missing="impute").fit(table).impute(table)
    assert imputer.transform(table).equals(expected)
    assert list(imputer.get_feature_names_out()) == list(table.columns)
    with pytest.raises(ValueError, match="rbm must be"):
        RBMImputer(4).fit(table)


def test_draws_follow_the_joint_distribution_of_a_rows_gaps():
    model, whole = random_model(3, 2, scale=1.5), states(3)[4:]
    rbm = RBM.from_parameters(**model.parameters)
    gappy = np.tile([1, np.nan, np.nan], (5000, 1))
    drawn = rbm.impute(gappy, draw=True, steps=50)
    expected = np.exp(log_p(model, whole))
    found = [(drawn == row).all(axis=1).mean() for row in whole]
    assert found == pytest.approx(expected / expected.sum(), abs=0.025)
    assert not np.array_equal(drawn, rbm.impute(gappy, draw=True, steps=50, random_state=1))
    with pytest.raises(ValueError, match='missing="impute"'):
        rbm.set_params(missing="mask").impute(gappy, draw=True)


@pytest.mark.parametrize(
    "column, message",
    [([f"id{k % 33}" for k in range(130)], "too many"), ([np.nan] * 130, "only gaps")],
)
def test_a_column_that_cannot_be_learned_is_pointed_out(rows, column, message):
    with pytest.warns(UserWarning, match=f"'odd'.*{message}"):
        RBM(2, epochs=1, missing="impute").fit(
            pd.DataFrame(rows).add_prefix("c").assign(odd=column)
        )
