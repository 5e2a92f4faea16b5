"""Runs with a known fault, and healthy ones. Nothing here calls `diagnose`.

The development and the final set share no source of data, no size of model and no seed, except
that the largest final model is of MNIST digits, in rows and at a resolution that development lacks.
"""

import math
import warnings
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.special import log_ndtr, logsumexp
from sklearn import datasets as sklearn_sets

from rbm_nb import RBM, datasets
from rbm_nb.guide.contrastive_divergence import binary_states
from rbm_nb.guide.learning_rate import LinearDecay


def flipped(rows, noise, rng):
    return rows.astype(bool) ^ (rng.random(rows.shape) < noise)


def clusters(rng, count, width, noise):
    shares = rng.dirichlet(np.full(count, 4))
    return flipped(
        (rng.random((count, width)) < 0.4)[rng.choice(count, 4000, p=shares)], noise, rng
    )


def thresholded_patches(rng):
    rows = datasets.patches(6).train[:4000]
    return rows > np.median(rows)


def shifted_strips(rng):
    strips = (rng.random((4000, 6)) < 0.4).repeat(2, axis=1)
    return flipped(np.hstack([strips, np.roll(strips, 1, axis=1)]), 0.03, rng)


def hidden_causes(rng):
    """Mostly ones: each of seven causes turns some columns off."""
    effects = (rng.random((4000, 7)) < 0.2) @ (rng.random((7, 48)) < 0.2)
    return flipped(~effects, 0.03, rng)


def votes(rng):
    rows = np.vstack([datasets.house_votes().train, datasets.house_votes().test])
    return np.where(np.isnan(rows), rng.random(rows.shape) < np.nanmean(rows, axis=0), rows)


def poses(rng):
    frames = np.vstack(datasets.motion_capture().sequences)[:, 6:]
    return frames[:, np.argsort(-frames.std(axis=0))[:18]]


SOURCES = {
    "small digits": lambda rng: datasets.small_digits().train[:6000],
    "bars": lambda rng: flipped(
        datasets.bars_and_stripes(4)[rng.integers(32, size=4000)], 0.02, rng
    ),
    "patches": thresholded_patches,
    "clusters": lambda rng: clusters(rng, 5, 40, 0.06),
    "cepstra": lambda rng: datasets.cepstra().train[::20],
    "wine": lambda rng: sklearn_sets.load_wine().data,
    "8 × 8 digits": lambda rng: sklearn_sets.load_digits().data > 7,
    "words": lambda rng: datasets.state_of_the_union().counts[:, :150].toarray() > 0,
    "templates": lambda rng: flipped(source("8 × 8 digits")[rng.integers(7, size=4000)], 0.04, rng),
    "votes": votes,
    "strips": shifted_strips,
    "causes": hidden_causes,
    "tumours": lambda rng: np.log1p(100 * sklearn_sets.load_breast_cancer().data[:, :20]),
    "poses": poses,
    "MNIST": lambda rng: datasets.mnist().train[50_000:56_000],
}

# (source, hidden units, seed)
_SMALL = ["small digits", "bars", "patches", "clusters", "cepstra"]
DEVELOPMENT = [
    (name, size, 10 * i + j)
    for j, size in enumerate((8, 12, 6), 10)
    for i, name in enumerate(_SMALL)
]
DEVELOPMENT += [("wine", 8, 70), ("small digits", 64, 80), ("bars", 40, 90)]
_SMALL = ["8 × 8 digits", "templates", "words", "votes", "strips", "causes", "tumours", "poses"]
FINAL = [
    (name, size, 1000 + 10 * i + j)
    for j, size in enumerate((7, 11))
    for i, name in enumerate(_SMALL)
]
FINAL += [("8 × 8 digits", 48, 1100), ("causes", 32, 1110), ("MNIST", 100, 1120)]

UPDATES = 2000
TOOK, UNHARMED = 0.2, 0.1  # shares of the twin's gain that a run has lost


@cache
def source(name):
    return np.asarray(SOURCES[name](np.random.default_rng(0)), np.float32)


@dataclass
class Case:
    """One run. `twin` is the settings of the run that it is measured against.

    `rows` limits the training rows. With `patterns`, all the data is copies of that many rows.
    """

    label: str
    fault: str | None
    settings: dict
    rows: int | None = None
    twin: dict = field(default_factory=dict)
    patterns: int | None = None


