"""RatingsRBM's error, lists, files and memory. About seven minutes on one core.

python tests/benchmarks/ratings.py [FOLDER WITH ml-100k.zip]

The defaults were chosen on generated ratings, and on a tenth of the first split's training ratings.
The other splits test on some of those, so the first is the clean one.

A split holds out a random tenth of the ratings. Precision at 10 is the share of a user's ten items
that have a held-out rating of 4 or 5, averaged over the users who have such a rating. No list holds
an item that its user rated in training. For strangers, a tenth of the users are held out whole.
"""

import sys
import tempfile
import tracemalloc
from pathlib import Path
from time import process_time

import numpy as np
from common import describe_machine, report
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from rbm_nb import RatingsRBM, datasets, load
from rbm_nb.beyond.ratings import bias_only, generate_ratings

SEEDS, SIDES = range(5), ("item", "user")


def split(rows, seed):
    test, train = np.split(np.random.default_rng(seed).permutation(rows), [len(rows) // 10])
    return train, test


def split_users(rows, seed):
    strangers = np.isin(rows[:, 0], split(np.unique(rows[:, 0]), seed)[1])
    return rows[~strangers], rows[strangers]


def picky(n_users, n_items, n_drawn, seed):
    """Users who are ten times as likely to pick from their own one of five genres."""
    rows = generate_ratings(n_users, n_items, n_drawn, seed)
    by_chance = np.random.default_rng(seed).random(n_drawn) < 0.1
    return rows[(rows[:, 0] % 5 == rows[:, 1] % 5) | by_chance]


def fitted(train, by, seed):
    return RatingsRBM(by=by, device="cpu", random_state=seed).fit(train)


def through_a_file(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.rbm")
        return load(Path(folder) / "model.rbm")


def precision(train, test, model=None):
    """Of `model`, or else of the most rated items."""
    liked, famous, hits = test[test[:, 2] >= 4], np.argsort(-np.bincount(train[:, 1])), []
    for user in np.unique(liked[:, 0]):
        if model is None:
            offered = famous[~np.isin(famous, train[train[:, 0] == user, 1])][:10]
        else:
            offered = [item for item, _ in model.recommend(user, 10)]
        hits.append(np.isin(offered, liked[liked[:, 0] == user, 1]).sum() / 10)
    return np.mean(hits)


def measure_lists(what, splits, least=1.0):
    """The mean precision must be over `least` times that of the most rated items."""
    found = {"most rated": [precision(*each) for each in splits]}
    for by in SIDES:
        found[by] = [precision(*s, fitted(s[0], by, seed)) for seed, s in enumerate(splits)]
    print(f"{what}:")
    return all([report_precision(name, found, least) for name in found])


def report_precision(name, found, least=1.0):
    each, plain = np.array(found[name]), np.array(found["most rated"])
    figure = f"precision at 10 {each.mean():.3f} ({each.min():.3f} to {each.max():.3f})"
    if name == "most rated":
        return report(name, figure, None, True)
    figure += f", ahead in {(each > plain).sum()} of {len(each)}"
    met = each.mean() > least * plain.mean()
    return report(name, figure, f"over {least} times the most rated", met)


def item_means(train, test):
    size = max(train[:, 1].max(), test[:, 1].max()) + 1
    totals, counts = (np.bincount(train[:, 1], w, size) for w in (train[:, 2], None))
    return np.where(counts, totals / counts.clip(1), train[:, 2].mean())[test[:, 1]]


def exposure(model, train, test):
    """How often a file tells a rating that was in training from one that was not. Chance is 0.5.

    The guesser knows half of each user's ratings, and looks for items whose choice weights point
    the same way as those. Only items with 10 to 49 ratings are asked about.
    """
    known, secret = np.array_split(train, 2)
    items, counts = model.items_.astype(int), model.item_counts_
    picked = np.zeros((train[:, 0].max() + 1, len(items)))
    picked[known[:, 0], np.searchsorted(items, known[:, 1])] = 1
    excess = picked - picked.sum(axis=1, keepdims=True) * counts / counts.sum()
    tastes = (excess / np.sqrt(counts + counts.mean())) @ model.choice_weights_
    cosines = normalize(tastes) @ normalize(model.choice_weights_).T
    asked = np.r_[np.c_[secret[:, :2], np.ones(len(secret), int)], test * [1, 1, 0]]
    users, rare, truth = asked[np.isin(asked[:, 1], items[(counts >= 10) & (counts < 50)])].T
    return roc_auc_score(truth, cosines[users, np.searchsorted(items, rare)])


def measure_movielens(rows):
    met, lists = [], {}
    for seed in SEEDS:
        train, test = split(rows, seed)
        means, biases = (
            np.sqrt(np.mean((guess(train, test) - test[:, 2]) ** 2))
            for guess in (item_means, bias_only)
        )
        print(f"split {seed}: item means {means:.4f}, bias-only {biases:.4f}")
        lists.setdefault("most rated", []).append(precision(train, test))
        for by in SIDES:
            start = process_time()
            model = fitted(train, by, seed)
            error = model.rmse(test)
            figure = f"RMSE {error:.4f}, in {process_time() - start:.1f} CPU-seconds"
            met.append(report(f"by {by}", figure, "at most 0.95", error <= 0.95))
            start = process_time()
            loaded = through_a_file(model).set_ratings(train, others_are_new=True)
            again, apart = loaded.rmse(test), abs(loaded.predict(test) - model.predict(test)).mean()
            figure = f"RMSE {again:.4f}, {apart:.3f} apart, in {process_time() - start:.1f} s"
            met.append(report("  loaded", figure, "within 0.005", again <= error + 0.005))
            for name, each in {by: model, f"{by}, loaded": loaded}.items():
                lists.setdefault(name, []).append(precision(train, test, each))
        report("trained-on told from held-out", f"{exposure(loaded, train, test):.2f}", None, True)
    return all(met + [report_precision(name, lists) for name in lists])


def measure_memory(side=20_000, n_ratings=100_000):
    rng = np.random.default_rng(0)
    pairs = generate_ratings(side, side, n_ratings)
    pairs[:side, :2] = np.c_[np.arange(side), rng.permutation(side)]  # so that everyone appears
    ratings = pairs[:, 2] - rng.integers(2, size=n_ratings) / 2
    tracemalloc.start()
    model = RatingsRBM(epochs=2, duplicates="last", device="cpu", random_state=0)
    model.fit(pairs[:, :2], ratings).rmse(pairs[:, :2], ratings)
    model.recommend(0)
    peak, table = tracemalloc.get_traced_memory()[1] / 1e6, 4 * side**2 / 1e6
    tracemalloc.stop()
    what = f"{n_ratings:,} half-star ratings, {side:,} × {side:,}"
    target = f"a tenth of the {table:,.0f} MB of a float32 table"
    return report(what, f"peak {peak:.0f} MB", target, peak < table / 10)


if __name__ == "__main__":
    describe_machine()
    data = datasets.fetch_movielens(sys.argv[1] if sys.argv[1:] else None)
    rows = np.c_[data.users - 1, data.items - 1, data.ratings]
    met = [
        measure_movielens(rows),
        measure_lists("MovieLens, strangers", [split_users(rows, seed) for seed in SEEDS]),
        measure_lists("picky, few items", [split(picky(3000, 200, 80_000, s), s) for s in SEEDS]),
        measure_lists("picky, sparse", [split(picky(2000, 2000, 50_000, s), s) for s in SEEDS]),
        measure_lists("fame alone", [split(generate_ratings(seed=s), s) for s in SEEDS], 0.95),
        measure_memory(),
    ]
    sys.exit(not all(met))
