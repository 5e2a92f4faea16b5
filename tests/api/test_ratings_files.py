"""What a RatingsRBM's file gives away, and how a loaded model is given its users."""

import copy

import numpy as np
import pytest
from course import ROOT
from models import RATINGS
from scipy import optimize
from sklearn.metrics import roc_auc_score

from rbm_nb import RatingsRBM, load
from rbm_nb.base._files import read_archive, write_archive
from rbm_nb.beyond.ratings import generate_ratings

TEST, TRAIN = np.split(generate_ratings(150, 80, 3500), [350])
TRAIN = TRAIN[np.bincount(TRAIN[:, 1])[TRAIN[:, 1]] >= 5]
SIDES = ["user", "item"]


def fit(rows, by, callback=None, **settings):
    usual = {"epochs": 15, "device": "cpu", "random_state": 0}
    return RatingsRBM(by=by, **usual | settings).fit(rows, callback=callback)


@pytest.fixture(scope="module", params=SIDES)
def model(request):
    return fit(TRAIN, request.param, epochs="auto")


@pytest.fixture
def saved(tmp_path):
    def save(model, **settings):
        copy.copy(model).set_params(**settings).save(tmp_path / "model.rbm")
        return tmp_path / "model.rbm"

    return save


def rows_of(*users):
    return TRAIN[np.isin(TRAIN[:, 0], users)]


@pytest.mark.parametrize("by", SIDES)
@pytest.mark.parametrize("finished", [True, False])
def test_a_file_names_no_user_and_does_not_grow_with_them(by, finished, saved):
    shapes, stop = [], None if finished else lambda run: run.steps and run.stop()
    for copies in (2, 3):
        rows = [(f"{u}.{k}@example.org", i, r) for u, i, r in TRAIN for k in range(copies)]
        header, arrays = read_archive(saved(fit(rows, by, stop, n_hidden=4, epochs=4)))
        assert "example.org" not in repr(header) and header["finished"] == finished
        kept = {k: a for k, a in arrays.items() if finished or not k.startswith("run/")}
        shapes.append({name: array.shape for name, array in kept.items()})
    assert shapes[0] == shapes[1]


def guessed_pairs(arrays, by):
    """A score for each (row of a user, item), from the parameters alone: (users, items)."""
    weights, hidden = arrays["weights"].astype(float), arrays["hidden_means"][:-1].astype(float)
    columns = weights.reshape(-1, 5, weights.shape[1])
    if by == "user":  # a user's total input is a sum of rows of the weights
        totals = np.arctanh(hidden.clip(-1 + 1e-7, 1 - 1e-7)) - arrays["hidden_bias"]
        found = [optimize.nnls(weights[:-5].T, total, maxiter=10**5)[0] for total in totals]
        return np.reshape(found, (len(hidden), len(columns) - 1, 5)).max(axis=2)
    moved = (columns[:-1] - columns[-1]).reshape(-1, weights.shape[1])  # sums of hidden means
    return abs(moved @ np.linalg.pinv(hidden, rcond=0.02)).reshape(-1, 5, len(hidden)).max(axis=1)


@pytest.mark.parametrize("by", SIDES)
def test_the_users_parameters_would_give_the_pairs_away_and_are_left_out(by, saved):
    rows = generate_ratings(60, 30, 600)
    rows = rows[np.bincount(rows[:, 1])[rows[:, 1]] >= 5]
    model = fit(rows, by, n_hidden=100, epochs="auto")
    truth = np.zeros((60, 30), bool)
    truth[rows[:, 0], rows[:, 1]] = True
    truth = truth[truth.any(axis=1)][:, truth.any(axis=0)]
    guess = guessed_pairs(read_archive(saved(model, store_users=True))[1], by)
    assert roc_auc_score(truth.ravel(), guess.ravel()) > 0.75
    arrays = read_archive(saved(model))[1]
    assert "rated" not in arrays and guessed_pairs(arrays, by).size == 0


@pytest.mark.parametrize("by", SIDES)
def test_the_items_that_one_person_rated_cannot_be_linked(by, saved):
    secret = [(user, 100 + 3 * user + k, 5) for user in range(6) for k in range(3)]
    model, owner = fit(np.r_[TRAIN, secret], by), np.arange(18) // 3

    def linked(path):
        """For each array, the share of those items whose nearest other one has the same rater."""
        arrays, n_items = read_archive(path)[1], len(model.items_)
        own = arrays["hidden_means" if by == "item" else "weights"].reshape(n_items + 1, -1)[:-1]
        for features in own[-18:], arrays["choice_weights"][-18:]:
            apart = np.linalg.norm(features[:, None] - features, axis=2) + np.diag([np.inf] * 18)
            yield np.mean(owner[apart.argmin(axis=1)] == owner), np.ptp(features, axis=0).max()

    assert next(linked(saved(model, store_users=True)))[0] > 0.8
    assert all(share < 0.2 and spread == 0 for share, spread in linked(saved(model)))


