"""ConditionalRBM on motion capture, beside a linear autoregression. About two minutes on one core.

python tests/benchmarks/sequences.py

Each recording is cut by time into 70% for training, 15% for validation and 15% for test, before
any window is made. The predictors' settings are chosen here, on the validation frames. The
generators' were chosen by generating from training and validation frames.
"""

import sys
from functools import partial
from itertools import product
from time import process_time

import numpy as np
from common import describe_machine, report

from rbm_nb import ConditionalRBM, datasets
from rbm_nb.base.skeleton import poses
from rbm_nb.beyond.sequences import linear_autoregression, roll_forward, windows
from rbm_nb.guide.gaussian_units import Gaussian
from rbm_nb.guide.learning_rate import LinearDecay

SEEDS, WIDTH, GIVEN, AHEAD = range(5), 37, 12, (1, 10)
ORDERS, NOISES = (2, 3, 6, 12), (0.01, 0.03, 0.1, 0.3)
TO_GENERATE = {"order": 12, "past_noise": 0.3, "visible": Gaussian(0.3)}
LARGER = {**TO_GENERATE, "n_hidden": 250, "epochs": 400, "learning_rate": LinearDecay(0.06)}


def split(recordings):
    """Training, validation and test sequences, standardised by the first."""
    parts = [np.split(r, [int(0.7 * len(r)), int(0.85 * len(r))]) for r in recordings]
    train = np.concatenate([part[0] for part in parts])
    mean, deviation = train.mean(axis=0), train.std(axis=0)
    return [[(part[k] - mean) / deviation for part in parts] for k in range(3)]


def stretches(sequences, length):
    return windows(sequences, length - 1).reshape(-1, length, WIDTH)


def errors(forecast, sequences):
    """Root mean square error at each distance in AHEAD. Every model meets the same frames."""
    given, truth = np.split(stretches(sequences, GIVEN + max(AHEAD)), [GIVEN], axis=1)
    misses = (forecast(given, max(AHEAD)) - truth)[:, np.subtract(AHEAD, 1)]
    return np.sqrt((misses**2).mean(axis=(0, 2)))


def linear(train, order, noise):
    matrix, offset = linear_autoregression(*np.hsplit(windows(train, order), [-WIDTH]), noise)
    return lambda given, n: roll_forward(
        lambda past: past @ matrix + offset, given[:, -order:].reshape(len(given), -1), n
    )


def conditional(train, validation, order, noise, seed=0):
    model = ConditionalRBM(order=order, past_noise=noise, random_state=seed)
    return model.fit(train, validation=validation).forecast


def chosen(make, validation):
    """The best (order, noise) for each distance in AHEAD."""
    grid = list(product(ORDERS, NOISES))
    scores = [errors(make(*settings), validation) for settings in grid]
    return [grid[best] for best in np.argmin(scores, axis=0)]


def compare(train, validation, test):
    line, rbm = partial(linear, train), partial(conditional, train, validation)
    for_line, for_rbm = chosen(line, validation), chosen(rbm, validation)
    still = errors(lambda given, n: given[:, -1:], test)
    for k, ahead in enumerate(AHEAD):
        ours = [errors(rbm(*for_rbm[k], seed), test)[k] for seed in SEEDS]
        print(
            f"      test error {ahead} ahead: conditional RBM {min(ours):.3f} to {max(ours):.3f} "
            f"with (order, noise) {for_rbm[k]}; linear {errors(line(*for_line[k]), test)[k]:.3f} "
            f"with {for_line[k]}; the last frame repeated {still[k]:.3f}"
        )


def judge(frames, train):
    """The share outside each column's range, the worst overshoot in widths, and the movement."""
    low, high = np.concatenate(train).min(axis=0), np.concatenate(train).max(axis=0)
    over = np.maximum(low - frames, frames - high) / (high - low)
    return (over > 0).mean(), over.max(), frames[..., -150:, :].std(axis=-2).mean()


def generate(name, settings, train, validation, test):
    starts = stretches(test, GIVEN)[::10]
    models = (ConditionalRBM(**settings, random_state=seed).fit(train) for seed in SEEDS)
    made = [m.generate(starts, 300, smooth=True, random_state=m.random_state) for m in models]
    outside, overshoot, movement = np.transpose([judge(frames, train) for frames in made])
    real = judge(np.concatenate(validation + test), train)
    return report(
        f"{name}, 300 frames from each of {len(starts)} test starts, {len(made)} seeds",
        f"{outside.min():.1%} to {outside.max():.1%} outside the training range, by at most "
        f"{overshoot.max():.2f} of its width; movement {movement.min():.2f} to "
        f"{movement.max():.2f}. Real held-out frames: {real[0]:.1%}, {real[1]:.2f}",
        "under 2%, and no further out than the real frames",
        outside.max() < 0.02 and overshoot.max() <= real[1],
    )


if __name__ == "__main__":
    describe_machine()
    recordings = poses(datasets.motion_capture())
    met = [
        generate("jumping", TO_GENERATE, *split(recordings[:1])),
        generate("both", LARGER, *split(recordings)),
    ]
    compare(*split(recordings))
    print(f"      {process_time():.0f} CPU-seconds")
    sys.exit(not all(met))
