"""PCD, CD-10 and CD-1 ranked by exact test log-likelihood on MNIST, with 16 hidden units.

python tests/benchmarks/ranking.py

Each method gets the rate that does best in a short run, scored on the last 10,000 training digits.
Chapter 14 says that PCD and CD-10 beat CD-1 at equal updates, and PCD beats CD-10 at equal work.
"""

import sys
from time import process_time

import numpy as np
from common import describe_machine, report

from rbm_nb import RBM, datasets
from rbm_nb.guide.learning_rate import LinearDecay

METHODS = {
    "CD-1": {"method": "cd"},
    "CD-10": {"method": "cd", "gibbs_steps": 10},
    "PCD": {"method": "pcd"},
}
RATES = 0.03, 0.1, 0.3, 1.0, 3.0
TUNING_EPOCHS, EPOCHS = 2, 8
LONGER = 4  # an update of PCD takes 5 matrix products, and one of CD-10 takes 23


def trained(name, rate, epochs, seed, rows):
    options = dict(learning_rate=LinearDecay(rate), epochs=epochs, random_state=seed, device="cpu")
    return RBM(16, **METHODS[name], **options).fit(rows)


def best_rate(name, rows):
    train, validation = rows[:-10_000], rows[-10_000:]
    scores = [trained(name, rate, TUNING_EPOCHS, 99, train).score(validation) for rate in RATES]
    print(f"{name:6}", *(f"{score:7.1f}" for score in scores), flush=True)
    return RATES[np.argmax(scores)]


def table_row(name, rate, epochs, digits):
    """Print one method's row, and return its test score for each seed."""
    start = process_time()
    models = [trained(name, rate, epochs, seed, digits.train) for seed in range(3)]
    seconds = (process_time() - start) / len(models)
    scores = np.array([model.score(digits.test) for model in models])
    print(
        f"{name:6} {rate:5} {models[0].history_['step'][-1]:8,.0f} {seconds:6.1f}",
        *(f"{score:7.1f}" for score in (scores.mean(), *scores)),
        flush=True,
    )
    return scores


def beats(what, better, worse):
    """Runs with one seed share their first weights and their batches, so compare them in pairs."""
    lead = better - worse
    return report(what, f"{lead.mean():+.1f} nats", "ahead on every seed", lead.min() > 0)


def main():
    describe_machine()
    digits = datasets.mnist()
    print(f"\nValidation log-likelihood after {TUNING_EPOCHS} epochs, by starting rate")
    print(" " * 6, *(f"{rate:7}" for rate in RATES))
    rates = {name: best_rate(name, digits.train) for name in METHODS}
    print("\nmethod  rate  updates  CPU s    mean   test log-likelihood by seed")
    cd1, cd10, pcd = (table_row(name, rate, EPOCHS, digits) for name, rate in rates.items())
    longer = table_row("PCD", rates["PCD"], LONGER * EPOCHS, digits)
    print()
    results = [
        beats("CD-10 over CD-1, equal updates", cd10, cd1),
        beats("PCD over CD-1, equal updates", pcd, cd1),
        beats("PCD over CD-10, no more matrix products", longer, cd10),
    ]
    print(f"      PCD over CD-10, equal updates: {pcd.mean() - cd10.mean():+.1f} nats")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
