"""What has been released keeps working: names, signatures and saved files."""

import json

import pytest
from public_names import RECORD, breaks, public_names, still_takes
from saved_models import SAVED, results, table_results

from rbm_nb import load
from rbm_nb.base._files import FORMAT, read_archive


def test_the_public_names_and_signatures_are_those_on_record():
    now = public_names(recorded := json.loads(RECORD.read_text("utf-8")))
    assert breaks(recorded, now) == [], "Released programs rely on these."
    assert now == recorded, "To promise these for good, run `python tests/public_names.py`."


@pytest.mark.parametrize(
    "new, compatible",
    [
        ("X y=1 * k=2 more=3", True),
        ("X=0 y=1 k=2", True),
        ("X y=1 z=0 * k=2", True),
        ("X z=0 y=1 * k=2", False),
        ("X * y=1 k=2", False),
        ("rows y=1 * k=2", False),
        ("X y=5 * k=2", False),
        ("X y * k=2", False),
        ("X y=1 * k=2 needed", False),
        ("X y=1", False),
    ],
)
def test_a_break_is_told_from_an_addition(new, compatible):
    assert still_takes(["X", "y=1", "*", "k=2"], new.split()) == compatible


def test_each_model_has_a_file_of_every_format_that_could_hold_it(example):
    headers = [read_archive(path)[0] for path in SAVED.rglob("*.rbm")]
    formats = {header["format"] for header in headers if header["model"] == example.name}
    assert formats == set(range(1 if example.name == "RBM" else 2, FORMAT + 1))


# The files of formats 1 and 2 are checked beside each model's other tests.
@pytest.mark.parametrize("number", range(3, FORMAT + 1))
def test_a_saved_file_gives_its_recorded_results(example, number):
    folder = SAVED / f"format_{number}"
    recorded = json.loads((folder / "results.json").read_text())[example.name]
    found = results(example, load(folder / f"{example.name}.rbm", device="cpu"))
    assert found.keys() == recorded.keys()
    for moment, tolerance in {"saved": 1e-4, "resumed": 2e-3}.items():
        for name, values in recorded.get(moment, {}).items():
            assert found[moment][name] == pytest.approx(values, abs=tolerance), (moment, name)


@pytest.mark.parametrize("number", range(7, FORMAT + 1))
def test_so_does_a_table_with_curves(number):
    folder = SAVED / f"format_{number}"
    found = table_results(load(folder / "table.rbm", device="cpu"))
    for name, values in json.loads((folder / "results.json").read_text())["table"].items():
        assert found[name] == pytest.approx(values, abs=2e-3), name
