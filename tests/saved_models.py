"""Run this file once for a new format. It saves every model, and records what each one gives."""

import json
from pathlib import Path

import numpy as np
from interrupts import interrupted
from models import MODELS

from rbm_nb import load
from rbm_nb.base._files import FORMAT

SAVED = Path(__file__).parent / "saved"


def results(example, model):
    """The first few of each output; and again at the end of training, if that can be resumed."""

    def now():
        return {name: np.ravel(a)[:12].tolist() for name, a in example.outputs(model).items()}

    found = {"saved": now()}
    if not model._progress.finished or example.name == "RBM":
        example.resume(model)
        found["resumed"] = now()
    return found


if __name__ == "__main__":
    (folder := SAVED / f"format_{FORMAT}").mkdir()  # a released format is never written again
    recorded = {}
    for example in MODELS:
        path = folder / f"{example.name}.rbm"
        epochs = 20 if example.name == "RatingsRBM" else 5
        interrupted(example.make(epochs=epochs), example.X, example.y).save(path)
        recorded[example.name] = results(example, load(path))
    (folder / "results.json").write_text(json.dumps(recorded) + "\n")
