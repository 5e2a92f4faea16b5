"""Updates per second at 784 × 500 in float32, as a ratio to a peer in the same run.

    python tests/benchmarks/speed.py [--device gpu]

The peer is scikit-learn on the CPU, and plain PyTorch on a GPU. Everyone does PCD-1 at a constant
rate with no momentum, decay or centring. We and the peer take turns, so that a busy machine slows
both, and each must show that it learned.
"""

import argparse
import sys
from time import perf_counter

import numpy as np
from common import describe_machine, report
from scipy.special import expit
from sklearn.neural_network import BernoulliRBM

from rbm_nb import RBM, datasets

HIDDEN, RATE, TURNS = 500, 0.02, 9


def ours(data, batch_size, epochs, device):
    plain = dict(method="pcd", momentum=0, weight_decay=0, centering=False, learning_rate=RATE)
    rbm = RBM(HIDDEN, batch_size=batch_size, epochs=epochs, device=device, **plain).fit(data)
    return rbm.weights_, rbm.visible_bias_, rbm.hidden_bias_


def scikit_learn(data, batch_size, epochs, device):
    rbm = BernoulliRBM(HIDDEN, learning_rate=RATE, batch_size=batch_size, n_iter=epochs).fit(data)
    assert rbm.components_.dtype == np.float32
    return rbm.components_.T, rbm.intercept_visible_, rbm.intercept_hidden_


def pytorch(data, batch_size, epochs, device):
    import torch

    data = torch.as_tensor(data, device="cuda" if device == "gpu" else "cpu")
    weights = 0.01 * torch.randn(data.shape[1], HIDDEN, device=data.device)
    visible_bias, hidden_bias = data.new_zeros(data.shape[1]), data.new_zeros(HIDDEN)
    chains, step = data.new_zeros(batch_size, HIDDEN), RATE / batch_size
    for _ in range(epochs):
        for batch in data[torch.randperm(len(data), device=data.device)].split(batch_size):
            up = torch.sigmoid(batch @ weights + hidden_bias)
            particles = torch.bernoulli(torch.sigmoid(chains @ weights.T + visible_bias))
            again = torch.sigmoid(particles @ weights + hidden_bias)
            chains = torch.bernoulli(again)
            weights += step * (batch.T @ up - particles.T @ again)
            visible_bias += step * (batch - particles).sum(0)
            hidden_bias += step * (up - again).sum(0)
    return [array.cpu().numpy() for array in (weights, visible_bias, hidden_bias)]


def has_learned(parameters, test):
    """Whether it reconstructs unseen digits clearly better than their mean does."""
    weights, visible_bias, hidden_bias = parameters
    again = expit(expit(test @ weights + hidden_bias) @ weights.T + visible_bias)
    return ((again - test) ** 2).mean() < 0.8 * test.var(axis=0).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    device = parser.parse_args().device
    peer, target = (pytorch, 4) if device == "gpu" else (scikit_learn, 1.5)
    describe_machine()
    digits, results = datasets.mnist(), []
    for batch_size in (10, 100):
        updates = 12_000 if device == "gpu" else {10: 2000, 100: 600}[batch_size]
        data = digits.train[: updates * batch_size]
        work, seconds = (data, batch_size, updates * batch_size // len(data), device), []
        for trainer in (ours, peer):
            trainer(data[:1000], batch_size, 1, device)  # imports and kernels are not timed
        for trainer in (ours, peer) * (3 if device == "gpu" else TURNS):
            start = perf_counter()
            parameters = trainer(*work)
            seconds.append(perf_counter() - start)
            assert has_learned(parameters, digits.test[:1000]), trainer.__name__
        us, them = np.reshape(seconds, (-1, 2)).T
        ratios = them / us
        figure = (
            f"{np.median(ratios):.2f} × {peer.__name__}, turns {ratios.min():.2f} to "
            f"{ratios.max():.2f}; {updates / np.median(us):,.0f} updates a second"
        )
        results.append(report(f"batch {batch_size}", figure, target, np.median(ratios) >= target))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
