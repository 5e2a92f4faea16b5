"""A default RBM beside the usual tools, on real tables: the mean of three seeds.

Usage: tables.py [--seeds N] [--jobs samples gaps density classes] [table ...]
Each table is cut to its whole rows, and to 4,000 at most, of which 70% train.
"""

import argparse
import warnings
from time import perf_counter

import numpy as np
import pandas as pd
from common import describe_machine
from joblib import Parallel, delayed
from scipy import special, stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from table_sets import SEEN, UNSEEN, adult

from rbm_nb import RBM, RBMClassifier, RBMImputer


def numeric(table):
    return table.select_dtypes("number").columns


def coded(table):
    return table.apply(lambda c: c.cat.codes if c.dtype == "category" else c).astype(float)


def copula_samples(train, n, rng):
    """Normal scores with their ties broken at random, one Gaussian, and the empirical quantiles."""
    values = coded(train).to_numpy()
    ranks = np.column_stack([np.lexsort((rng.random(len(c)), c)).argsort() for c in values.T])
    correlation = np.corrcoef(special.ndtri((ranks + 0.5) / len(values)), rowvar=False)
    drawn = special.ndtr(rng.multivariate_normal(np.zeros(len(correlation)), correlation, n))
    picked = np.take_along_axis(np.sort(values, axis=0), (drawn * len(values)).astype(int), 0)
    return pd.DataFrame(picked, columns=train.columns)


def samples(train, test, seed):
    """The AUC of boosted trees that tell samples from held-out rows. 0.5 is best."""
    rbm = RBM(random_state=seed).fit(train)
    made = {
        "RBM": coded(rbm.sample(len(test), random_state=seed)),
        "copula": copula_samples(train, len(test), np.random.default_rng(seed)),
    }
    real, trees = np.arange(2 * len(test)) < len(test), HistGradientBoostingClassifier()
    return {
        f"AUC/{name}": roc_auc_score(
            real,
            cross_val_predict(trees, np.vstack([coded(test), rows]), real, method="predict_proba")[
                :, 1
            ],
        )
        for name, rows in made.items()
    }


def by_trees(gappy, seed):
    """Each column in turn from the others, four times over, by regression or classification."""
    numbers, options = numeric(gappy), dict(min_samples_leaf=2, max_features=0.5, random_state=seed)
    filled = gappy.astype(dict.fromkeys(numbers, float))
    filled = filled.fillna(filled.mode().iloc[0].to_dict() | filled[numbers].mean().to_dict())
    for name in list(gappy) * 4:
        others, missing = coded(filled.drop(columns=name)), gappy[name].isna()
        trees = (ExtraTreesRegressor if name in numbers else ExtraTreesClassifier)(50, **options)
        trees.fit(others[~missing], filled.loc[~missing, name])
        filled.loc[missing, name] = trees.predict(others[missing])
    return filled


def gaps(train, test, seed):
    """A fifth of the entries are hidden: the numbers' error in deviations, and the categories'."""
    table, rng = pd.concat([train, test], ignore_index=True), np.random.default_rng(seed)
    hidden = pd.DataFrame(rng.random(table.shape) < 0.2, columns=table.columns)
    numbers, words = numeric(table), table.columns.difference(numeric(table))
    mean, deviation = table[numbers].mean(), table[numbers].std()

    def units(rows):  # standardised, and one-hot
        dummies = [
            pd.get_dummies(rows[c], dtype=float).add_prefix(f"{c}=").mask(rows[c].isna())
            for c in words
        ]
        return pd.concat([(rows[numbers] - mean) / deviation, *dummies], axis=1)

    gappy, truth = table.mask(hidden), units(table)
    imputer = RBMImputer(RBM(random_state=seed))
    guesses = {"RBM": units(imputer.fit_transform(gappy))}
    guesses["extra trees"] = units(by_trees(gappy, seed))
    for name, peer in {
        "iterative": IterativeImputer(random_state=seed),
        "KNN": KNNImputer(),
    }.items():
        guesses[name] = peer.set_output(transform="pandas").fit_transform(units(gappy))
    found = {}
    for name, guess in guesses.items():
        squares = ((guess - truth)[numbers] ** 2).to_numpy()[hidden[numbers]]
        found[f"error/{name}"] = squares.mean() ** 0.5
        own = [[k for k in truth if k.startswith(f"{c}=")] for c in words]
        wrong = [
            (guess[k].idxmax(axis=1) != truth[k].idxmax(axis=1))[hidden[c]]
            for c, k in zip(words, own, strict=True)
        ]
        found[f"wrong categories/{name}"] = pd.concat(wrong).mean() if wrong else np.nan
    told = pd.DataFrame(imputer.rbm_.describe_gaps(gappy)).dropna(subset="low")
    true = np.array([table.at[at] for at in zip(told["row"], told["column"], strict=True)])
    return found | {"90% intervals/cover": ((told["low"] <= true) & (true <= told["high"])).mean()}


