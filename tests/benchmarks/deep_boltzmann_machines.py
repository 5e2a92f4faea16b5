"""A DBM's bound and samples beside an RBM's likelihood and samples, on all of MNIST with sampled
pixels. About ten minutes on one core, or five with --defaults.

python tests/benchmarks/deep_boltzmann_machines.py [--defaults] [--picture SAMPLES.png]

The DBM's settings are the best of three, trained on the first 50,000 digits and scored on the last
2,000 training digits. The RBM is given the same Gibbs steps and as many passes over the pixels.
"""

import argparse
from time import process_time

from common import describe_machine

from rbm_nb import DBM, RBM, datasets
from rbm_nb.base.plots import draw_tiles, figure

PUBLISHED = """Published, after far longer training and on another draw of the pixels:
  DBM 784-500-1000: an estimated lower bound of -84.62 (Salakhutdinov and Hinton, 2009)
  RBM 784-500, CD-25: an estimated log-likelihood of -86.35 (Burda, Grosse and Salakhutdinov, 2015)\
"""


def measure(model, digits):
    """Train `model` and print its test score. Returns a title for it, and 60 samples."""
    start = process_time()
    model.fit(digits.train)
    seconds = process_time() - start
    if isinstance(model, DBM):
        title = "DBM " + "-".join(str(len(bias)) for bias in model.biases_)
        spread = model.transform(digits.test).std(axis=0).mean()
        result = f"{model.log_likelihood_bound(digits.test)}; top layer's spread {spread:.2f}"
    else:
        title = "RBM {}-{}".format(*model.weights_.shape)
        result = f"an estimated log-likelihood of {model.log_likelihood(digits.test)}"
    print(f"{title}, trained in {seconds:.0f} CPU-seconds: {result}", flush=True)
    return title, model.sample(60, means=True, random_state=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    parser.add_argument("--defaults", action="store_true", help="leave every setting to the recipe")
    parser.add_argument("--picture", default="dbm_samples.png", help="where to draw the samples")
    arguments = parser.parse_args()
    describe_machine()
    digits, models = datasets.mnist(), [DBM(), RBM()]
    if not arguments.defaults:
        models = [
            DBM((500, 250), pretrain_epochs=1, epochs=15, gibbs_steps=4),
            RBM(500, epochs=16, gibbs_steps=4),
        ]
    fig, axes = figure(2, size=(10, 3.4))
    for ax, model in zip(axes, models, strict=True):
        title, samples = measure(model.set_params(device="cpu", random_state=0), digits)
        draw_tiles(ax, samples, digits.image_shape, columns=10, title=title)
    fig.savefig(arguments.picture)
    print(PUBLISHED)
    print(f"The samples are in {arguments.picture}. {process_time():.0f} CPU-seconds in all.")


if __name__ == "__main__":
    main()
