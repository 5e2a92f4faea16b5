"""Conditional samples, several imputations, intervals, surprises, and judging samples."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from rbm_nb import RBM, compare_samples


def people(n, seed):
    rng = np.random.default_rng(seed)
    female = rng.random(n) < 0.3
    height = 178 - 13 * female + 6 * rng.normal(size=n)
    weight = (0.9 * height - 80 + 5 * rng.normal(size=n)).round()
    return pd.DataFrame(
        {"sex": np.where(female, "Female", "Male"), "height": height, "weight": weight}
    )


TRAIN, NEW = people(1000, 0), people(600, 1)
GAPPY = NEW.mask(np.random.default_rng(2).random(NEW.shape) < 0.3)


@pytest.fixture(scope="module")
def rbm():
    return RBM(6, epochs=100, random_state=0).fit(TRAIN)


def test_the_probabilities_of_all_rows_add_up_to_one(rbm):
    every = pd.DataFrame(
        [(s, np.nan, w) for s in ("Female", "Male") for w in range(20, 140)], columns=TRAIN.columns
    )
    assert np.exp(rbm.score_samples(every)).sum() == pytest.approx(1, abs=0.01)
    assert np.exp(rbm.score(every[:1].assign(weight=np.nan))) == pytest.approx(0.3, abs=0.04)


def test_a_density_with_gaps_is_near_the_sources(rbm):
    height = NEW["height"]
    source = np.log(0.3 * stats.norm(165, 6).pdf(height) + 0.7 * stats.norm(178, 6).pdf(height))
    assert rbm.score(NEW.assign(sex=None, weight=np.nan)) == pytest.approx(source.mean(), abs=0.03)


def test_a_rows_score_does_not_depend_on_the_others(rbm):
    assert np.allclose(
        rbm.score_samples(GAPPY[:40])[25:], rbm.score_samples(GAPPY[25:40]), atol=1e-4
    )


def test_samples_given_a_category_or_a_number(rbm):
    women = rbm.sample(1000, given={"sex": "Female"}, random_state=0)
    assert set(women["sex"]) == {"Female"} and women["height"].mean() == pytest.approx(165, abs=1.5)
    tall = rbm.sample(1000, given={"height": 187.3}, random_state=0)
    assert set(tall["height"]) == {187.3} and tall["weight"].mean() == pytest.approx(88.6, abs=1.5)
    each = rbm.sample(40, given=GAPPY[:40], random_state=0)
    assert each.notna().all(axis=None) and each.mask(GAPPY[:40].isna()).equals(GAPPY[:40])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"given": {"gender": "Female"}}, "names .'gender'"),
        ({"given": {"sex": "F"}}, "holds 'F'"),
        ({"given": {"height": "tall"}}, "'height'.*numbers"),
        ({"given": NEW[:2]}, "1 row or n=5"),
        ({"given": {"sex": "Male"}, "means": True}, "Leave out"),
        ({"temperature": 0}, "temperature must be"),
    ],
)
def test_a_bad_request_is_named(rbm, options, message):
    with pytest.raises(ValueError, match=message):
        rbm.sample(5, **options)


def test_a_low_temperature_gives_more_typical_rows(rbm):
    scores = [rbm.score(rbm.sample(300, temperature=t, random_state=0)) for t in (0.5, 1, 2)]
    assert scores[0] > scores[1] + 0.3 > scores[2] + 0.6


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_and_probabilities_are_calibrated(rbm, level):
    told = pd.DataFrame(rbm.describe_gaps(GAPPY, level=level))
    told["true"] = [NEW.at[at] for at in zip(told["row"], told["column"], strict=True)]
    assert len(told) == GAPPY.isna().sum(axis=None).sum()
    heights, sexes = (told[told["column"] == name] for name in ("height", "sex"))
    assert heights["true"].between(heights["low"], heights["high"]).mean() == pytest.approx(
        level, abs=0.08
    )
    sure = np.mean([max(each.values()) for each in sexes["probabilities"]])
    assert (sexes["guess"] == sexes["true"]).mean() == pytest.approx(sure, abs=0.07)


def test_several_imputations_have_the_truth_among_them(rbm):
    versions, gaps = rbm.impute(GAPPY, draw=19, steps=50), GAPPY["height"].isna()
    heights = np.array([version["height"][gaps] for version in versions])
    inside = (heights.min(axis=0) < NEW["height"][gaps]) & (
        NEW["height"][gaps] < heights.max(axis=0)
    )
    assert len(versions) == 19 and inside.mean() == pytest.approx(0.9, abs=0.06)


def test_the_surprise_is_in_the_spoiled_cell_and_is_rare_otherwise(rbm):
    usual = rbm.surprise(NEW[:300])
    assert (usual["height"] > 3).mean() == pytest.approx(0.05, abs=0.04)
    odd = rbm.surprise(NEW[:20].assign(weight=NEW["weight"] * 2.2))
    assert set(odd.idxmax(axis=1)) == {"weight"} and odd["weight"].min() > 7
    assert rbm.surprise(GAPPY[:20]).isna().equals(GAPPY[:20].isna())


def test_good_samples_pass_and_each_kind_of_bad_ones_fails(rbm):
    shuffled = NEW.assign(weight=NEW["weight"].to_numpy()[::-1], sex=TRAIN["sex"])
    jittered = TRAIN.assign(height=TRAIN["height"] + 1e-3)
    good, unrelated, copied, nearly = (
        compare_samples(rows, TRAIN, NEW)
        for rows in (
            rbm.sample(600, random_state=0),
            shuffled.assign(height=TRAIN["height"]),
            TRAIN,
            jittered,
        )
    )
    assert good.auc < 0.58 and abs(good.closeness - 0.5) < 0.07 and good.copies == 0
    assert unrelated.auc > good.auc + 0.1 and copied.copies == 1 and copied.held_out_copies == 0
    assert nearly.copies == 0 and nearly.closeness > 0.95


def test_a_comparison_takes_tables_as_they_come_and_draws_them():
    name = r"$\price$"  # not mathematics
    made, train, held_out = (
        t.rename(columns={"weight": name}) for t in (people(200, 3), TRAIN, GAPPY)
    )
    found = compare_samples(pl.DataFrame(made.iloc[:, ::-1].to_dict("list")), train, held_out)
    assert found.auc == compare_samples(made, train, held_out).auc < 0.62  # gaps give nothing away
    assert found.plot()._repr_png_().startswith(b"\x89PNG") and "AUC" in str(found)
    with pytest.raises(ValueError, match="lacks"):
        compare_samples(NEW, train, held_out)
    with pytest.raises(ValueError, match="held_out must have 10 rows"):
        compare_samples(made, train, held_out[:3])
