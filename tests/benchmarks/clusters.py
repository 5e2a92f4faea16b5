"""Do default fits find every cluster? python tests/benchmarks/clusters.py [untuned|large|tuned]

Each line is the worst of five seeds: the error in any share of 4,000 samples, and for binary rows
the shortfall from the source's log-likelihood on fresh rows.
"""

import sys
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from clustered import Source

from rbm_nb import RBM

KINDS = "binary", "real", "categorical"
CORNERS = [(2, 20), (3, 200), (10, 20), (10, 1000)]
PARTS = {
    "untuned": ({"epochs": 100}, list(product((2, 3, 10), (20, 200, 1000)))),
    "large": ({"n_hidden": 100, "epochs": 100}, CORNERS),
    "tuned": ({}, CORNERS),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        settings, sizes = PARTS[part]
        for kind, (clusters, columns) in product(KINDS, sizes):
            if (part, kind, columns) == ("tuned", "categorical", 1000):
                continue  # minutes for each fit
            errors, shortfalls = [], []
            for seed in range(5):
                source = Source(kind, clusters, columns, seed)
                rbm = RBM(random_state=seed, **settings).fit(source.rows())
                errors.append(source.share_error(rbm.sample(4000, random_state=seed)))
                shortfalls += [source.shortfall(rbm.score)] if kind == "binary" else []
            short = f", likelihood {max(shortfalls):.1%} short" if shortfalls else ""
            print(
                f"{part}, {kind}, {clusters} × {columns}: share {max(errors):.3f}{short}",
                flush=True,
            )
