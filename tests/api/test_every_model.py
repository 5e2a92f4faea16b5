"""What holds for every public model, whatever form its data takes and whatever is wrong with it."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from forms import FORMS, mapped, named
from models import BY_NAME, LABELS, MODELS, parameters, same_model
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import rbm_nb
from rbm_nb import load


def never(run):
    pytest.fail("Training began.")


def test_the_examples_cover_every_model():
    assert set(BY_NAME) == {n for n in rbm_nb.__all__ if hasattr(getattr(rbm_nb, n), "save")}


@pytest.fixture(scope="module")
def clean():
    return {example.name: example.fit() for example in MODELS}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model_and_is_left_alone(example, form, clean, tmp_path):
    data = mapped(example.X, tmp_path) if form == "memory map" else FORMS[form](example.X)
    if example.name == "RatingsRBM" and (form.startswith("sparse") or "bool" in form):
        with pytest.raises(ValueError, match="one in a row|whole number|rated|Every rating"):
            example.fit(data)  # these cannot hold a list of ratings
        return
    before = pickle.dumps(copy.deepcopy(data))
    model, reference = example.fit(data), clean[example.name]
    assert same_model(model, reference) and parameters(model).dtype == np.float32
    expected = example.outputs(reference)
    for name, found in example.outputs(model, data).items():
        assert np.array_equal(found, expected[name]), name
    if sparse.issparse(data):
        fresh = FORMS[form](example.X)
        assert all(
            np.array_equal(getattr(data, k, 0), getattr(fresh, k, 0)) for k in ("data", "indices")
        )
    else:
        assert pickle.dumps(copy.deepcopy(data)) == before


@pytest.mark.parametrize(
    "name", ["RBM", "RBMClassifier", "DBN", "DBNAutoencoder", "ConditionalRBM"]
)
@pytest.mark.filterwarnings("ignore:.*like counts")
def test_real_columns_give_the_same_model_in_every_form(name):
    example = BY_NAME[name]
    X = np.random.default_rng(0).integers(0, 9, (130, 12)) + 40 * example.X
    reference = example.fit(X)
    for form in "uint8", "float16", "fortran", "list", "sparse csr matrix", "frame of Int64":
        assert same_model(example.fit(FORMS[form](X)), reference), form


@pytest.mark.parametrize("form", ["frame", "frame with numbered columns"])
@pytest.mark.parametrize("change", ["reversed", "shifted"])
def test_reordered_columns_are_matched_by_name_or_refused(example, form, change, tmp_path):
    frame = FORMS[form](example.X)
    example.fit(frame).save(tmp_path / "model")
    model, other = load(tmp_path / "model"), frame.iloc[:, ::-1]
    if change == "shifted":
        other = frame.iloc[:, 1:].copy()
        other["c99" if form == "frame" else 99] = frame.iloc[:, 0]
    # Ratings in numbered columns are read by their place.
    if change == "reversed" and (form == "frame" or example.name != "RatingsRBM"):
        for method in example.methods:
            found, expected = (getattr(model, method)(each) for each in (other, frame))
            same_shape = method == "reconstruct" or (method, example.name) == (
                "predict",
                "ConditionalRBM",
            )
            assert np.array_equal(found.iloc[:, ::-1] if same_shape else found, expected), method
        return
    for method in example.methods:
        with pytest.raises(ValueError, match="order|names|columns"):
            getattr(model, method)(other)


BAD = [-1, float("nan"), float("inf"), "many", [], np.zeros((2, 2)), object(), {"a": 1}, 1j]


def test_every_bad_setting_is_named_before_any_work(example, clean):
    wrong = []
    for name in example.make().get_params():
        for value in BAD:
            if name == "stages" and isinstance(value, list):
                continue  # no stages at all is allowed
            model = copy.copy(clean[example.name]).set_params(**{name: value})
            try:
                model.fit(example.X, example.y, callback=never)
            except BaseException as error:
                if not (isinstance(error, ValueError) and name in str(error)):
                    wrong.append(f"{name}={value!r}: {error!r:.80}")
            assert same_model(model, clean[example.name])
    assert not wrong, "\n".join(wrong)


def spoiled(X, value):
    X = X.astype(type(value) if isinstance(value, float | complex) else object)
    X[7, 2] = value
    return X


SPOILERS = {
    "nan": (lambda X: spoiled(X, np.nan), "NaN"),
    "inf": (lambda X: spoiled(X, np.inf), "inf"),
    "none": (lambda X: spoiled(X, None), "NaN|None"),
    "missing": (lambda X: pd.DataFrame(spoiled(X, np.nan)).astype("Float64"), "NaN|<NA>"),
    "missing object": (lambda X: spoiled(X, pd.NA), "NaN|NA"),
    "text": (lambda X: spoiled(X, "three"), "three"),
    "complex": (lambda X: spoiled(X, 1j), "[Cc]omplex|j"),
    "no rows": (lambda X: X[:0], "0 sample|no ratings"),
    "no columns": (lambda X: X[:, :0], "0 feature|shape"),
    "one axis": (lambda X: X[:, 0], "[Ss]hape"),
    "four axes": (lambda X: X[None, None], "shape"),
    "ragged": (lambda X: [*X.tolist()[:-1], [1]], "shape"),
    "a number": (lambda X: 3, "shape|scalar"),
    "a path": (lambda X: "rows.csv", "shape|scalar|text"),
}


@pytest.mark.parametrize("fault", SPOILERS)
def test_bad_data_is_named_before_any_work(example, fault, clean):
    spoil, message = SPOILERS[fault]
    model, gap = copy.copy(clean[example.name]), message.startswith("NaN")
    if gap and example.name.endswith("Classifier"):  # these take gaps, however they are marked
        X, expected = spoil(example.X), spoiled(example.X, np.nan)
        assert np.array_equal(
            example.fit(X).predict_proba(X), example.fit(expected).predict_proba(expected)
        )
        return
    with pytest.raises(ValueError, match=message):
        model.fit(spoil(example.X), example.y, callback=never)
    assert same_model(model, clean[example.name])
    if example.name != "RatingsRBM":  # whose predictions read no ratings
        sums_out = {"score_samples"} if gap and example.name == "RBM" else set()
        for method in set(example.methods) - sums_out:
            with pytest.raises(ValueError, match=message):
                getattr(model, method)(spoil(example.X))


def test_bad_arguments_of_fit_are_named_before_any_work(example):
    narrow = example.X[:, :1] if example.y is None else (example.X[:, :1], LABELS)
    for name, value in [("validation", 0.2), ("validation", narrow)]:
        with pytest.raises(ValueError, match=name):
            example.fit(callback=never, **{name: value})
    with pytest.raises(ValueError, match="callback"):
        example.fit(callback=3)


def test_bad_arguments_of_other_methods_are_named(example, clean):
    model, wrong = clean[example.name], []
    usual = {"X": example.X, "n": 2, "n_frames": 2, "user": 0, "queries": example.X}
    usual |= {"documents": example.X}
    counts = "n", "n_frames", "steps", "chains", "temperatures", "draws", "method", "random_state"
    for name, method in inspect.getmembers(type(model), inspect.isfunction):
        if name[0] == "_" or not method.__module__.startswith("rbm_nb"):
            continue
        arguments = list(inspect.signature(method).parameters.values())[1:]
        needed = {a.name: usual.get(a.name, example.X) for a in arguments if a.default is a.empty}
        for argument in (a.name for a in arguments if a.name in counts):
            for value in -1, 2.5, "many":
                try:
                    method(model, **needed | {argument: value})
                    wrong.append(f"{name}({argument}={value!r}) was accepted")
                except Exception as error:
                    if not (isinstance(error, ValueError) and argument in str(error)):
                        wrong.append(f"{name}({argument}={value!r}): {error!r:.80}")
    assert not wrong, "\n".join(wrong)


def test_an_unfitted_model_says_so(example, tmp_path):
    for method, argument in [*((m, example.X) for m in (*example.methods, "resume"))]:
        with pytest.raises(NotFittedError):
            getattr(example.make(), method)(argument)
    with pytest.raises(NotFittedError):
        example.make().save(tmp_path / "model")


def test_a_pickle_and_a_clone_give_the_same_model(example, clean):
    model = clean[example.name]
    assert same_model(pickle.loads(pickle.dumps(model)), model)
    assert same_model(clone(model).fit(example.X, example.y), model)


def test_ambiguous_frames_get_a_message(clean):
    frame = named(BY_NAME["RBM"].X)
    with pytest.raises(ValueError, match=r"rename\(columns=str\)"):
        BY_NAME["RBM"].fit(frame.rename(columns={"c0": 0}))
    with pytest.raises(ValueError, match="is a Series"):
        clean["RBM"].impute(frame.iloc[0])
    frame.iloc[7, 3] = np.nan
    with pytest.raises(ValueError, match="row 7, column 'c3'"):
        BY_NAME["RBM"].fit(frame)
