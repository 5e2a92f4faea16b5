"""Polars and Arrow, stray text, unseen categories, identifiers and dates."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from models import BY_NAME, RATINGS, same_model
from sklearn.model_selection import GridSearchCV, cross_val_score

from rbm_nb import RBM, RBMClassifier, RBMImputer, load, sweep

pytestmark = pytest.mark.filterwarnings("ignore:Training ended")
RNG = np.random.default_rng(0)
KIND = RNG.integers(3, size=200)
TABLE = pd.DataFrame(
    {
        "price": (900 + 300 * KIND + 60 * RNG.normal(size=200)).round(2),
        "rooms": 1 + KIND + RNG.integers(3, size=200),
        "kind": np.array(["flat", "house", "villa"])[KIND],
        "garden": np.where(KIND + RNG.normal(size=200) > 1, "yes", "no"),
        "sold": RNG.random(200) < 0.4,
    }
)
LABELS = KIND == 2
HIDDEN = RNG.random(TABLE.shape) < 0.15


def quick(**more):
    return RBM(**{"n_hidden": 4, "epochs": 5, "random_state": 0, **more})


def columns(gaps=False):
    return {
        name: [
            None if gaps and gap else value
            for value, gap in zip(TABLE[name].tolist(), hidden, strict=True)
        ]
        for name, hidden in zip(TABLE, HIDDEN.T, strict=True)
    }


CONTAINERS = {
    "polars": pl.DataFrame,
    "polars categories": lambda c: pl.DataFrame(c).cast(
        {"kind": pl.Categorical, "garden": pl.Enum(["no", "yes"]), "rooms": pl.UInt8}
    ),
    "arrow": pa.table,
    "arrow dictionary": lambda c: pa.table(c | {"kind": pa.array(c["kind"]).dictionary_encode()}),
}


def as_lists(table):
    return table.to_pydict() if isinstance(table, pa.Table) else table.to_dict(as_series=False)


@pytest.mark.parametrize("name", CONTAINERS)
def test_any_library_gives_the_same_model_and_gets_its_own_tables_back(name, tmp_path):
    table, gappy = (CONTAINERS[name](columns(gaps)) for gaps in (False, True))
    quick().fit(table).save(tmp_path / "model")
    rbm, reference = load(tmp_path / "model"), quick().fit(TABLE)
    assert same_model(rbm, reference) and rbm.score(table) == reference.score(TABLE)
    made, filled = rbm.sample(9, random_state=0), rbm.impute(gappy, steps=10)
    for result in made, filled, rbm.reconstruct(table):
        assert type(result) is type(table) and result.schema == table.schema
    assert as_lists(made) == reference.sample(9, random_state=0).to_dict("list")
    assert as_lists(filled) == reference.impute(pd.DataFrame(columns(True)), steps=10).to_dict(
        "list"
    )


@pytest.mark.parametrize("container", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("name", BY_NAME)
def test_every_model_takes_them(name, container):
    example = BY_NAME[name]
    names = ["user", "item", "rating"] if example.X is RATINGS else [f"c{j}" for j in range(12)]
    table = container(dict(zip(names, example.X.T.copy(), strict=True)))
    assert same_model(example.fit(table), example.fit())


@pytest.mark.parametrize("container", [pl.DataFrame, pa.table])
def test_so_does_a_sweep(container):
    options = {"seeds": 1, "n_jobs": 1, "progress": False}
    found = [
        sweep(quick(), {"n_hidden": [2, 3]}, table, validation=table, **options)
        for table in (container(columns()), TABLE)
    ]
    assert found[0].best == found[1].best


def test_an_unseen_category_is_a_gap_a_passenger_and_a_surprise():
    rbm, odd, blank = (
        quick(missing="impute").fit(TABLE),
        TABLE.assign(kind="barn"),
        TABLE.assign(kind=None),
    )
    assert np.array_equal(rbm.transform(odd), rbm.transform(blank))
    assert np.allclose(rbm.score_samples(odd), rbm.score_samples(blank) + np.log(1e-6), atol=0.02)
    filled = rbm.impute(odd.assign(price=np.nan), steps=10)
    assert set(filled["kind"]) == {"barn"} and filled["price"].notna().all()
    assert set(rbm.surprise(odd[:9]).idxmax(axis=1)) == {"kind"}
    classifier = RBMClassifier(4, epochs=5, random_state=0).fit(TABLE, LABELS)
    assert np.array_equal(classifier.predict_proba(odd), classifier.predict_proba(blank))


def test_cross_validation_survives_rare_categories_and_gaps():
    table = pd.DataFrame(columns(gaps=True))
    table.loc[[3, 90, 170], "kind"] = ["barn", "mill", "boat"]
    search = GridSearchCV(quick(missing="impute"), {"n_hidden": [2, 4]}, cv=3, error_score="raise")
    assert np.isfinite(search.fit(table).cv_results_["mean_test_score"]).all()
    classifier = RBMClassifier(8, epochs=60, random_state=0)
    assert cross_val_score(classifier, table, LABELS, cv=3, error_score="raise").mean() > 0.9


@pytest.mark.parametrize("cell", ["#DIV/0!", "1,204.50", "1 204.5", "n/a", "$1204"])
@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_one_bad_cell_among_numbers_is_named(cell, container):
    prices = list(map(str, TABLE["price"]))
    prices[17] = cell
    for fit in quick().fit, RBMImputer(quick()).fit, quick().fit(TABLE).score:
        with pytest.raises(ValueError, match="'price'") as caught:
            fit(container(columns() | {"price": prices}))
        assert repr(cell) in str(caught.value)


def test_letter_case_and_stray_spaces_make_no_new_category():
    spellings = np.where(
        TABLE["garden"] == "yes", np.resize(["yes", "yes", "Yes", " yes"], 200), "no"
    )
    messy, clean = quick().fit(table := TABLE.assign(garden=spellings)), quick().fit(TABLE)
    assert same_model(messy, clean) and clean.score(table) == clean.score(TABLE)
    assert messy.visible_.columns["garden"].categories == ("no", "yes")


def test_the_imputer_passes_identifiers_and_dates_through():
    dates = pd.Series(pd.date_range("2020-01-01", periods=200)).mask(HIDDEN[:, 0])
    gappy = pd.DataFrame(columns(gaps=True))
    table = gappy.assign(code=[f"lot {k}" for k in range(200)], listed=dates)
    filled = RBMImputer(quick()).fit_transform(table)
    assert filled[["code", "listed"]].equals(table[["code", "listed"]])
    assert filled[list(gappy)].notna().all(axis=None)
