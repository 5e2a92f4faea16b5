"""Faults planted in the GPU: the trial steps and `rbm-nb check-gpu` must notice each one."""

import numpy as np
import pytest
from models import same_model

import rbm_nb
from rbm_nb import RBM
from rbm_nb.api import command
from rbm_nb.api.command import cases, main
from rbm_nb.base import _gpu, _gpu_trial
from rbm_nb.base.arrays import get_device


@pytest.fixture
def untried():
    yield _gpu_trial._disagreement.cache_clear()
    _gpu_trial._disagreement.cache_clear()


def kernel_with(name, fault):
    """A stand-in for `_gpu.kernel` in which `name` is `fault(the sound kernel, *arguments)`."""
    sound = _gpu.kernel
    return lambda asked: (lambda *a: fault(sound(name), *a)) if asked == name else sound(asked)


def no_graphs(*_):
    raise RuntimeError("cudaErrorNotSupported")


def rough(a, b, sound=_gpu.matmul):
    return sound(*(x.astype(np.float16).astype(np.float32) for x in (a, b)))


def stale(kernel, x, key, count):
    return kernel(x, key, key)


FAULTS = {
    "replay does nothing": (_gpu.Graph, "launch", lambda _: None, "recorded steps"),
    "replay does too much": (
        _gpu.Graph,
        "launch",
        lambda graph: [graph._graph.launch() for _ in range(2)],
        "recorded steps",
    ),
    "capture fails": (_gpu, "_record", no_graphs, "cudaErrorNotSupported"),
    "updates are lost": (_gpu, "add_three", lambda *_: True, "weights after"),
    "products are rough": (_gpu, "matmul", rough, "products"),
    "draws repeat": (_gpu, "kernel", kernel_with("bernoulli_logit", stale), "draws of recorded"),
    "draws are biased": (
        _gpu,
        "kernel",
        kernel_with("bernoulli_logit", lambda kernel, x, *words: kernel(x + 0.5, *words)),
        "draws of recorded",
    ),
    "a kernel gives NaN": (
        _gpu,
        "kernel",
        kernel_with("logistic", lambda kernel, x: kernel(x) * np.nan),
        "by nan",
    ),
    "a sum is a little off": (
        _gpu,
        "kernel",
        kernel_with("softplus", lambda kernel, x: kernel(x) * 1.001),
        "sum of each row",
    ),
}


@pytest.mark.gpu
@pytest.mark.parametrize("owner, name, fault, reason", FAULTS.values(), ids=FAULTS)
def test_auto_falls_back_from_a_faulty_gpu(owner, name, fault, reason, monkeypatch, untried, rows):
    monkeypatch.setattr(owner, name, fault)
    auto, cpu = (RBM(4, epochs=2, random_state=0, device=d).fit(rows) for d in ("auto", "cpu"))
    assert auto.settings_["device"].value == "cpu" and reason in auto.settings_["device"].reason
    assert same_model(auto, cpu)
    with pytest.raises(RuntimeError, match=f"{reason}.*check-gpu"):
        get_device("gpu")


def test_the_cases_cover_every_model():
    models = {name for name in rbm_nb.__all__ if hasattr(getattr(rbm_nb, name), "save")}
    assert {type(case.model).__name__ for case in cases()} == models


def test_the_command_fails_with_the_reason_if_there_is_no_gpu(monkeypatch, capsys):
    monkeypatch.setattr(_gpu, "problem", lambda: "cupy is not installed.")
    assert main(["check-gpu"]) == 1
    report = capsys.readouterr().out
    assert "FAILED Trial steps" in report and "cupy is not installed." in report
    assert f"numpy {np.__version__}" in report


@pytest.mark.gpu
@pytest.mark.parametrize(
    "owner, name, fault, detail",
    [
        (*FAULTS["replay does nothing"][:3], "merit"),
        (_gpu, "kernel", kernel_with("softplus", lambda kernel, x: kernel(x) * 1.1), "gap"),
        (*FAULTS["capture fails"][:3], "RuntimeError at _gpu.py"),
    ],
)
def test_the_command_names_a_model_that_fails(owner, name, fault, detail, monkeypatch, capsys):
    assert get_device("auto").name == "gpu"  # the fault comes too late for the trial steps
    some = [case for case in cases() if str(case) == "DBM, binary"]
    monkeypatch.setattr(command, "cases", lambda: some)
    monkeypatch.setattr(owner, name, fault)
    assert main(["check-gpu"]) == 1
    *_, line, benchmark, total = capsys.readouterr().out.splitlines()
    assert line.startswith("FAILED DBM, binary") and detail in line
    assert "CD-1" in benchmark and total.endswith("of 4 checks passed.")
