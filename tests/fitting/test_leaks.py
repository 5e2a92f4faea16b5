"""A finished model is safe to hand over, and an unfinished one is private."""

import hashlib
import os
import pickle
import stat

import numpy as np
import pandas as pd
import pytest
from course import ROOT
from interrupts import interrupted
from models import BY_NAME, LABELS, MODELS, ROWS, same_model
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from rbm_nb import RBM, RBMImputer, load
from rbm_nb.base._files import read_archive

posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")
TABLE_MODELS = ["RBM", "RBMClassifier", "DBN", "DBNClassifier", "DBNAutoencoder", "ConditionalRBM"]

# No model has a size of 131, and batches of 10 leave one row over.
rng = np.random.default_rng(0)
BITS, AGES = (rng.random((131, 40)) < 0.5).astype(float), rng.integers(20, 80, 131)
REALS = rng.normal(size=(131, 40))
GAPPY = np.where(rng.random(REALS.shape) < 0.1, np.nan, REALS)


def arrays_in(thing):
    """Every array and list of numbers that a pickle of `thing` holds."""
    found = []

    class Finder(pickle.Pickler):
        def persistent_id(self, part):
            listed = isinstance(part, list | tuple) and all(type(x) in (int, float) for x in part)
            if listed or (isinstance(part, np.ndarray) and part.dtype.kind in "biuf"):
                found.append(np.asarray(part, float))

    with open(os.devnull, "wb") as nowhere:
        Finder(nowhere).dump(thing)
    return found