def test_a_file_that_loses_much_says_so(saved):
    model = fit(generate_ratings(200, 200, 600), "item", epochs=1)
    with pytest.warns(UserWarning, match="under 5 ratings"):
        saved(model)


def test_a_loaded_model_refuses_users_that_it_was_not_given(model, saved):
    loaded = load(saved(model))
    assert loaded.recommend(None) == model.recommend(None) and not len(loaded.users_)
    for each in loaded, load(saved(copy.copy(loaded).set_ratings(rows_of(4)), store_users=True)):
        for ask in each.predict, each.predict_proba, each.rmse, each.score:
            with pytest.raises(ValueError, match="user 3 has rated.*set_ratings"):
                ask(rows_of(3))
        with pytest.raises(ValueError, match="user 3 has rated.*set_ratings"):
            each.recommend(3)


def test_a_loaded_model_with_the_ratings_is_as_good_as_the_fitted_one(model, saved):
    loaded = load(saved(model)).set_ratings(TRAIN[::-1], others_are_new=True)
    apart = abs(loaded.predict(TEST) - model.predict(TEST))
    assert apart.max() < 1e-5 if model.by == "user" else apart.mean() < 0.1
    assert loaded.rmse(TEST) < model.rmse(TEST) + 0.005
    assert loaded.recommend(999) == model.recommend(999)
    for user in range(5):
        assert dict(loaded.recommend(user, 99)).keys() == dict(model.recommend(user, 99)).keys()


def test_users_may_be_given_in_any_order_and_again(model, saved):
    together, apart = (load(saved(model)) for _ in range(2))
    together.set_ratings(rows_of(2, 5, 9))
    for rows in rows_of(9), rows_of(5)[:2], rows_of(2), np.r_[rows_of(5), [(5, 999, 1)]]:
        apart.set_ratings(rows[:, :2], rows[:, 2])
    assert apart.users_.tolist() == [2, 5, 9]
    assert all(apart.recommend(user) == together.recommend(user) for user in (2, 5, 9, None))


def test_a_fitted_model_takes_a_newcomer_and_changes_nobody_else(model):
    more = copy.copy(model).set_ratings([(-7, item, 1) for item in model.items_[:20]])
    more.set_ratings([(-8, 999, 5)])  # nothing but an unknown item
    assert np.array_equal(more.predict(TEST), model.predict(TEST)) and -7 not in model.users_
    assert more.recommend(3) == model.recommend(3) and more.recommend(-8) == model.recommend(None)
    offered, usual = dict(more.recommend(-7, 99)), dict(model.recommend(None, 99))
    assert offered.keys() == set(model.items_[20:])
    assert np.mean([usual[item] - stars for item, stars in offered.items()]) > 0.3


@pytest.mark.parametrize(
    "rows, options, message",
    [
        ([], {}, "no ratings"),
        ([(1, 1, 3.5)], {}, "not on the scale"),
        ([(1, TRAIN[0, 1], 3)] * 2, {}, "User 1 rated item .* 2 times"),
        ([("1", 1, 3)], {}, "Text never matches"),
        ([(1, "1", 3)], {}, "Text never matches"),
        ([(1, 1, 3)], {"others_are_new": "no"}, "others_are_new must be"),
    ],
)
def test_bad_ratings_are_refused_and_change_nothing(model, rows, options, message):
    mine = copy.copy(model)
    with pytest.raises(ValueError, match=message):
        mine.set_ratings(rows, **options)
    assert mine.recommend(1) == model.recommend(1)


@pytest.mark.parametrize("by", SIDES)
def test_an_unfinished_file_resumes_without_its_users(by, saved):
    paused = fit(TRAIN, by, lambda run: run.steps and run.stop())
    resumed = load(saved(paused)).set_params(store_users=True).resume(TRAIN)
    assert resumed.recommend(3) == fit(TRAIN, by).recommend(3) != paused.recommend(3)


@pytest.mark.filterwarnings("ignore:No update")
@pytest.mark.parametrize("number", [3, 4])
def test_an_old_file_recommends_and_is_saved_again_without_its_users(number, saved):
    old = load(ROOT / f"tests/saved/format_{number}/RatingsRBM.rbm").resume(RATINGS)
    stars = [stars for _, stars in old.recommend(0, 12, include_rated=True)]
    assert stars == sorted(stars, reverse=True) and old.recommend(0) == []  # all rated everything
    again = load(saved(old))
    assert not len(again.users_) and again.set_ratings(RATINGS).rmse(RATINGS) < 1.1 * old.rmse(
        RATINGS
    )


def test_damaged_choices_are_refused(model, saved):
    header, arrays = read_archive(path := saved(model))
    changes = [({"mean_rating": 9}, {}), ({"others_are_new": "no"}, {})]
    changes += [({}, {name: arrays[name][1:]}) for name in ("choice_weights", "item_counts")]
    for entries, parts in [*changes, ({}, {"item_counts": 0 * arrays["item_counts"]})]:
        write_archive(path, header | entries, arrays | parts)
        with pytest.raises(ValueError, match="damaged"):
            load(path)
