"""What self-tuning has to match: a 30-run search of RBM's settings, and one of BernoulliRBM's.

python tests/benchmarks/searches.py [SET ...]

Each search makes 20 random runs, and then 10 near the best so far. Every run trains on all the
training rows and is judged on the test rows, which the tuner never sees. Runs are added to
results/searches.csv as they finish, and those already there are not repeated.
"""

import csv
import json
import math
import sys
import warnings
from pathlib import Path
from time import process_time

import numpy as np
from sklearn.neural_network import BernoulliRBM
from tuning_sets import SETS

from rbm_nb import RBM
from rbm_nb.guide.learning_rate import LinearDecay

RESULTS = Path(__file__).parent / "results/searches.csv"
COLUMNS = ["data", "library", "run", "settings", "seconds", "log_likelihood"]
RANGES = {"rate": (0.003, 1), "batch_size": (10, 200), "updates": (500, 30_000)}
OURS_ALONE = {"weight_decay": (1e-5, 0.1), "gibbs_steps": (0.5, 8)}
MOST_WORK = 2e11  # multiply-adds in one run: some 20 seconds on one core


def stored():
    if not RESULTS.exists():
        RESULTS.write_text(",".join(COLUMNS) + "\n")
    with RESULTS.open() as file:
        return list(csv.DictReader(file))


def score_on(rbm, test):
    return rbm.log_likelihood(test, temperatures=2000).value


def train(library, point, rows, n_hidden, seed):
    """The model that `library` learns at `point`, with the run cut to MOST_WORK."""
    batch_size, steps = round(point["batch_size"]), max(1, round(point.get("gibbs_steps", 1)))
    work = batch_size * (3 + 2 * steps) * rows.shape[1] * (n_hidden + 60)
    updates = min(point["updates"], MOST_WORK / work)
    if rows.shape[0] > 100_000:  # one pass would be longer than most runs; they are shuffled
        rows = rows[: round(updates * batch_size)]
    epochs = math.ceil(updates / math.ceil(rows.shape[0] / batch_size))
    if library == "rbm_nb":
        settings = dict(batch_size=batch_size, gibbs_steps=steps, epochs=epochs, random_state=seed)
        rate, decay = LinearDecay(point["rate"]), point["weight_decay"]
        return RBM(n_hidden, learning_rate=rate, weight_decay=decay, **settings).fit(rows)
    settings = dict(batch_size=batch_size, n_iter=epochs, random_state=seed)
    peer = BernoulliRBM(n_hidden, learning_rate=point["rate"], **settings).fit(rows.astype("f"))
    return RBM.from_parameters(
        peer.components_.T, peer.intercept_visible_, peer.intercept_hidden_, random_state=0
    )


def next_point(ranges, runs):
    rng = np.random.default_rng(len(runs))
    if len(runs) < 20:
        point = {name: np.exp(rng.uniform(*np.log(ends))) for name, ends in ranges.items()}
    else:
        best = json.loads(max(runs, key=lambda run: float(run["log_likelihood"]))["settings"])
        point = {name: value * np.exp(rng.normal(0, 0.6)) for name, value in best.items()}
    return {name: float(f"{value:.3g}") for name, value in point.items()}


def search(name, library):
    rows, test, n_hidden = SETS[name]()
    if library == "scikit-learn" and (hasattr(rows, "iloc") or rows.max() > 1):
        return  # it has only binary units
    ranges = RANGES | (OURS_ALONE if library == "rbm_nb" else {})
    while len(runs := [r for r in stored() if (r["data"], r["library"]) == (name, library)]) < 30:
        point, start = next_point(ranges, runs), process_time()
        rbm = train(library, point, rows, n_hidden, len(runs))
        seconds, score = process_time() - start, score_on(rbm, test)
        with RESULTS.open("a", newline="") as file:
            row = [name, library, len(runs), json.dumps(point), f"{seconds:.1f}", f"{score:.3f}"]
            csv.writer(file, lineterminator="\n").writerow(row)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # many of the runs are meant to go wrong
    for name in sys.argv[1:] or SETS:
        for library in ("rbm_nb", "scikit-learn"):
            search(name, library)
