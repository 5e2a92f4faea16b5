"""How often `diagnose` names a planted fault, leaves a healthy run alone, and cures.

    python tests/benchmarks/diagnosis.py                 the final set; rewrites the stored results
    python tests/benchmarks/diagnosis.py --development   the set on which thresholds may be tuned

planted_faults.py makes the runs, and decides which of them count. The remedy of the first finding
is run exactly as it is printed, whether or not that finding is right.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from common import describe_machine, report
from planted_faults import DEVELOPMENT, FINAL, log_likelihood, planted

RESULTS = Path(__file__).resolve().parents[2] / "nbs/beyond/diagnosis_results.md"
HEADING = """# Planted faults: every run

Written by `python tests/benchmarks/diagnosis.py`, and read by [the chapter](diagnosis.ipynb).
`loss` is the share of its twin's gain on test rows that the run lacks, which decides whether it
`counts`. `found` is the first finding. `cure` is what its remedy added to the test log-likelihood,
in nats per case.

"""


def examined(run):
    """One row of the results."""
    diagnosis, cure = run.rbm.diagnose(run.X), ""
    if diagnosis and run.case.fault and run.counts:
        with warnings.catch_warnings(action="ignore"):
            exec(
                diagnosis[0].remedy, {"rbm": run.rbm, "X": run.train, "validation": run.validation}
            )
            cure = round(log_likelihood(run.rbm, run.test, run.real) - run.score, 2)
    return {
        **dict(zip(("data", "hidden", "seed"), run.where, strict=True)),
        "run": run.case.label,
        "planted": run.case.fault or "none",
        "loss": round(run.loss, 2),
        "counts": "yes" if run.counts else "no",
        "found": diagnosis[0].code if diagnosis else "none",
        "cure": cure,
    }


def as_markdown(rows):
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return HEADING + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def summarize(rows):
    """Print the three figures, and return whether all meet their targets."""
    results = []
    faulty = [row for row in rows if row["planted"] != "none"]
    healthy = [row for row in rows if row["planted"] == "none"]
    for what, group, hit, target in [
        ("the planted cause comes first", faulty, lambda r: r["found"] == r["planted"], 0.9),
        ("the remedy helps", faulty, lambda r: (r["cure"] or 0) > 0, 0.9),
        ("a healthy run gets no finding", healthy, lambda r: r["found"] == "none", 0.95),
    ]:
        hits = [hit(row) for row in group if row["counts"] == "yes"]
        figure = (
            f"{sum(hits)} of {len(hits)}, {np.mean(hits):.1%}; {len(group) - len(hits)} left out"
        )
        results.append(report(what, figure, f"{target:.0%}", np.mean(hits) >= target))
    return all(results)


def main():
    describe_machine()
    development, rows = "--development" in sys.argv, []
    for where in DEVELOPMENT if development else FINAL:
        start = time.perf_counter()
        rows += map(examined, planted(*where))
        print(f"{time.perf_counter() - start:5.0f} s  {where}", flush=True)
    if not development:
        RESULTS.write_text(as_markdown(rows), encoding="utf-8")
    return 0 if summarize(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
