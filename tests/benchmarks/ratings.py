"""RatingsRBM on MovieLens 100k, and its memory on a large table. About a minute on one core.

python tests/benchmarks/ratings.py [FOLDER WITH ml-100k.zip]

The defaults were chosen on generated ratings, and on a tenth of the first split's training ratings.
The other two splits test on some of those, so the first is the clean one.
"""

import sys
import tracemalloc
from time import process_time

import numpy as np
from common import describe_machine, report

from rbm_nb import RatingsRBM, datasets
from rbm_nb.beyond.ratings import bias_only, generate_ratings


def item_means(train, test):
    size = max(train[:, 1].max(), test[:, 1].max()) + 1
    totals, counts = (np.bincount(train[:, 1], w, size) for w in (train[:, 2], None))
    return np.where(counts, totals / counts.clip(1), train[:, 2].mean())[test[:, 1]]


def measure_error(rows, seed):
    test, train = np.split(np.random.default_rng(seed).permutation(rows), [len(rows) // 10])
    means, biases = (
        np.sqrt(np.mean((guess(train, test) - test[:, 2]) ** 2))
        for guess in (item_means, bias_only)
    )
    print(f"split {seed}: item means {means:.4f}, bias-only {biases:.4f}")
    met = []
    for by in ("item", "user"):
        start = process_time()
        error = RatingsRBM(by=by, device="cpu", random_state=seed).fit(train).rmse(test)
        figure = f"RMSE {error:.4f}, in {process_time() - start:.1f} CPU-seconds"
        met.append(report(f"by {by}", figure, "at most 0.95", error <= 0.95))
    return all(met)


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
    met = [*(measure_error(rows, seed) for seed in range(3)), measure_memory()]
    sys.exit(not all(met))