def cases(rng, real, epochs):
    """Every fault at a random strength, and healthy runs, most with unusual settings."""

    def between(low, high):
        return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.2g}")

    def either(*options):
        return options[rng.integers(len(options))]

    rate, low, few = (
        between(1.5, 30) / (2 if real else 1),
        between(2e-5, 1e-2),
        int(between(15, 50)),
    )
    plain = {"centering": False, "momentum": 0.9, "learning_rate": rate / 10}
    constant = {"weight_decay": 0, "learning_rate": between(0.2, 0.6) / (2 if real else 1)}
    cd = {"method": "cd", "centering": either(True, False), **constant}
    sparse = {"sparsity_target": between(0.003, 0.1), "sparsity_cost": between(1, 50)}
    faults = {
        "learning_rate_too_high": either(
            {"learning_rate": rate}, {"learning_rate": LinearDecay(5 * rate)}, plain
        ),
        "learning_rate_too_low": either(
            {"learning_rate": low}, {"learning_rate": LinearDecay(2 * low), "method": "cd"}
        ),
        "weight_decay_too_strong": either(
            {"weight_decay": between(0.02, 1)},
            {"weight_decay": between(0.02, 1), "method": "cd"},
            {"l1_decay": between(0.01, 0.2)},
        ),
        "sparsity_too_strong": sparse,
        "saturated_start": {"initial_scale": between(2, 20)},
        "stuck_units": {},
        "identical_units": {"initial_scale": 0, "method": either("auto", "cd")},
        "wrong_unit_type": {"visible": "binary" if real else "gaussian"},
    }
    yield from (Case(code, code, settings) for code, settings in faults.items())
    steady = {**constant, "learning_rate": constant["learning_rate"] / 3}
    chains = {"method": "pcd", "n_chains": int(between(3, 20))}
    yield Case("poor_mixing", "poor_mixing", steady | chains, twin=steady)
    cd["epochs"] = 2 * epochs
    stopped = {**cd, "early_stopping": True}
    yield Case("likelihood_falling", "likelihood_falling", cd, None, stopped, int(between(6, 24)))
    memorizing = {"weight_decay": 0, "batch_size": 10, "epochs": UPDATES // math.ceil(few / 10)}
    yield Case(
        "overfitting", "overfitting", memorizing, few, {**memorizing, "early_stopping": True}
    )
    healthy = {
        "defaults": {},
        "high rate": {"learning_rate": LinearDecay(between(0.6, 2) / (3 if real else 1))},
        "low rate, high momentum": {
            "learning_rate": LinearDecay(between(0.002, 0.006)),
            "momentum": 0.98,
        },
        "steady rate": {"learning_rate": between(0.03, 0.1)},
        "decay": {"weight_decay": either(0, between(0.002, 0.02))},
        "sparsity": {"sparsity_target": between(0.005, 0.3), "sparsity_cost": between(0.003, 0.1)},
        "start": {"initial_scale": either(between(1e-5, 1e-3), between(0.3, 1))},
        "method": either(
            {"method": "cd", "gibbs_steps": 10},
            {"method": "pcd"},
            {"method": "fpcd"},
            {"centering": False},
            {"method": "cd"},
        ),
        "guide": {"recipe": "guide"},
        "batches": {"batch_size": either(5, 400)},
    }
    for label, settings in healthy.items():
        yield Case(label, None, settings)
    yield Case(
        "few rows",
        None,
        {"batch_size": 10, "epochs": 60, "early_stopping": True},
        3 * few,
        {"batch_size": 10, "epochs": 60, "early_stopping": True},
    )


def fitted(settings, train, validation, stuck=0.0):
    """A trained RBM. With `stuck`, that share of its hidden units start with a huge bias."""
    rbm = RBM(**{"early_stopping": False, "device": "cpu", **settings})
    if not stuck:
        return rbm.fit(train, validation=validation)
    rbm.fit(train, validation=validation, callback=lambda run: run.stop())
    count = round(stuck * len(rbm.hidden_bias_))
    rbm.hidden_bias_[:count] = np.random.default_rng(count).choice([-20, 20], count)
    return rbm.resume(train, validation=validation)


def log_likelihood(rbm, rows, real):
    """Exact, or else by AIS. Units of the wrong type are converted, so that scores compare.

    For bits, a Gaussian gives each its mass on that side of one half. For real values in [0, 1],
    a binary unit with input x gives the density that is proportional to exp(x v).
    """
    gaussian, (n_visible, n_hidden) = rbm.visible_.describe() == "gaussian", rbm.weights_.shape
    if gaussian == real:
        if min(n_visible, n_hidden) <= 20:
            return rbm.score(rows)
        return rbm.log_likelihood(rows, temperatures=2000, chains=40).value
    model = rbm.model_
    hidden = binary_states(n_hidden)
    x = model.visible_input(hidden).astype(float)
    log_share = hidden @ model.hidden_bias + model.visible.log_partition(x)
    if gaussian:
        z = (
            model.visible.mean(x) - (0.5 - rbm.visible_.center) / rbm.visible_.scale
        ) / model.visible.sigma
        given = rows @ log_ndtr(z).T + (1 - rows) @ log_ndtr(-z).T
    else:
        size = np.maximum(np.abs(x), 1e-9)
        given = rows @ x.T - (np.maximum(x, 0) + np.log(-np.expm1(-size) / size)).sum(axis=1)
    return float(logsumexp(given + log_share - logsumexp(log_share), axis=1).mean())


def independent(train, test, real):
    """The test log-likelihood under independent columns."""
    if real:
        z = (test - train.mean(axis=0)) / train.std(axis=0)
        return float(
            (-(z**2) / 2 - np.log(train.std(axis=0) * math.sqrt(2 * math.pi))).sum(axis=1).mean()
        )
    on = (train.sum(axis=0) + 1) / (len(train) + 2)
    return float((test @ np.log(on) + (1 - test) @ np.log(1 - on)).mean())


@dataclass
class Planted:
    """A finished run. `loss` is the share of its twin's gain on the `test` rows that it lacks."""

    case: Case
    where: tuple
    rbm: RBM
    train: np.ndarray
    validation: np.ndarray | None  # as given to `fit`
    X: np.ndarray | None  # to be given to `diagnose`
    test: np.ndarray
    real: bool
    score: float
    loss: float

    @property
    def counts(self):
        """Whether the fault took, or the healthy run is indeed unharmed."""
        return self.loss >= TOOK if self.case.fault else self.loss <= UNHARMED


def planted(name, n_hidden, seed, only=None):
    """Yields every case, or those whose labels are in `only`, trained on this source."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(source(name))
    if real := len(np.unique(rows)) > 2:
        rows = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    aside = min(1000, len(rows) // 5)
    n_train = len(rows) - 2 * aside
    batches = math.ceil(n_train / min(100, max(10, n_train // 10)))
    usual = {"n_hidden": n_hidden, "epochs": math.ceil(UPDATES / batches), "random_state": seed}
    usual["visible"] = "gaussian" if real else "binary"
    twins = {}
    for case in cases(rng, real, usual["epochs"]):
        if case.fault == "wrong_unit_type" and n_hidden > 14:
            continue  # the conversion lists the hidden states
        if only and case.label not in only:
            continue
        data = rows[np.arange(len(rows)) % (case.patterns or len(rows))]
        if case.patterns and real:  # exact copies would have an infinite density
            data = data + rng.normal(0, 0.05, data.shape)
        test, held_out, train = np.split(data, [aside, 2 * aside])
        train, settings = train[: case.rows], usual | case.settings
        if case.label == "batches":  # as many updates as the others
            settings["epochs"] = math.ceil(UPDATES / math.ceil(len(train) / settings["batch_size"]))
        # Held-out rows go to `fit`, to `diagnose` or nowhere. Overfitting cannot be seen without.
        way = 0 if settings.get("early_stopping") else rng.integers(2 if case.rows else 3)
        validation, X = (held_out if way == 0 else None), (held_out if way == 1 else None)
        stuck = rng.uniform(0.5, 0.9) if case.fault == "stuck_units" else 0
        with warnings.catch_warnings(action="ignore"):
            if (key := repr((case.twin, case.rows))) not in twins:
                twins[key] = log_likelihood(fitted(usual | case.twin, train, held_out), test, real)
            rbm = fitted(settings, train, validation, stuck)
            score = log_likelihood(rbm, test, real)
        loss = (twins[key] - score) / max(twins[key] - independent(train, test, real), 0.5)
        yield Planted(
            case, (name, n_hidden, seed), rbm, train, validation, X, test, real, score, loss
        )
