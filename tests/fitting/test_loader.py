"""Damaged, foreign and oversized files. Each is refused with a message, or else is unharmed."""

import io
import json
import pickle
import re
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from course import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from interrupts import interrupted
from models import BY_NAME, MODELS, same_model

from rbm_nb import load
from rbm_nb.base._files import FORMAT, read_archive, write_archive

SAVED = ROOT / "tests/saved"
examples = st.sampled_from(MODELS)


def saved(example):
    return SAVED / f"format_{FORMAT}/{example.name}.rbm"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("loader") / "damaged.rbm"


def opened(path):
    """The model, or None after a clear refusal."""
    try:
        return load(path)
    except ValueError as error:
        assert any(word in str(error) for word in (path.name, "device"))


@settings(max_examples=100)
@given(examples, st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_refused(path, example, fraction):
    whole = saved(example).read_bytes()
    path.write_bytes(whole[: int(fraction * len(whole))])
    assert opened(path) is None


@settings(max_examples=400)
@given(examples, st.randoms(use_true_random=True), st.binary(max_size=4), st.booleans())
@pytest.mark.slow
def test_changed_bytes_are_refused_or_harmless(path, example, random, new, in_directory):
    data = bytearray(saved(example).read_bytes())
    at = random.randrange(data.index(b"PK\x01\x02") if in_directory else 0, len(data))
    data[at : at + random.choice([len(new), 0, 9])] = new
    path.write_bytes(data)
    if opened(path):
        (header, arrays), (true_header, true_arrays) = map(read_archive, (path, saved(example)))
        np.testing.assert_equal((header, arrays), (true_header, true_arrays))


def places(tree):
    """Every container in a JSON value with one of its keys. Lists give only their first."""
    keys = list(tree) if isinstance(tree, dict) else [0] if isinstance(tree, list) and tree else []
    for key in keys:
        yield tree, key
        yield from places(tree[key])


# A changed header may describe a sound model of other data, which then refuses ours.
OTHER_DATA = "units need values|should hold numbers|knows (user|item)s like|held no users"


def refused_or_usable(path, example):
    if not (model := opened(path)):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            found, usual = example.outputs(model), example.outputs(load(saved(example)))
    except ValueError as error:
        assert re.search(OTHER_DATA, str(error)), error
    else:
        assert all(found[name].shape == usual[name].shape for name in usual)


WRONG = [None, -1, 0, 10**12, 1e308, "", "x", [], [[]], {}, {"type": "os.system"}, True]


@settings(max_examples=600)
@given(examples, st.integers(0, 10**6), st.sampled_from([*WRONG, "remove"]))
@pytest.mark.slow
def test_a_wrong_header_is_refused_or_leaves_a_usable_model(path, example, at, value):
    header, arrays = read_archive(saved(example))
    every = list(places(header))
    container, key = every[at % len(every)]
    container[key] = value
    if value == "remove":
        del container[key]
    write_archive(path, header, arrays)
    refused_or_usable(path, example)


SPOILERS = [
    lambda a: a[:-1] if a.ndim else a[None],
    lambda a: a[None],
    lambda a: a.ravel()[:0],
    lambda a: a.astype(str),
    lambda a: np.full(a.shape, np.nan),
    None,
]


def test_a_wrong_parameter_is_refused(path, example):
    header, arrays = read_archive(saved(example))
    for name in arrays:
        for spoil in SPOILERS if any(word in name for word in ("weights", "bias", "past")) else ():
            if name.startswith("run") or (name == "base_bias" and not spoil):
                continue
            others = {key: array for key, array in arrays.items() if key != name}
            write_archive(path, header, others | ({name: spoil(arrays[name])} if spoil else {}))
            assert opened(path) is None, (name, SPOILERS.index(spoil))


class Trap:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def with_entry(path, name, data, compression=zipfile.ZIP_STORED):
    """Write the saved RBM at `path`, with one entry replaced."""
    with (
        zipfile.ZipFile(saved(BY_NAME["RBM"])) as old,
        zipfile.ZipFile(path, "w", compression) as new,
    ):
        for each in old.namelist():
            new.writestr(each, data if each == name else old.read(each))


def as_npy(array):
    np.save(file := io.BytesIO(), array, allow_pickle=True)
    return file.getvalue()


def test_foreign_files_are_refused_and_no_code_runs(path):
    trap = Trap(path.with_name("ran"))
    for data in pickle.dumps(trap), as_npy(np.eye(2)), as_npy(np.array([trap])), b"a,b\n1,2\n":
        path.write_bytes(data)
        assert opened(path) is None
        for entry in "weights.npy", "header.npy":
            with_entry(path, entry, data)
            assert opened(path) is None
    for text in "[]", "3", '{"format": "3"}', "[" * 10**5:
        with_entry(path, "header.npy", as_npy(np.frombuffer(text.encode(), np.uint8)))
        assert opened(path) is None
    assert not trap.path.exists()


def test_an_oversized_entry_is_refused_without_being_unpacked(path):
    with_entry(path, "weights.npy", as_npy(np.zeros(10**7, np.float32)), zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    with pytest.raises(ValueError, match="oversized"):
        load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**7, 10**7)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), claim)
    with_entry(path, "weights.npy", file.getvalue())
    assert opened(path) is None


def test_a_file_larger_than_memory_is_refused(path, monkeypatch):
    write_archive(path, {}, {"weights": np.zeros(10**6)})
    monkeypatch.setattr("rbm_nb.base.arrays.host_memory", lambda: 1e6)
    with pytest.raises(ValueError, match="Opening.*needs about"):
        load(path)


def test_a_newer_format_asks_for_an_upgrade_whatever_it_holds(path):
    header = json.dumps({"format": FORMAT + 1}).encode()
    with open(path, "wb") as file:
        np.savez(file, header=np.frombuffer(header, np.uint8), novelty=np.array([{}]))
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*Upgrade"):
        load(path)


def test_a_file_that_asks_for_a_gpu_opens_anywhere(example, path):
    model = example.fit()
    model.set_params(device="gpu").save(path)
    assert load(path).device == "auto" and same_model(load(path, device="cpu"), model)


@pytest.mark.gpu
def test_a_file_from_the_gpu_opens_and_resumes_on_the_cpu(example, path):
    model = example.make(device="gpu", epochs=60)
    interrupted(model, example.X, example.y, checkpoint=path)
    on_cpu = load(path, device="cpu")
    np.testing.assert_allclose(
        *(example.outputs(m)[example.methods[0]] for m in (on_cpu, model)), atol=0.02
    )
    assert not same_model(example.resume(on_cpu), model)


def test_saving_follows_a_link_and_the_home_folder(tmp_path, monkeypatch):
    model = BY_NAME["RBM"].fit()
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "latest").symlink_to(tmp_path / "model")
    model.save("~/latest")
    assert (tmp_path / "latest").is_symlink() and same_model(load("~/model"), model)
