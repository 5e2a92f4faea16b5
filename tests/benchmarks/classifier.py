"""Test error of RBMClassifier on all of MNIST in grey. About four minutes on one core.

python tests/benchmarks/classifier.py [FOLDER WITH MNIST'S FOUR FILES]

The settings were chosen by training on the first 50,000 digits and scoring the rest.
"""

import sys
from time import process_time

from common import describe_machine, report

from rbm_nb import RBMClassifier, datasets

RUNS = [  # the most errors allowed, the published figure, and the settings
    (0.020, 0.0181, {"n_hidden": 500, "objective": "discriminative", "epochs": 12}),
    (0.015, 0.0128, {"n_hidden": 800, "objective": "hybrid", "epochs": 20}),
]


def measure(digits, target, published, settings):
    start = process_time()
    classifier = RBMClassifier(**settings, random_state=0).fit(digits.train, digits.train_labels)
    error = float((classifier.predict(digits.test) != digits.test_labels).mean())
    figure = f"{error:.2%} wrong, in {process_time() - start:.0f} CPU-seconds"
    return report(settings, figure, f"{target:.1%}; published {published:.2%}", error <= target)


if __name__ == "__main__":
    describe_machine()
    digits = datasets.fetch_mnist(sys.argv[1] if sys.argv[1:] else None)
    met = [measure(digits, *run) for run in RUNS]
    sys.exit(not all(met))
