"""scikit-learn's own checks of the RBM estimator."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from rbm_nb import RBM


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        RBM(3, epochs=1),
        RBM(3, epochs=1, visible="gaussian"),
        RBM(3, epochs=1, visible="gaussian", missing="mask"),
    ],
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_a_search_over_real_data_prefers_a_learned_variance():
    rng = np.random.default_rng(0)
    data = 50 + 10 * rng.choice([-1, 1], (300, 1)) + rng.normal(size=(300, 3))
    search = GridSearchCV(RBM(4, epochs=30, random_state=0), {"recipe": ["guide", "auto"]}, cv=2)
    assert search.fit(data).best_params_ == {"recipe": "auto"}
