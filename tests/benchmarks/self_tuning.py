"""Self-tuning, given only n_hidden and max_seconds, against the stored searches and on MNIST.

python tests/benchmarks/self_tuning.py sets [SET ...]    three seeds on each data set, one core
python tests/benchmarks/self_tuning.py mnist             three seeds, 60 s each
python tests/benchmarks/self_tuning.py gpu               15 s, and then 4 minutes
"""

import sys
from time import perf_counter

import numpy as np
from common import describe_machine, report
from searches import score_on, stored
from threadpoolctl import threadpool_limits
from tuning_sets import SETS

from rbm_nb import RBM, datasets


def timed_fit(rows, n_hidden, **settings):
    start = perf_counter()
    return RBM(n_hidden, **settings).fit(rows), perf_counter() - start


def best_of(name, library):
    runs = [run for run in stored() if (run["data"], run["library"]) == (name, library)]
    if len(runs) < 30 and (runs or library == "rbm_nb"):
        sys.exit(f"The searches on {name} are not finished. Run searches.py first.")
    return max((float(run["log_likelihood"]) for run in runs), default=None)


def against_searches(name):
    (rows, test, n_hidden), best = SETS[name](), best_of(name, "rbm_nb")
    with threadpool_limits(1):
        fits = [timed_fit(rows, n_hidden, max_seconds=60, random_state=seed) for seed in range(3)]
        scores = np.array([score_on(rbm, test) for rbm, _ in fits])
    near, peer = best - max(1, 0.02 * abs(best)), best_of(name, "scikit-learn")
    figure = f"{scores.round(2)} in {[round(seconds) for _, seconds in fits]} s"
    figure += f", findings {[rbm.diagnose(test).codes for rbm, _ in fits]}"
    target = f"each above {near:.2f}, from the search's {best:.2f}; and above BernoulliRBM's {peer}"
    return report(name, figure, target, scores.min() > max(near, peer or -np.inf))


def on_mnist(seconds, target, seed, device):
    digits = datasets.mnist()
    rbm, took = timed_fit(digits.train, 500, max_seconds=seconds, random_state=seed, device=device)
    estimate = rbm.log_likelihood(digits.test)
    figure = f"{estimate}, in {took:.0f} s and {rbm.history_['step'][-1]:,} updates"
    # The low end of the interval is below the estimates from both directions.
    return report(
        "MNIST", figure, target, (estimate.low if device == "gpu" else estimate.value) > target
    )


def main(part="sets", *names):
    describe_machine()
    if part == "sets":
        return [against_searches(name) for name in names or SETS]
    if part == "mnist":
        return [on_mnist(60, -90, seed, "cpu") for seed in range(3)]
    if part == "gpu":
        return [on_mnist(15, -86.34, 0, "gpu"), on_mnist(240, -85, 0, "gpu")]
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(0 if all(main(*sys.argv[1:])) else 1)