def density(train, test, seed):
    """The numeric columns' held-out log density, and the AUC for rows with three entries swapped.

    Each value is spread evenly over the gap to its column's next possible one, so that no density
    can gain from ties. The RBM is given those same rows.
    """
    rng, both = np.random.default_rng(seed), pd.concat([train, test])[numeric(train)]
    step = both.apply(lambda column: np.diff(np.unique(column)).min())
    both = both + step.to_numpy() * rng.uniform(-0.5, 0.5, both.shape)
    train, test = both.iloc[: len(train)], both.iloc[len(train) :]
    swapped = rng.random(test.shape).argsort(axis=1) < 3
    rows = pd.concat([test, test.mask(swapped, rng.permuted(test.to_numpy(), axis=0))])
    scaler = StandardScaler().fit(train)
    grid = {"n_components": [1, 2, 3, 5, 8, 12, 20], "reg_covar": [1e-6, 1e-4, 1e-3, 1e-2]}
    mixture = GridSearchCV(GaussianMixture(random_state=seed), grid, cv=3).fit(
        scaler.transform(train)
    )
    one = stats.multivariate_normal(
        *(f(scaler.transform(train).T) for f in (lambda x: x.mean(axis=1), np.cov))
    )
    shift = np.log(scaler.scale_).sum()
    scores = {
        "RBM": RBM(random_state=seed).fit(train).score_samples(rows),
        "Gaussian": one.logpdf(scaler.transform(rows)) - shift,
        "mixture": mixture.score_samples(scaler.transform(rows)) - shift,
    }
    usual = np.arange(len(rows)) < len(test)
    found = {f"log density/{name}": score[usual].mean() for name, score in scores.items()}
    return found | {f"odd rows/{name}": roc_auc_score(usual, s) for name, s in scores.items()}


def classes(seed):
    """Accuracy on all of Adult, as it comes."""
    table = adult()
    X, X_test, y, y_test = train_test_split(
        table.drop(columns="income"), table["income"], random_state=seed
    )
    numbers = StandardScaler(), make_column_selector(dtype_include="number")
    columns = make_column_transformer(numbers, remainder=OneHotEncoder(handle_unknown="ignore"))
    models = {
        "RBMClassifier": RBMClassifier(random_state=seed),
        "logistic regression": make_pipeline(columns, LogisticRegression(max_iter=1000)),
    }
    return {name: model.fit(X, y).score(X_test, y_test) for name, model in models.items()}


def one_run(job, table, seed):
    table = table.dropna().sample(frac=1, random_state=seed).iloc[:4000]
    table = table.astype(dict.fromkeys(table.columns.difference(numeric(table)), "category"))
    start = perf_counter()
    with warnings.catch_warnings(action="ignore"):
        found = job(*train_test_split(table, train_size=0.7, shuffle=False), seed)
    return found | {"seconds/all": perf_counter() - start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="*", default=[*SEEN, *UNSEEN])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", nargs="+", default=["samples", "gaps", "density", "classes"])
    asked, parallel = parser.parse_args(), Parallel(2)
    describe_machine()
    seeds, tables = range(asked.seeds), {name: (SEEN | UNSEEN)[name]() for name in asked.tables}
    for job in (job for job in (samples, gaps, density) if job.__name__ in asked.jobs):
        runs = [(name, seed) for name in tables for seed in seeds]
        found = parallel(delayed(one_run)(job, tables[name], seed) for name, seed in runs)
        means = pd.DataFrame(found, [name for name, _ in runs]).groupby(level=0, sort=False).mean()
        means.loc["mean"] = means.mean()
        print("", job.__doc__, means.sort_index(axis=1).round(3).to_string(), sep="\n", flush=True)
    if "classes" in asked.jobs:
        print(
            "",
            classes.__doc__,
            pd.DataFrame(parallel(map(delayed(classes), seeds))).round(4),
            sep="\n",
        )
