"""Data as people hold it gives the same model, or a message that says what to do."""

import numpy as np
import pytest
from forms import FORMS
from oracles import same_parameters
from scipy import sparse

from rbm_nb import RBM

pd = pytest.importorskip("pandas")


def fit(data, **options):
    return RBM(epochs=2, random_state=0).fit(data, **options)


@pytest.mark.parametrize(
    "form", ["bool", "uint8", "float16", "sparse coo of uint8", "frame of Int64"]
)
def test_held_out_rows_and_the_monitor_take_any_form(rows, form):
    rows = np.tile(rows, (6, 1))  # enough to overflow a sum in uint8
    data, clean = FORMS[form](rows), fit(rows, validation=rows)
    rbm = fit(data, validation=data, monitor=True)
    assert same_parameters(rbm, clean) and rbm.weights_.dtype == np.float32
    assert rbm.transform(data).dtype == np.float32
    for method in ("transform", "reconstruct", "free_energy", "score_samples"):
        assert np.array_equal(getattr(rbm, method)(data), getattr(clean, method)(rows))


def test_a_frame_keeps_its_form_and_reordered_columns_are_matched(rows):
    frame = pd.DataFrame(rows, index=range(5, 135)).add_prefix("c")
    rbm = fit(frame)
    result = rbm.reconstruct(frame)
    assert result.index.equals(frame.index) and result.columns.equals(frame.columns)
    assert rbm.reconstruct(frame.iloc[:, ::-1]).equals(result.iloc[:, ::-1])


def spoiled(rows, value):
    data = rows.copy()
    data[7, 3] = value
    return data


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda x: 255 * x, "from 0.0 to 255.0. If these are pixels, divide by 255"),
        (lambda x: 2 * x - 1, r"Use \(X \+ 1\) / 2"),
        (lambda x: spoiled(x, 1.5), "to 1.5. Rescale"),
        (lambda x: spoiled(x, np.nan), "row 7, column 3"),
        (lambda x: sparse.csr_array(spoiled(x, np.inf)), "row 7, column 3"),
        (lambda x: np.ma.masked_equal(spoiled(x, 0.5), 0.5), "row 7, column 3"),
        (lambda x: pd.DataFrame(spoiled(x, np.nan)).astype("Float32"), "row 7, column 3"),
        (lambda x: np.where(np.isnan(spoiled(x, np.nan)), None, x).tolist(), "row 7, column 3"),
        (lambda x: x[:0], "0 sample"),
        (lambda x: x[0], "Reshape your data"),
        (lambda x: x.reshape(-1, 3, 4), r"reshape\(len\(X\), -1\)"),
    ],
)
def test_bad_data_is_refused_with_the_cause(rows, spoil, message):
    rbm = fit(rows).set_params(visible="binary")
    gap = "row 7" in message and not sparse.issparse(spoil(rows))  # a likelihood sums those out
    for method in (rbm.fit, rbm.partial_fit, rbm.transform, *[rbm.log_likelihood] * (not gap)):
        with pytest.raises(ValueError, match=message):
            method(spoil(rows))
    assert same_parameters(rbm, fit(rows))


def test_a_wrong_width_is_refused(rows):
    rbm = fit(rows)
    for call in (rbm.transform, rbm.partial_fit, rbm.resume, lambda x: fit(rows, validation=x)):
        with pytest.raises(ValueError, match="5 features.*expecting 12"):
            call(rows[:, :5])


def test_grey_rows_train_but_have_no_probability(rows):
    rows = np.tile(rows, 3)  # as many as a 6 × 6 picture has
    rbm = fit(rows / 2, validation=rows / 2)
    with pytest.raises(ValueError, match="Sample them first"):
        rbm.log_likelihood(rows / 2)


def test_only_class_labels_balance_the_batches(rows):
    plain, classes = fit(rows), np.arange(130) % 3
    assert same_parameters(plain, fit(rows, y=np.linspace(0, 1, 130)))
    assert not same_parameters(plain, fit(rows, y=classes))
    assert same_parameters(fit(rows, y=classes), fit(rows, y=pd.Series(classes).map(str)))
    with pytest.raises(ValueError, match="130 rows"):
        fit(rows, y=classes[:9])
