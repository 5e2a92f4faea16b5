"""The data sets on which self-tuning is measured. All are bundled, here or in scikit-learn.

The tuner's rules were worked out on DEVELOPMENT, and then run on UNTOUCHED.
Each function returns the training rows, the test rows and the number of hidden units.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn import datasets as toys

from rbm_nb import datasets


def split(rows, n_train):
    order = np.random.default_rng(0).permutation(rows.shape[0])
    pick = rows.iloc if hasattr(rows, "iloc") else rows
    return pick[order[:n_train]], pick[order[n_train : n_train + 2000]]


def votes():
    """1 for a vote in favour, and 0 for anything else."""
    house = datasets.house_votes()
    return *split(np.nan_to_num(np.concatenate([house.train, house.test])), 235), 8


def few_digits():
    digits = datasets.small_digits()
    return digits.train[:200], digits.test[:2000], 32


def many_digits():
    digits = datasets.small_digits()
    return digits.train, digits.test, 16


def large_digits():
    digits = datasets.mnist()
    return digits.train[:1000], digits.test[:2000], 64


def words():
    """Which of the 500 commonest words each passage of the State of the Union has."""
    return *split((datasets.state_of_the_union().counts[:, :500] > 0).astype("f"), 400), 16


def bright_patches():
    """Dense: a pixel is 1 unless it is among the darkest fifth."""
    photos = datasets.patches()
    cut = np.quantile(photos.train, 0.2)
    return *split((photos.train > cut).astype("f"), 3000), 16


def speech():
    cepstra = datasets.cepstra()
    return cepstra.train, cepstra.test, 14


def tumours():
    return *split(toys.load_breast_cancer().data, 350), 12


def tiny_digits():
    return *split((toys.load_digits().data > 7).astype("f"), 600), 40


def spoken():
    """Ten frames from the middle of a recording: is each coefficient above its median?"""
    said = datasets.spoken_digits()
    bits = said.frames > np.median(said.frames, axis=0)
    middles = (said.lengths.cumsum() - said.lengths // 2)[said.lengths >= 12]
    return *split(bits[middles[:, None] + np.arange(-5, 5)].reshape(-1, 130).astype("f"), 2000), 24


def word_pairs():
    """5,000 sparse columns: whether a passage has both words of a fixed random pair."""
    has = (datasets.state_of_the_union().counts[:, :400] > 0).astype("f")
    first, second = np.random.default_rng(0).integers(400, size=(2, 5000))
    return *split(has[:, first].multiply(has[:, second]).tocsr(), 1000), 12


def strips():
    """A million runs of 11 pixels in the photographs: is each brighter than the one before?"""
    rising = [np.diff(picture) > 0 for picture in datasets.photographs().values()]
    rows = np.concatenate([sliding_window_view(r, 10, axis=1).reshape(-1, 10) for r in rising])
    order = np.random.default_rng(0).permutation(len(rows))
    return rows[order[:1_000_000]], rows[order[1_000_000:]], 8


def patients():
    """A mixed table: real measurements, a boolean and a category."""
    table = toys.load_diabetes(as_frame=True, scaled=False).frame
    table["sex"] = table["sex"] == 2
    table["s4"] = table["s4"].round().clip(3, 6).astype("category")
    return *split(table, 250), 8


DEVELOPMENT = [votes, few_digits, words, tumours, bright_patches, many_digits, speech, large_digits]
UNTOUCHED = [tiny_digits, spoken, patients, strips, word_pairs]
SETS = {each.__name__: each for each in DEVELOPMENT + UNTOUCHED}
