"""Slow, obvious versions of the mathematics, which share no code with the library."""

from itertools import product

import numpy as np
from hypothesis import strategies as st
from scipy.special import logsumexp

from rbm_nb.guide.contrastive_divergence import Model


def states(n):
    return np.array(list(product([0.0, 1.0], repeat=n)))


def log_joint(model):
    """-E(v, h) for every pair of states, in the order of `states`."""
    w, a, b = (np.asarray(p, float) for p in model.parameters.values())
    return np.array([[v @ a + h @ b + v @ w @ h for h in states(len(b))] for v in states(len(a))])


def log_z(model):
    return logsumexp(log_joint(model))


def log_p(model, visible):
    index = (visible @ 2 ** np.arange(visible.shape[1])[::-1]).astype(int)
    return (logsumexp(log_joint(model), axis=1) - log_z(model))[index]


def random_model(n_visible, n_hidden, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    shapes = (n_visible, n_hidden), n_visible, n_hidden
    return Model(*(scale * rng.normal(size=shape) for shape in shapes))


models = st.builds(
    random_model, st.integers(1, 4), st.integers(1, 4), st.integers(0, 999), st.floats(0.1, 4)
)


def same_parameters(first, second):
    names = "weights_", "visible_bias_", "hidden_bias_"
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in names)
