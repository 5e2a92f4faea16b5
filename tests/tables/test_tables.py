"""DataFrames of mixed types, and data with gaps."""

import warnings

import numpy as np
import pandas as pd
import pytest
from oracles import same_parameters
from scipy import sparse

from rbm_nb import RBM, load

pytestmark = pytest.mark.filterwarnings("error")


def quick(**settings):
    return RBM(**{"n_hidden": 6, "epochs": 3, "random_state": 0, **settings})


@pytest.fixture(scope="module")
def table():
    rng, kind = np.random.default_rng(0), np.arange(300) % 3
    columns = {
        "height": (150 + 20 * kind + rng.normal(size=300)).astype(np.float32),
        "colour": np.array(["red", "<b>green", "синий"])[kind],
        "tall": kind == 2,
        "side": np.where(kind > 0, 1, -1),
        "band": pd.cut(kind, 3),
        "age": 30 + 10 * kind + rng.integers(3, size=300),
    }
    return pd.DataFrame(columns, index=[f"row {n % 299}" for n in range(300)])


@pytest.fixture(scope="module")
def fitted(table):
    return quick(epochs=100).fit(table)


def with_gaps(table):
    return table.mask(np.random.default_rng(1).random(table.shape) < 0.2)


def test_each_column_gets_its_own_type_and_units(fitted):
    columns = fitted.visible_.columns
    types = ["gaussian", "softmax", "binary", "spin", "softmax", "gaussian"]
    assert [column.type for column in columns.values()] == types
    units = [n for column in columns.values() for n in range(10)[column.units]]
    assert sorted(units) == list(range(len(fitted.weights_)))
    assert columns["colour"].categories == ("<b>green", "red", "синий")
    assert "2 softmax" in fitted._repr_mimebundle_()["text/html"]


def test_samples_are_a_table_that_can_be_scored(table, fitted):
    drawn = fitted.sample(300, random_state=0)
    assert list(drawn) == list(table) and drawn["tall"].dtype == bool
    assert drawn.groupby("colour", observed=True)["height"].mean()["синий"] > 180
    assert np.allclose(drawn["colour"].value_counts(normalize=True), 1 / 3, atol=0.12)
    assert np.isfinite(fitted.score_samples(drawn)).all()
    assert fitted.sample(2, start=table.iloc[0], steps=2).shape == (2, 6)


def test_a_reconstruction_keeps_index_and_categories(table, fitted):
    again = fitted.reconstruct(table)
    assert again.index.equals(table.index) and list(again["colour"]) == list(table["colour"])
    assert (again["height"] - table["height"]).abs().mean() < 3


def test_the_dtype_that_holds_the_values_makes_no_difference(table):
    backwards = pd.CategoricalDtype(["синий", "red", "<b>green"])
    plain = quick().fit(table)
    for other in (
        table.convert_dtypes(),
        table.astype(object),
        table.astype({"colour": backwards}),
    ):
        assert same_parameters(quick().fit(other), plain)
        assert np.array_equal(plain.transform(other), plain.transform(table))


