"""The manual's features, beside simpler ones: the mean and range of five splits."""

import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from rbm_nb import RBM


def features(seed):
    """Test accuracy of logistic regression."""
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=seed)
    steps = {
        "RBM": [RBM(100, epochs=100, random_state=seed), StandardScaler()],
        "RBM, unscaled": [RBM(100, epochs=100, random_state=seed)],
        "BernoulliRBM": [BernoulliRBM(100, n_iter=100, random_state=seed), StandardScaler()],
        "pixels": [],
    }
    return {
        name: make_pipeline(MinMaxScaler(clip=True), *middle, LogisticRegression(max_iter=2000))
        .fit(X, y)
        .score(X_test, y_test)
        for name, middle in steps.items()
    }


if __name__ == "__main__":
    table = pd.DataFrame([features(seed) for seed in range(5)])
    print(features.__doc__, table.agg(["mean", "min", "max"]).round(3), sep="\n")
