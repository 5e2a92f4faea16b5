"""Errors on 30% of entries hidden at random, beside scikit-learn's KNNImputer.

python tests/benchmarks/imputation.py

Both methods fit the training rows, which have the same share hidden, and fill the test rows. The
best k is chosen for each measure on the test rows themselves, which favours KNNImputer.
"""

import sys

import numpy as np
from common import describe_machine, report
from sklearn.impute import KNNImputer

from rbm_nb import RBM, datasets

MEASURES = "squared error", "wrong after rounding"
NEIGHBORS = 3, 5, 10, 20, 40, 80


def hide(rows, rng):
    return np.where(rng.random(rows.shape) < 0.3, np.nan, rows).astype(np.float32)


def errors(filled, shown, truth):
    hidden = np.isnan(shown) & ~np.isnan(truth)
    guess, truth = filled[hidden], truth[hidden]
    return ((guess - truth) ** 2).mean(), ((guess > 0.5) != truth).mean()


def trial(train, test, seed):
    """The errors of the RBM, then of each number of neighbours: (methods, measures)."""
    rng = np.random.default_rng(seed)
    known, shown = hide(train, rng), hide(test, rng)
    rbm = RBM(visible="binary", missing="impute", tune=False, random_state=seed)
    fills = [rbm.fit(known).impute(shown)]
    fills += [KNNImputer(n_neighbors=k).fit(known).transform(shown) for k in NEIGHBORS]
    return [errors(filled, shown, test) for filled in fills]


def compare(name, train, test, seeds):
    trials, results = np.array([trial(train, test, seed) for seed in range(seeds)]), []
    for measure, (rbm, *knn) in zip(MEASURES, trials.T, strict=True):
        best = int(np.mean(knn, axis=1).argmin())
        for label, index in ("default", NEIGHBORS.index(5)), ("best", best):
            lead = knn[index] - rbm
            noise = lead.std(ddof=1) / seeds**0.5
            figure = f"{rbm.mean():.4f}, ahead by {lead.mean():.4f} ± {noise:.4f} in {seeds} seeds"
            target = f"{knn[index].mean():.4f}, from the {label} k = {NEIGHBORS[index]}"
            results.append(report(f"{name}, {measure}", figure, target, lead.mean() >= 0))
    return all(results)


def main():
    describe_machine()
    votes, digits = datasets.house_votes(), datasets.mnist()
    results = [
        compare("votes", votes.train, votes.test, 10),
        compare("5,000 digits", digits.train[:5000], digits.test[:500], 3),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
