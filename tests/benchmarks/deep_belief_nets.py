"""Fine-tuned deep belief nets on all of MNIST in grey. About twelve minutes on one core.

python tests/benchmarks/deep_belief_nets.py [FOLDER WITH MNIST'S FOUR FILES]

The settings were chosen by training on the first 50,000 digits and scoring the rest.
"""

import sys
from statistics import fmean
from time import process_time

from common import describe_machine, report
from sklearn.decomposition import PCA

from rbm_nb import DBNAutoencoder, DBNClassifier, datasets


def classify(digits, pretraining):
    start, errors = process_time(), []
    for seed in range(3):
        net = DBNClassifier((500, 500), pretraining=pretraining, epochs=15, random_state=seed)
        net.fit(digits.train, digits.train_labels)
        errors.append(1 - net.score(digits.test, digits.test_labels))
    each, seconds = ", ".join(f"{error:.2%}" for error in errors), (process_time() - start) / 3
    return fmean(errors), f"{fmean(errors):.2%} wrong ({each}), in {seconds:.0f} CPU-seconds each"


def compress(digits, model):
    start = process_time()
    copies = model.fit(digits.train).inverse_transform(model.transform(digits.test))
    error = float(((copies - digits.test) ** 2).sum(axis=1).mean())
    return error, f"squared error {error:.2f}, in {process_time() - start:.0f} CPU-seconds"


def autoencoder(pretraining):
    return DBNAutoencoder((500, 250, 30), pretraining=pretraining, epochs=12, random_state=0)


if __name__ == "__main__":
    describe_machine()
    digits = datasets.fetch_mnist(sys.argv[1] if sys.argv[1:] else None)

    error, figure = classify(digits, {"epochs": 12})
    met = [report("784-500-500-10", figure, "1.4%; published 1.2%", round(error, 6) <= 0.014)]
    print(f"      from random weights: {classify(digits, False)[1]}", flush=True)

    linear, figure = compress(digits, PCA(30, random_state=0))
    print(f"      PCA, 30 components: {figure}", flush=True)
    error, figure = compress(digits, autoencoder({"epochs": 5}))
    met.append(report("784-500-250-30", figure, "below PCA; published 3.00", error < linear))
    print(f"      from random weights: {compress(digits, autoencoder(False))[1]}")
    sys.exit(not all(met))
