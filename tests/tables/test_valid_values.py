"""Every value that comes back is one that its column could hold."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from rbm_nb import DBN, RBM, ConditionalRBM, DBNAutoencoder, RBMImputer, load
from rbm_nb.tables.curves import Reals, fit_curves

pytestmark = pytest.mark.filterwarnings("ignore:Training ended")
POSTCODES = [10115, 20095, 80331]


def quick(**more):
    return RBM(**{"n_hidden": 4, "epochs": 10, "random_state": 0, **more})


def people(n=400, seed=0):
    rng = np.random.default_rng(seed)
    wealth = rng.normal(size=n)
    return pd.DataFrame(
        {
            "amount": np.where(wealth > 0.84, np.exp(4 + wealth), 0),
            "age": (45 + 8 * wealth + 9 * rng.normal(size=n)).clip(18).astype(np.int16),
            "children": rng.poisson(1.2, n).astype(float),
            "owner": (wealth + rng.normal(size=n) > 0).astype(float),
            "postcode": rng.choice(POSTCODES, n),
            "year": 2020,
            "share": rng.uniform(0.11, 0.44, n).astype(np.float32),
            "band": pd.cut(rng.uniform(0, 15, n), [0, 5, 10, 15]),
        }
    )


TABLE = people()
GAPPY = TABLE.mask(np.random.default_rng(1).random(TABLE.shape) < 0.2)


def assert_valid(made):
    assert made.notna().all(axis=None) and (made["amount"] >= 0).all()
    assert not (made[["age", "children"]] % 1).any(axis=None) and made["children"].min() >= 0
    assert set(made["postcode"]) <= set(POSTCODES) and set(made["year"]) == {2020}
    assert made["share"].between(0.11, 0.44).all() and made["band"].dtype == TABLE["band"].dtype


@pytest.fixture(scope="module")
def fitted():
    return quick(epochs=80).fit(TABLE)


def test_samples_are_valid_and_have_the_datas_types_also_after_a_save(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    made = fitted.sample(2000, random_state=0)
    assert_valid(made)
    assert made.dtypes.equals(TABLE.dtypes) and set(made["owner"]) == {0, 1}
    assert (made["amount"] == 0).mean() == pytest.approx((TABLE["amount"] == 0).mean(), abs=0.04)
    loaded = load(tmp_path / "model")
    assert loaded.sample(2000, random_state=0).equals(made)
    assert loaded.score(GAPPY[:50]) == fitted.score(GAPPY[:50])
    assert loaded.resume(TABLE, 1).visible_.curves == fitted.visible_.curves


@pytest.mark.parametrize("missing", ["impute", "mask"])
def test_filled_gaps_are_valid_and_the_rest_is_untouched(missing):
    rbm = quick(missing=missing).fit(GAPPY)
    drawn = rbm.impute(GAPPY, draw=2, steps=20) if missing == "impute" else []
    for filled in rbm.impute(GAPPY, steps=20), *drawn:
        assert_valid(filled)
        assert set(filled["owner"]) == {0, 1} and filled.dtypes.equals(GAPPY.dtypes)
        assert filled.mask(GAPPY.isna()).equals(GAPPY)


BRIEF = {"epochs": 3, "random_state": 0}
OTHERS = {
    "RBM.reconstruct": lambda X: quick().fit(X).reconstruct(X),
    "RBM.sample from a start": lambda X: quick().fit(X).sample(9, start=X.iloc[0], steps=5),
    "DBN.sample": lambda X: DBN((6, 4), **BRIEF).fit(X).sample(200, random_state=0),
    "DBNAutoencoder": lambda X: (
        DBNAutoencoder((6, 2), pretraining={"epochs": 2}, **BRIEF).fit(X).reconstruct(X)
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_so_are_the_other_ways_to_a_table(name):
    assert_valid(OTHERS[name](TABLE))


def test_and_a_sequence():
    model = ConditionalRBM(4, order=2, **BRIEF).fit(table := TABLE.drop(columns="share"))
    for made in model.predict(table), model.generate(table, 200, random_state=0):
        assert_valid(made.assign(share=0.2))


def test_an_array_comes_back_in_its_own_type():
    counts = np.random.default_rng(0).poisson([2, 30, 9], (200, 3)).astype(np.uint8)
    made = quick().fit(counts).sample(500, random_state=0)
    assert made.dtype == np.uint8 and np.allclose(made.mean(axis=0), [2, 30, 9], rtol=0.15)


def test_proportions_are_reals_and_grey_pixels_are_not():
    rng = np.random.default_rng(0)
    shares = pd.DataFrame(rng.uniform(0.11, 0.44, (200, 5)))
    made = quick().fit(shares).sample(300, random_state=0)
    assert 0.11 <= made.min(axis=None) < made.max(axis=None) <= 0.44
    wave = 0.5 + 0.3 * np.sin(np.arange(400) / 4)[:, None]
    series = ConditionalRBM(4, order=2, epochs=30, random_state=0).fit(wave)
    made = series.generate(wave, 100, random_state=0)
    assert np.mean((made > 0.1) & (made < 0.9)) > 0.95
    pixels = rng.random((100, 64)) * (rng.random((100, 64)) < 0.5)
    for grey in pixels, pixels / 2, pd.DataFrame(pixels).add_prefix("pixel"):
        assert np.array_equal(
            quick().fit(grey).weights_, quick(visible="binary").fit(grey).weights_
        )


def test_one_wild_value_spoils_neither_the_gaps_nor_the_alarms():
    rng = np.random.default_rng(0)
    clean = 120 + 15 * rng.normal(size=(800, 1)) + 7 * rng.normal(size=(800, 3))
    spoiled, new = clean[:500].copy(), clean[500:]
    spoiled[7, 0] = 9999
    found = []
    for rbm in (quick().fit(rows) for rows in (clean[:500], spoiled)):
        error = (rbm.impute(new * [np.nan, 1, 1], steps=40) - new)[:, 0].std()
        alarms = rbm.free_energy(new + [60, 0, 0]) > np.quantile(rbm.free_energy(new), 0.99)
        found.append((error, alarms.mean()))
    assert found[1][0] < 1.05 * found[0][0] and found[1][1] > 0.95
    assert rbm.free_energy(spoiled).argmax() == 7


def test_nothing_is_invented_for_a_column_that_was_empty():
    with pytest.warns(UserWarning, match="only gaps"):
        imputer = RBMImputer(quick()).fit(GAPPY.assign(fever=np.nan))
    new = GAPPY[:3].assign(fever=[37.5, np.nan, 40])
    assert imputer.transform(new)["fever"].equals(new["fever"])
    assert imputer.rbm_.sample(3)["fever"].isna().all()
    assert imputer.rbm_.score(new) == imputer.rbm_.score(new.assign(fever=np.nan))


@pytest.mark.parametrize(
    "column, value",
    [
        ("amount", -5.0),
        ("age", 140),
        ("children", 2.5),
        ("owner", 2),
        ("year", 2021),
        ("postcode", 99999),
        ("share", 7.0),
    ],
)
def test_an_unforeseen_value_is_taken_and_is_a_surprise(fitted, column, value):
    rows, odd = TABLE[:20], TABLE[:20].assign(**{column: value})
    assert np.isfinite(fitted.transform(odd)).all() and np.isfinite(fitted.score_samples(odd)).all()
    assert (fitted.impute(odd.assign(band=None), steps=10)[column] == value).all()
    assert column == "children" or fitted.score(odd) < fitted.score(rows) - 2


def test_columns_that_rename_each_other_stay_in_step(tmp_path):
    level = np.random.default_rng(0).integers(1, 8, len(TABLE))
    table = TABLE[["age"]].assign(school=[f"grade {'gfedcba'[k - 1]}" for k in level], years=level)
    quick().fit(table).save(tmp_path / "model")
    rbm, pairs = load(tmp_path / "model"), set(zip(table["school"], level, strict=True))
    made = rbm.sample(300, random_state=0)
    assert set(zip(made["school"], made["years"], strict=True)) == pairs
    assert np.array_equal(rbm.impute(table.assign(years=np.nan))["years"], level)
    clash = table.assign(years=level % 7 + 1)
    assert rbm.score(clash) < rbm.score(table) - 10
    quick().partial_fit(table).partial_fit(clash)  # a stream is not held to its first chunk


def test_a_fine_grid_is_not_taken_for_spikes():
    values = np.random.default_rng(0).normal(0, 30, (40_000, 1)).astype(np.float16).astype(float)
    assert len(fit_curves(values, np.ones(len(values)), Reals.CURVED)[0].spikes) <= 2


def test_columns_that_are_copies_do_not_look_like_a_divergence():
    x = np.random.default_rng(0).normal(size=(300, 1))
    made = quick(epochs=120).fit(x * [1, 2.54, -1]).sample(200, random_state=0)
    assert np.abs(np.corrcoef(made.T)).min() > 0.99


@pytest.mark.slow
def test_five_thousand_real_columns_fit_and_keep_their_sign_and_step():
    counts = np.random.default_rng(0).poisson(0.3, (300, 5000)) * 300
    for data in counts, sparse.csr_array(counts):
        made = quick(epochs=2).fit(data).sample(20, random_state=0)
        assert made.min() == 0 and made.dtype == counts.dtype


@pytest.mark.gpu
def test_ties_and_gaps_on_the_gpu():
    rbm = quick(missing="impute", device="gpu").fit(GAPPY, validation=GAPPY[:50])
    assert_valid(rbm.impute(GAPPY, steps=10))
    assert_valid(rbm.sample(50, random_state=0))
    assert_valid(rbm.sample(50, given={"owner": 1}, temperature=0.8, random_state=0))
    assert_valid(rbm.reconstruct(GAPPY))
    on_gpu = rbm.score(GAPPY[:50])
    assert on_gpu == pytest.approx(rbm.set_params(device="cpu").score(GAPPY[:50]), abs=0.05)


COLUMNS = st.builds(
    lambda seed, n, scale, shift, decimals, zeros: np.where(
        np.random.default_rng(seed).random(n) < zeros,
        0,
        (shift + scale * np.random.default_rng(seed + 1).lognormal(size=n)).round(decimals),
    ),
    st.integers(0, 999),
    st.integers(1, 300),
    st.sampled_from([-1e4, -1, 1e-3, 1, 30, 1e6]),
    st.sampled_from([0, -3, 1e6]),
    st.sampled_from([0, 1, 2, 12]),
    st.sampled_from([0, 0, 0.3, 0.9]),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(COLUMNS)
def test_any_curve_rises_can_be_undone_and_stays_in_its_column(column):
    (curve,) = fit_curves(column[:, None], np.ones(len(column)), Reals.CURVED)
    scores = np.linspace(-6, 6, 241)
    values = curve.inverse(scores)
    assert (np.diff(curve.scores) > 0).all() and (np.diff(values) >= 0).all()
    assert np.allclose(curve(values), scores, atol=0.02) and np.isfinite(curve(column)).all()
    valid = curve.nearest(values)
    assert column.min() - 1e-9 <= valid.min() and valid.max() <= column.max() + 1e-9
    assert (column % 1).any() or not (valid % 1).any()
