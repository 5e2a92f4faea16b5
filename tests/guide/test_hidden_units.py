"""The estimate of bits against a search of all trees, on every kind of input."""

import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from rbm_nb.base.arrays import get_device
from rbm_nb.guide.hidden_units import bits_per_case, hidden_units_for


def entropy(columns):
    p = np.unique(columns, axis=0, return_counts=True)[1] / len(columns)
    return -(p * np.log2(p)).sum()


def best_tree(data):
    """Try every order of sending the columns, each predicted from its best forerunner."""
    columns = range(data.shape[1])
    cost = [[entropy(data[:, [i, j]]) - entropy(data[:, [j]]) for j in columns] for i in columns]
    return min(
        entropy(data[:, order[:1]])
        + sum(min(cost[order[k]][j] for j in order[:k]) for k in columns[1:])
        for order in permutations(columns)
    )


@given(arrays(bool, st.tuples(st.integers(1, 20), st.integers(1, 5)), fill=st.nothing()))
def test_it_is_the_cost_under_the_best_tree(data):
    assert bits_per_case(data) == pytest.approx(best_tree(data), abs=1e-6)
    assert bits_per_case(data) >= entropy(data) - 1e-9


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int64, np.float32, np.float64])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
)
def test_every_dtype_and_layout_gives_the_same_answer(rows, dtype, form):
    many = np.tile(rows, (3, 1))  # enough to overflow a count held in 8 bits
    assert bits_per_case(form(many.astype(dtype))) == bits_per_case(many)


def test_half_precision_and_lists(rows):
    many = np.tile(rows, (60, 1))
    assert bits_per_case(many.astype(np.float16)) == bits_per_case(many)
    assert bits_per_case(rows.tolist()) == bits_per_case(rows)


@pytest.mark.gpu
def test_a_gpu_gives_the_same_answer(rows):
    assert bits_per_case(get_device("gpu").put(rows)) == pytest.approx(bits_per_case(rows))


def test_grey_values_count_as_the_binary_rows_that_they_would_give():
    grey = np.array([[0.25, 0.5], [1.0, 0.75]])
    counts = {(1, 1): 2 + 12, (1, 0): 2 + 4, (0, 1): 6, (0, 0): 6}  # in 16 draws from each row
    binary = np.repeat(list(counts), list(counts.values()), axis=0)
    assert bits_per_case(grey) == pytest.approx(entropy(binary))
    assert bits_per_case(sparse.csr_array(grey)) == pytest.approx(entropy(binary))


def test_constant_columns_are_free_however_wide_they_make_the_data(rows):
    padded = np.hstack([np.ones((130, 1100)), rows, np.zeros((130, 900))])
    assert bits_per_case(padded) == pytest.approx(bits_per_case(rows))
    assert bits_per_case(np.ones((5, 3))) == bits_per_case(sparse.csr_array((5, 3))) == 0


def test_wide_data_keeps_the_likeness_of_neighbors():
    coins = np.random.default_rng(0).random((600, 1500)) < 0.5
    assert bits_per_case(np.repeat(coins, 2, axis=1)) == pytest.approx(1500, rel=0.03)


def test_huge_sparse_data_is_never_made_dense():
    places = np.random.default_rng(0).integers(20_000, size=(2, 100_000))
    data = sparse.coo_array((np.ones(100_000, bool), tuple(places)), shape=(20_000, 20_000))
    tracemalloc.start()
    bits = bits_per_case(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 30 < bits < 70 and peak < 200e6  # independent entries would cost 67 bits


@pytest.mark.parametrize(
    "data, phrase",
    [
        (np.zeros(3), "shape"),
        (np.zeros((0, 3)), "shape"),
        (np.array([[0, 255]]), "Scale"),
        (np.array([[0, np.nan]]), "NaN"),
        (sparse.csr_array([[0, -1]]), "Scale"),
    ],
)
def test_bad_data_is_refused(data, phrase):
    with pytest.raises(ValueError, match=phrase):
        bits_per_case(data)


def test_the_recipe():
    assert hidden_units_for(124, 60_000, 784) == 948
    assert hidden_units_for(0, 1, 1) == 1
    for bad in [(-1, 5, 5), (np.nan, 5, 5), (3, 0, 5), (3, 5, 0)]:
        with pytest.raises(ValueError, match="at least"):
            hidden_units_for(*bad)
