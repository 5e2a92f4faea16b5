"""The manual's three jobs beside simpler methods: the mean and range over five splits."""

import numpy as np
import pandas as pd
from sklearn.covariance import EmpiricalCovariance
from sklearn.datasets import load_diabetes, load_digits
from sklearn.ensemble import IsolationForest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from rbm_nb import RBM, RBMImputer

PATIENTS = load_diabetes(as_frame=True, scaled=False).data
TYPES = {"age": "Int64", "sex": "category"}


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


def gaps(seed):
    """Root mean square error on the hidden entries, in standard deviations. Sex is not scored."""
    hidden = np.random.default_rng(seed).random(PATIENTS.shape) < 0.2
    truth = ((PATIENTS - PATIENTS.mean()) / PATIENTS.std()).to_numpy()
    imputer = RBMImputer(RBM(32, epochs=500, random_state=seed))
    filled = imputer.fit_transform(PATIENTS.astype(TYPES).mask(hidden)).astype(float)
    guesses = {"RBM": ((filled - PATIENTS.mean()) / PATIENTS.std()).to_numpy()}
    for peer in SimpleImputer(), KNNImputer(), IterativeImputer(max_iter=100):
        guesses[type(peer).__name__] = peer.fit_transform(np.where(hidden, np.nan, truth))
    scored = hidden & (PATIENTS.columns != "sex")
    return {name: np.mean((guess - truth)[scored] ** 2) ** 0.5 for name, guess in guesses.items()}


def unusual(seed):
    """Area under the ROC curve, for test rows in which three entries come from other patients."""
    random = np.random.default_rng(seed)
    train, test = train_test_split(PATIENTS, test_size=0.4, random_state=seed)
    swapped = random.random(test.shape).argsort(axis=1) < 3
    rows = pd.concat([test, test.mask(swapped, random.permuted(test.to_numpy(), axis=0))])
    rbm = RBM(32, epochs=500, random_state=seed).fit(train.astype(TYPES))
    scores = {
        "RBM": rbm.free_energy(rows.astype(TYPES)),
        "IsolationForest": -IsolationForest(random_state=seed).fit(train).score_samples(rows),
        "full Gaussian": EmpiricalCovariance().fit(train).mahalanobis(rows),
    }
    odd = np.arange(len(rows)) >= len(test)
    return {name: roc_auc_score(odd, score) for name, score in scores.items()}


if __name__ == "__main__":
    for job in features, gaps, unusual:
        table = pd.DataFrame([job(seed) for seed in range(5)])
        print(job.__doc__, table.agg(["mean", "min", "max"]).round(3), "", sep="\n", flush=True)