def assert_no_rows(model, X, path):
    """Nothing in the file or the pickle has an entry for each row or gap, or looks like a row."""
    model.save(path)
    rows = np.nan_to_num(X) - np.nan_to_num(X).mean(axis=1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    for array in arrays_in(model) + arrays_in(read_archive(path)):
        assert not {len(X), np.isnan(X).sum() + 1} & set(array.shape) - {1}, array.shape
        for axis in np.flatnonzero(np.array(array.shape) == X.shape[1]):
            vectors = np.moveaxis(array, axis, -1).reshape(-1, X.shape[1])
            vectors = vectors - vectors.mean(axis=1, keepdims=True)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30
            assert abs(vectors @ rows.T).max() < 0.8, array.shape


@pytest.mark.parametrize("name", [each.name for each in MODELS if each.name != "RatingsRBM"])
def test_no_finished_model_holds_a_row_or_a_label(name, tmp_path):
    model = BY_NAME[name].make()
    assert_no_rows(model.fit(BITS, AGES % 3, checkpoint=tmp_path / "run"), BITS, tmp_path / "model")
    assert read_archive(tmp_path / "run")[1].keys() == read_archive(tmp_path / "model")[1].keys()


@pytest.mark.parametrize(
    "settings",
    [{}, {"recipe": "guide"}, {"method": "fpcd"}, {"method": "tempering"}, {"missing": "mask"}]
    + [{"batch_size": 1, "momentum": 0.5, "method": "cd"}, {"max_seconds": 0.05, "epochs": 10**6}],
)
def test_nor_does_an_rbm_of_ages_and_gaps_however_it_ends(settings, tmp_path):
    settings = {"epochs": 5, "batch_size": 10, "missing": "impute", "random_state": 0} | settings
    rbm, path = RBM(4, visible="gaussian", **settings), tmp_path / "model"
    assert_no_rows(rbm.fit(GAPPY, AGES), GAPPY, path)
    if "max_seconds" not in settings:
        assert_no_rows(interrupted(rbm, GAPPY, AGES).resume(GAPPY), GAPPY, path)
        assert_no_rows(rbm.partial_fit(GAPPY, AGES), GAPPY, path)


def test_nor_does_a_pipeline_or_an_imputer(tmp_path):
    rbm = RBM(4, epochs=2, random_state=0)
    pipeline = make_pipeline(RBMImputer(rbm), rbm, Ridge()).fit(GAPPY, AGES)
    assert_no_rows(pipeline[0].rbm_, GAPPY, tmp_path / "model")
    assert_no_rows(pipeline[1], GAPPY, tmp_path / "model")


def test_the_largest_value_of_a_column_is_not_kept(tmp_path):
    X = np.random.default_rng(0).normal(size=(4000, 2))
    X[:, 0] = 0
    X[[1, 3], 0] = 5, 9  # the diagnosis looks closer at a column that seems to have two values
    rbm = RBM(2, epochs=1, visible="gaussian").fit(X)
    column = rbm.visible_.columns[0]
    values = np.concatenate([array.ravel() for array in arrays_in(rbm)])
    assert not np.isclose(values, (9 - column.center) / column.scale, rtol=1e-6).any()


def test_nor_is_the_last_frame_of_a_trend():
    frames = REALS[:, :3].cumsum(axis=0) + 9 * np.arange(131)[:, None]
    model = BY_NAME["ConditionalRBM"].fit(frames)
    last = (frames[-1] - model.visible_.center) / model.visible_.scale
    values = np.concatenate([array.ravel() for array in arrays_in(model)])
    assert not np.isclose(values[:, None], last, rtol=1e-6).any()


@pytest.mark.filterwarnings("ignore::rbm_nb.beyond.annealing.AnnealingWarning")
def test_nor_is_a_hash_of_the_rows_that_were_scored():
    rbm = BY_NAME["RBM"].fit(BITS)
    rbm.log_likelihood(BITS[:1], method="ais", temperatures=10, chains=4)
    digest = hashlib.sha256(BITS[[0, 0]].astype(np.float32).tobytes()).digest()
    assert digest not in pickle.dumps(rbm)


def test_resume_takes_the_labels_again():
    def fit(epochs):
        return RBM(4, epochs=epochs, learning_rate=0.1, random_state=0).fit(ROWS, LABELS)

    assert same_model(fit(2).resume(ROWS, 2, y=LABELS), fit(4))
    assert not same_model(fit(2).resume(ROWS, 2), fit(4))


@pytest.mark.parametrize("end", ["epochs", "time", "early_stop", "divergence"])
def test_an_older_finished_file_is_cleaned(end, tmp_path):
    """Each was fitted to GAPPY and AGES."""
    path = ROOT / f"tests/saved/format_4/ended_by_{end}.rbm"
    assert {"classes", "run/memory/missing_values"} < read_archive(path)[1].keys()
    assert_no_rows(load(path), GAPPY, tmp_path / "new")


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture
def modes_when_written(monkeypatch):
    """The mode of each archive before its first byte, under a umask that hides nothing."""
    modes, savez, before = [], np.savez, os.umask(0)

    def noting(file, **arrays):
        modes.append(mode(file.fileno()))
        savez(file, **arrays)

    monkeypatch.setattr(np, "savez", noting)
    yield modes
    os.umask(before)


@posix
def test_checkpoints_and_unfinished_fits_are_private(example, modes_when_written, tmp_path):
    run, saved, data = tmp_path / "run", tmp_path / "saved", (example.X, example.y)
    saved.write_bytes(b"")
    model = interrupted(example.make(), *data, checkpoint=run)
    model.save(saved)
    load(saved).save(tmp_path / "again")
    example.resume(model, checkpoint=run)
    assert {*modes_when_written, *map(mode, tmp_path.iterdir())} == {0o600}
    model.save(tmp_path / "finished")
    assert mode(tmp_path / "finished") == 0o666


@posix
@pytest.mark.parametrize("before", [0o600, 0o640, 0o400, 0o664], ids=oct)
def test_saving_over_a_file_keeps_its_mode(before, modes_when_written, tmp_path):
    (path := tmp_path / "model").touch(before)
    BY_NAME["RBM"].fit().save(path)
    assert mode(path) == before and modes_when_written == [0o600]


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(OSError, match="ordinary file"):
        BY_NAME["RBM"].fit(checkpoint=path)
    assert path.is_fifo()


def emails(numbers):
    return [None if number is None else f"person{number}@example.org" for number in numbers]


def table_with(column):
    salary = np.random.default_rng(0).normal(5e4, 1e4, len(column))
    return pd.DataFrame({"who": column, "salary": salary})


IDENTIFIERS = {
    "unique": emails(range(20)),
    "a small table": emails(range(8)),
    "nearly unique": emails([*range(17), 0, 0, 1]),
    "each three times": emails([*range(20)] * 3),
    "mostly gaps": emails([*range(20), *[None] * 80]),
    "mostly one value": emails([*range(150), *[0] * 850]),
    "categorical": pd.Categorical(emails(range(20))),
    "numbers as categories": pd.Categorical(range(5550100, 5550120)),
}
HONEST = {
    "a tiny table": list("abcde"),
    "two of each month": [f"month {k}" for k in range(12)] * 2,
    "rare categories": [*"a" * 100, *"b" * 70, *(f"rare {k}" for k in range(30))],
    "declared and unused": pd.Categorical(list("abc") * 40, [*"abcdefghijklmnopqrstuvwxyz"]),
}


@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_a_column_that_identifies_its_rows_is_refused(kind):
    table = table_with(IDENTIFIERS[kind])
    models = [BY_NAME[name].make() for name in TABLE_MODELS]
    others = RBM().partial_fit, RBM(visible={"who": "softmax"}).fit
    for fit in *(model.fit for model in models), *others:
        with pytest.raises(ValueError, match="'who' identifies its rows.*index") as caught:
            fit(table, np.arange(len(table)) % 2)
        assert "@" not in str(caught.value)


@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_the_imputer_passes_it_through_and_keeps_none_of_it(kind):
    table = table_with(IDENTIFIERS[kind])
    imputer = RBMImputer(RBM(2, epochs=1)).fit(table)
    assert imputer.transform(table)["who"].equals(table["who"])
    assert imputer.rbm_.visible_.form.types[list(table).index("who")] == "object"
    assert str(table["who"].iloc[0]).encode() not in pickle.dumps(imputer)


@pytest.mark.parametrize("kind", HONEST)
def test_small_tables_and_rare_categories_are_not(kind):
    rbm = RBM(2, epochs=1).fit(table_with(HONEST[kind]))
    assert set(rbm.visible_.columns["who"].categories) >= set(HONEST[kind])
