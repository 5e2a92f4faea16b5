"""Orders of rows, and the weight of a short last batch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import random_model
from scipy.stats import chisquare

from rbm_nb.base.run import Batch, Run
from rbm_nb.guide.contrastive_divergence import ExactGradient, Learner
from rbm_nb.guide.mini_batches import Balanced, Shuffled

seeds = st.integers(0, 2**32 - 1)
class_sizes = st.lists(st.integers(1, 40), min_size=1, max_size=8)


def labels_of(counts):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))


@given(class_sizes, seeds, st.integers(0, 1000))
def test_an_order_holds_every_row_once_and_remembers_nothing(counts, seed, epoch):
    labels = labels_of(counts)
    for make in (Shuffled, lambda seed: Balanced(labels, seed)):
        used = make(seed)
        used(len(labels), epoch + 1)
        order = used(len(labels), epoch)
        assert sorted(order) == list(range(len(labels)))
        assert np.array_equal(order, make(seed)(len(labels), epoch))


@pytest.mark.parametrize("order", [Shuffled(), Balanced([0, 0, 1, 1]), Balanced(range(4))])
def test_any_row_is_as_likely_as_another_to_come_first(order):
    firsts = [order(4, epoch)[0] for epoch in range(800)]
    assert chisquare(np.bincount(firsts, minlength=4)).pvalue > 1e-3


def test_seeds_and_epochs_do_not_share_orders():
    orders = {tuple(Shuffled(seed)(30, epoch)) for seed in range(4) for epoch in range(4)}
    assert len(orders) == 16


@given(st.integers(1, 12), st.integers(1, 20), seeds)
def test_equal_classes_give_one_case_of_each(n_classes, each, seed):
    labels = labels_of([each] * n_classes)
    batches = labels[Balanced(labels, seed)(len(labels), 0)].reshape(each, n_classes)
    assert (np.sort(batches) == np.arange(n_classes)).all()


@given(class_sizes, seeds)
def test_unequal_classes_keep_pace_with_each_other(counts, seed):
    labels, counts = labels_of(counts), np.array(counts)
    dealt = labels[Balanced(labels, seed)(len(labels), 0)]
    seen = np.cumsum(dealt[:, None] == np.arange(len(counts)), axis=0)
    # At every moment, one fraction of the epoch is within a case of every class's progress.
    assert (((seen - 1) / counts).max(axis=1) <= ((seen + 1) / counts).min(axis=1)).all()


def test_classes_of_one_case_are_spread_through_the_epoch():
    labels = np.append(np.zeros(900), np.arange(1, 101))
    rare = labels[Balanced(labels)(1000, 0)].reshape(10, 100) > 0
    assert rare.sum(axis=1).max() < 25


def test_labels_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="argmax"):
        Balanced(np.eye(3))
    with pytest.raises(ValueError, match="shape"):
        Balanced([])
    with pytest.raises(ValueError, match="each of 4 rows, not 3"):
        Balanced(["a", "b", "a"])(4, 0)


@pytest.mark.parametrize(("n_rows", "size"), [(13, 10), (101, 100), (3, 10), (1, 10)])
def test_every_row_counts_the_same_in_an_epoch(rows, n_rows, size):
    data, rate = rows[:n_rows, :4], 1e-4
    start, whole, cut = (random_model(4, 3) for _ in range(3))
    Learner(whole, ExactGradient(), rate * n_rows / min(size, n_rows)).step(Batch(data))
    learner = Learner(cut, ExactGradient(), rate)
    Run(learner, data, batch_size=size, epochs=1, order=Shuffled()).advance()
    assert np.allclose(cut.weights - start.weights, whole.weights - start.weights, atol=rate / 1000)