def test_an_unseen_category_cannot_be_trained_on_unless_it_was_declared(table, fitted):
    odd = table.assign(colour="blue")
    with pytest.raises(ValueError, match="'colour' of X holds 'blue'.*not seen"):
        fitted.partial_fit(odd)
    declared = pd.CategoricalDtype([*table["colour"].unique(), "blue"])
    rbm = quick().fit(table.astype({"colour": declared}))
    assert -np.inf < rbm.score(odd) < rbm.score(table) - 2


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda t: t.assign(height="high"), "'height' of X should hold numbers"),
        (lambda t: t.assign(age=pd.Timestamp(0)), "'age' holds datetime"),
        (lambda t: t.assign(height=np.inf), "inf, first at row 0, column 'height'"),
        (lambda t: t.assign(colour=None), "NaN, first at row 0, column 'colour'.*missing="),
        (lambda t: t.rename(columns={"age": "Age"}), "lacks .'age'.*did not have .'Age'"),
        (lambda t: t.iloc[:0], "shape"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(table, fitted, spoil, message):
    with pytest.raises(ValueError, match=message):
        fitted.transform(spoil(table))


def test_numbered_columns_are_matched_by_name_too(table):
    rbm = quick().fit(numbered := table.set_axis(range(6), axis=1))
    assert np.array_equal(rbm.transform(numbered[[5, 1, 2, 3, 4, 0]]), rbm.transform(numbered))
    with pytest.raises(ValueError, match=r"lacks \[0, 1, 2\]"):
        rbm.score(table.set_axis(range(3, 9), axis=1))


def test_an_identifier_is_refused():
    with pytest.raises(ValueError, match="'id' has 2,000 categories"):
        quick().fit(pd.DataFrame({"id": map(str, range(2000))}))


def test_a_dict_overrides_single_columns(table, tmp_path):
    quick(visible={"age": "softmax", "height": "relu"}).fit(table).save(tmp_path / "model")
    rbm = load(tmp_path / "model").resume(table, 1)
    assert len(rbm.visible_.columns["age"].categories) == 9
    assert rbm.visible_.columns["height"].type == "relu"


def test_codes_in_an_array_can_be_categories(table):
    codes = np.column_stack([10 * table["band"].cat.codes, table["side"]]).astype(float)
    rbm = quick(visible="softmax", epochs=40).fit(codes)
    assert np.array_equal(rbm.impute([[0, np.nan], [20, np.nan]]), [[0, -1], [20, 1]])
    assert set(rbm.sample(50, random_state=0)[:, 0]) == {0, 10, 20}


@pytest.mark.parametrize(
    "form", [lambda t: t, pd.DataFrame.convert_dtypes, lambda t: t.astype("O")]
)
def test_impute_keeps_what_was_there_and_finds_the_rest(table, fitted, form):
    gappy = with_gaps(form(table))
    before, filled = gappy.copy(), fitted.impute(gappy)
    pd.testing.assert_frame_equal(gappy, before)
    pd.testing.assert_frame_equal(filled.mask(gappy.isna().to_numpy()), gappy, check_dtype=False)
    assert filled.dtypes.equals(gappy.dtypes) and filled.notna().all(axis=None)
    for name in ("colour", "tall"):
        assert (filled[name].to_numpy() == table[name].to_numpy()).mean() > 0.98
    assert np.abs(filled["height"].to_numpy(float) - table["height"].to_numpy()).mean() < 1


def test_a_column_that_is_all_gaps_is_filled(table, fitted):
    filled = fitted.impute(table.assign(colour=np.nan, age=None))
    assert list(filled["colour"]) == list(table["colour"])
    assert np.abs(filled["age"].to_numpy(float) - table["age"].to_numpy()).max() < 5


@pytest.mark.parametrize("missing", ["impute", "mask"])
@pytest.mark.slow
def test_training_with_gaps_learns_and_resumes_exactly(table, missing, tmp_path):
    gappy, settings = with_gaps(table), dict(missing=missing, epochs=50)
    paused = quick(**settings)
    paused.fit(gappy, validation=gappy[:50], callback=lambda run: run.steps == 100 and run.stop())
    paused.save(tmp_path / "model")
    rbm = load(tmp_path / "model").resume(gappy, validation=gappy[:50])
    assert same_parameters(rbm, quick(**settings).fit(gappy, validation=gappy[:50]))
    assert (rbm.impute(gappy)["colour"].to_numpy() == table["colour"].to_numpy()).mean() > 0.97
    assert np.isfinite(rbm.partial_fit(gappy[:100]).transform(gappy)).all()
    assert rbm.score(gappy) > rbm.score(table)  # it has fewer cells to account for


@pytest.mark.parametrize("missing", ["impute", "mask"])
@pytest.mark.slow
def test_hidden_values_never_leak_and_a_gap_is_not_a_zero(rows, missing):
    hide = np.random.default_rng(0).random(rows.shape) < 0.3
    gappy = np.where(hide, np.nan, rows)
    forms = (gappy, sparse.csr_array(gappy), np.ma.masked_array(np.where(hide, 9, rows), hide))
    first, *others = (quick(missing=missing, epochs=100).fit(form) for form in forms)
    assert all(same_parameters(first, other) for other in others)
    zeros = quick(missing=missing, epochs=100).fit(np.nan_to_num(gappy))
    errors = [np.mean((rbm.impute(gappy) - rows)[hide] ** 2) for rbm in (first, zeros)]
    assert errors[0] < 0.9 * errors[1] and errors[0] < 0.75 * rows.var(axis=0).mean()


def test_impute_returns_observed_floats_to_the_last_bit():
    data = 1e9 + np.random.default_rng(0).normal(size=(50, 3))
    gappy = np.where(np.eye(50, 3), np.nan, data)
    filled = quick().fit(data).impute(gappy)
    assert np.array_equal(filled[3:], data[3:]) and np.abs(filled - 1e9).max() < 5


def test_fractions_among_measurements_are_real(table):
    dose = 2e-6 * table.height / 150
    rbm = quick(epochs=30).fit(rows := table.assign(dose=dose, trace=-1e-9, tall=table.tall * 1.0))
    types = {name: column.type for name, column in rbm.visible_.columns.items()}
    assert types["dose"] == "gaussian" and types["tall"] == "binary"
    drawn = rbm.sample(200, random_state=0)
    assert np.isfinite(rbm.score(rows)) and drawn.dose.between(1e-6, 4e-6).all()
    assert drawn.trace.abs().max() < 1e-8
    beside_text = quick().fit(table[["colour"]].assign(dose=dose))
    assert beside_text.visible_.columns["dose"].type == "gaussian"


def test_features_of_a_row_with_gaps_do_not_depend_on_the_other_rows(table):
    rbm = quick(missing="impute", epochs=50).fit(gappy := with_gaps(table))
    features = rbm.transform(gappy)
    assert np.allclose(features, rbm.transform(gappy[::-1])[::-1], atol=1e-4)
    whole = rbm.transform(table)
    assert np.abs(features - whole).mean() < np.abs(whole.mean(axis=0) - whole).mean() / 4


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([b"a", b"b", b"c"] * 20),
        pd.Series([(1, 2), (3, 4), (5, 6)] * 20),
        pd.Series(pd.cut(np.arange(60), 3)).astype("interval"),
        pd.Series(np.arange(60) - 7.5).astype(pd.SparseDtype(float)),
    ],
    ids=["bytes", "tuples", "intervals", "sparse"],
)
def test_imputing_keeps_rarer_column_types(column):
    warnings.filterwarnings("ignore", "pandas.DataFrame with sparse columns")  # scikit-learn's
    gappy = pd.DataFrame({"x": np.sin(np.arange(60)), "c": column.mask(np.arange(60) % 7 == 0)})
    filled = quick(missing="impute").fit(gappy).impute(gappy).c
    assert filled.dtype == gappy.c.dtype and filled.notna().all()
    assert hasattr(column, "sparse") or set(filled) == set(column)


@pytest.mark.gpu
def test_a_mixed_table_with_gaps_trains_on_the_gpu(table):
    gappy = with_gaps(table)
    filled = quick(missing="impute", epochs=100, device="gpu").fit(gappy).impute(gappy)
    assert (filled.height - table.height)[gappy.height.isna()].abs().mean() < 5
