"""Run this file once for a new format. It saves every model, and records what each one gives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from interrupts import interrupted
from models import MODELS

from rbm_nb import RBM, load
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


def table():
    """Columns that need a curve, a step, a spike, categories and a twin."""
    rng = np.random.default_rng(0)
    x, grade = rng.normal(size=120), np.arange(120) % 5
    columns = {"size": np.exp(x), "age": (40 + 3 * x + rng.normal(size=120)).astype(int)}
    columns |= {
        "paid": np.maximum(x + rng.normal(size=120), 0),
        "grade": np.array([*"abcde"])[grade],
    }
    return pd.DataFrame(columns | {"points": 5 - grade})


def table_results(model):
    rows = table()[:6]
    filled = model.impute(rows.assign(size=np.nan))["size"]
    return {"scores": model.score_samples(rows).tolist(), "filled": filled.tolist()}


if __name__ == "__main__":
    (folder := SAVED / f"format_{FORMAT}").mkdir()  # a released format is never written again
    recorded = {}
    for example in MODELS:
        path = folder / f"{example.name}.rbm"
        epochs = 20 if example.name == "RatingsRBM" else 5
        interrupted(example.make(epochs=epochs), example.X, example.y).save(path)
        recorded[example.name] = results(example, load(path))
    RBM(3, epochs=20, random_state=0).fit(table()).save(folder / "table.rbm")
    recorded["table"] = table_results(load(folder / "table.rbm"))
    (folder / "results.json").write_text(json.dumps(recorded) + "\n")
