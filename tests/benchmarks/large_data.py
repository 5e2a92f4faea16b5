"""Peak memory and time on 60,000 × 20,000 sparse rows, which would be 4.8 GB if dense.

    python tests/benchmarks/large_data.py

Each case is a new process that fits for one epoch with validation rows and a monitor, and then
scores and transforms every row. Memory is the peak of what Python and NumPy allocate in that time.
"""

import sys
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import numpy as np
from common import describe_machine, report
from scipy import sparse

from rbm_nb import RBM

COLUMNS, PER_ROW = 20_000, 100


def sparse_rows(n_rows, real):
    rng, width = np.random.default_rng(0), COLUMNS // PER_ROW
    columns = (width * (np.arange(PER_ROW) + rng.random((n_rows, PER_ROW)) ** 3)).astype(np.int32)
    values = rng.uniform(1, 5, columns.size) if real else np.ones(columns.size)
    starts = np.arange(0, columns.size + 1, PER_ROW, dtype=np.int32)
    return sparse.csr_array((values.astype("f"), columns.ravel(), starts), (n_rows, COLUMNS))


def measure(n_rows, n_hidden, real=False):
    """Megabytes beyond the input and the weights, and the seconds of the fit."""
    warnings.simplefilter("ignore")
    rows, held_out = sparse_rows(n_rows, real), sparse_rows(2000, real)
    tracemalloc.start()
    start, rbm = perf_counter(), RBM(n_hidden, epochs=1, early_stopping=False, device="cpu")
    rbm.fit(rows, validation=held_out, monitor=True)
    seconds = perf_counter() - start
    assert np.isfinite(rbm.free_energy(rows)).all() and rbm.history_["epoch"][-1] == 1
    assert rbm.transform(rows).shape == (n_rows, n_hidden)
    return (tracemalloc.get_traced_memory()[1] - rbm.weights_.nbytes) / 1e6, seconds


def main():
    describe_machine()
    cases = [(6000, 100), (60_000, 100), (6000, 500), (6000, 100, True)]
    results, seconds = [], []
    for case in cases:
        with ProcessPoolExecutor(1) as fresh:
            extra, took = fresh.submit(measure, *case).result()
        what = f"{case[0]:,} {'real' if case[2:] else 'binary'} rows, {case[1]} hidden"
        results.append(report(what, f"{extra:.0f} MB more, {took:.0f} s", "300 MB", extra < 300))
        seconds.append(took)
    ratio = seconds[1] / seconds[0]
    results.append(report("ten times the rows", f"{ratio:.1f} × the time", "about 10", ratio < 12))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
