"""A user's own unit, stage and optimiser: right answers, and files that hold them."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from course import ROOT
from interrupts import interrupted
from models import BY_NAME, ROWS, same_model
from scipy.special import logsumexp

from rbm_nb import RBM, load
from rbm_nb.base._files import read_archive, write_archive
from rbm_nb.guide.contrastive_divergence import (
    Model,
    Optimizer,
    Stage,
    Unit,
    exact_log_partition,
)
from rbm_nb.guide.learning_rate import Schedule
from rbm_nb.guide.unit_types import Spin


class PlusMinus:
    """The five methods that were once documented, and no base class."""

    def mean(self, x):
        return np.tanh(x)

    def sample(self, x, random, mean=None):
        return 2 * random.bernoulli((1 + np.tanh(x)) / 2) - 1

    def log_partition(self, x):
        return np.logaddexp(x, -x).sum(axis=-1, dtype=float)

    def base_energy(self, states):
        return 0.0

    def count_states(self, n_units):
        return 2**n_units


class Signs(PlusMinus, Unit):
    """No dataclass, and no arguments."""


class Shrink(Stage):
    def __init__(self, factors):
        self.factors = factors

    def adjust_moves(self, learner, moves, positive, batch):
        moves["hidden_bias"] *= self.factors


@dataclass(frozen=True)
class Slow(Optimizer):
    pace: float = 0.5

    def state_for(self, parameter):
        return {"last": np.zeros_like(parameter)}

    def direction(self, gradient, state):
        state["last"] += self.pace * (gradient - state["last"])
        return state["last"]


@dataclass(frozen=True)
class Wave(Schedule):
    height: float

    def __call__(self, run):
        return self.height * (1 + run.steps % 2)


def own(**settings):
    parts = {"hidden": Signs(), "stages": [Shrink(np.float32([1, 0.5, 0.1]))], "optimizer": Slow()}
    return RBM(3, epochs=12, learning_rate=Wave(0.02), random_state=0, **parts | settings)


@pytest.mark.parametrize("unit", [PlusMinus(), Signs()], ids=["plain", "subclass"])
@pytest.mark.parametrize("layers", [["visible"], ["hidden"], ["visible", "hidden"]], ids=str)
def test_states_that_are_not_listed_are_never_taken_for_binary(unit, layers):
    rng, n_hidden = np.random.default_rng(0), 2 if layers == ["hidden"] else 4
    w, a, b = rng.normal(size=(3, n_hidden)), rng.normal(size=3), rng.normal(size=n_hidden)
    v, h = (
        np.array(list(product((-1, 1) if name in layers else (0, 1), repeat=n)))
        for name, n in (("visible", 3), ("hidden", n_hidden))
    )
    truth, units = logsumexp((v @ a)[:, None] + h @ b + v @ w @ h.T), dict.fromkeys(layers, unit)
    found = RBM.from_parameters(w, a, b, random_state=0, **units).log_partition(temperatures=300)
    if len(layers) == 1:
        assert found.method == "exact" and found.value == pytest.approx(truth, abs=1e-5)
        return
    assert found.method == "ais" and found.value == pytest.approx(truth, abs=0.1)
    with pytest.raises(ValueError, match="list_states"):
        exact_log_partition(Model(w, a, b, **units))


def test_a_unit_of_ones_own_learns_as_the_librarys_does():
    ours, theirs = (RBM(3, hidden=u, epochs=9, random_state=0).fit(ROWS) for u in (Spin(), Signs()))
    assert theirs.score(ROWS) == pytest.approx(ours.score(ROWS), abs=0.05)


def test_a_unit_that_cannot_be_saved_is_told_how_it_can(tmp_path):
    rbm = RBM(3, hidden=PlusMinus(), epochs=1).fit(ROWS)
    with pytest.raises(TypeError, match="PlusMinus.*subclass of Unit") as caught:
        rbm.save(tmp_path / "model")
    assert "from_parameters" not in str(caught.value) and not list(tmp_path.iterdir())


def test_an_argument_that_is_not_kept_is_never_dropped_in_silence(tmp_path):
    class Forgetful(Stage):
        def __init__(self, size):
            self._size = size

    with pytest.raises(TypeError, match="attribute.*size"):
        RBM(3, stages=[Forgetful(2)], epochs=1).fit(ROWS).save(tmp_path / "model")


@pytest.mark.parametrize("validation", [None, ROWS[:20]], ids=["plain", "validated"])
def test_they_are_checkpointed_and_resume_exactly(validation, tmp_path):
    whole = own().fit(ROWS, validation=validation)
    interrupted(own(), ROWS, validation=validation, checkpoint=tmp_path / "run")
    loaded = load(tmp_path / "run")
    assert type(loaded.hidden_) is Signs and loaded.stages[0].factors.dtype == np.float32
    assert not same_model(loaded, whole)
    assert same_model(loaded.resume(ROWS, validation=validation), whole)
    for without in {"stages": []}, {"optimizer": "sgd"}:
        assert not same_model(own(**without).fit(ROWS, validation=validation), whole)


def test_a_deep_model_with_ones_own_unit_resumes(tmp_path):
    def net():
        return BY_NAME["DBN"].make(visible=Signs(), epochs=12)

    interrupted(net(), 2 * ROWS - 1, checkpoint=tmp_path / "run")
    assert same_model(load(tmp_path / "run").resume(2 * ROWS - 1), net().fit(2 * ROWS - 1))


def test_the_users_stage_is_left_as_it_was():
    class Counter(Stage):
        updates = 0

        def adjust_model(self, learner, batch):
            self.updates += 1

    runs, stage = [], Counter()
    RBM(3, stages=[stage], epochs=1, batch_size=10).fit(ROWS, callback=runs.append)
    (copy,) = (each for each in runs[0].learner.stages if isinstance(each, Counter))
    assert (stage.updates, copy.updates) == (0, 13)


def test_a_file_never_imports_the_module_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("open(__file__ + '.ran', 'w')\nclass Signs: pass")
    monkeypatch.syspath_prepend(tmp_path)
    own().fit(ROWS).save(path := tmp_path / "model")
    header, arrays = read_archive(path)
    for module, name in ("planted", "Signs"), ("pathlib", "Path"):
        header["hidden"] = {"type": name, "module": module}
        write_archive(path, header, arrays)
        with pytest.raises(ValueError, match=f"{name}.*{module}.*Define or import it"):
            load(path)
    assert "planted" not in sys.modules and not list(tmp_path.glob("*.ran"))


def test_a_class_with_one_of_our_names_does_not_take_its_place(tmp_path):
    mine = type("Spin", (Signs,), {})
    for unit in Spin(), mine():
        RBM(3, hidden=unit, epochs=1).fit(ROWS).save(tmp_path / "model")
        assert type(load(tmp_path / "model").hidden_) is type(unit)


def test_the_manuals_examples_train_score_save_and_load(examples, tmp_path):
    names = examples("extending")
    rbm, again, held_out = (names[name] for name in ("rbm", "again", "held_out"))
    assert names["estimate"].method == "exact" and names["estimate"].value > -52  # coins get −54
    assert names["by_hand"] == pytest.approx(names["estimate"].value)
    assert (again.weights_ == 0).mean() == pytest.approx(0.5, abs=0.05)
    assert load("mine.rbm").score(held_out) == rbm.score(held_out) != again.score(held_out)
    x, unit = np.float32([[-2, 0, 1]]), names["Ternary"](0.5)
    odds = np.exp(np.array([-1, 0, 1])[:, None] * x - [[0.5], [0], [0.5]])
    assert unit.log_partition(x) == pytest.approx(np.log(odds.sum(axis=0)).sum())
    drawn = unit.sample(x.repeat(20_000, axis=0), names["Random"](0))
    for state, share in zip((-1, 0, 1), odds / odds.sum(axis=0), strict=True):
        assert (drawn == state).mean(axis=0) == pytest.approx(share, abs=0.015)


@pytest.mark.slow
def test_a_file_from_a_script_opens_wherever_its_classes_are_imported(tmp_path):
    page = (ROOT / "nbs/manual/extending.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert all(len([x for x in block.splitlines() if x]) < 30 for block in blocks)
    (tmp_path / "parts.py").write_text("\n".join(blocks[:4]))
    (tmp_path / "script.py").write_text("\n".join(blocks[:5]))
    opening = "import rbm_nb; print(type(rbm_nb.load('mine.rbm').hidden_).__module__)"

    def run(*arguments):
        where = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
        return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **where)

    assert run("script.py").returncode == 0
    assert "Define or import it" in run("-c", opening).stderr
    assert run("-c", f"import parts; {opening}").stdout == "parts\n"
