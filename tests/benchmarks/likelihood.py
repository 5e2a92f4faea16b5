"""Test log-likelihoods on MNIST with sampled pixels, in nats per digit.

python tests/benchmarks/likelihood.py
"""

import sys
from time import perf_counter

from common import describe_machine, report

from rbm_nb import RBM, datasets


def main():
    describe_machine()
    digits, results = datasets.mnist(), []
    for length, target in [({"epochs": 5}, -180), ({"max_seconds": 30}, -143.86)]:
        models = [
            RBM(16, tune=False, random_state=seed, **length).fit(digits.train) for seed in range(3)
        ]
        scores = [model.score(digits.test) for model in models]
        seconds = max(model.history_["seconds"][-1] for model in models)
        figure = f"{', '.join(f'{score:.1f}' for score in scores)}; at most {seconds:.0f} s each"
        results.append(report(f"16 hidden, {length}", figure, target, min(scores) > target))
    for recipe in ("auto", "guide"):
        start = perf_counter()
        rbm = RBM(recipe=recipe, tune=False, random_state=0).fit(digits.train)
        seconds = perf_counter() - start
        size, estimate = len(rbm.hidden_bias_), rbm.log_likelihood(digits.test)
        print(
            f'      RBM(recipe="{recipe}"), {size} hidden, {seconds:.0f} s: {estimate}', flush=True
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
