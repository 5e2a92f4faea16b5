"""Does a change leave every model's results as they were?

    python tests/benchmarks/same_results.py record FILE     before the change
    python tests/benchmarks/same_results.py compare FILE    after it, on the same machine

Each case is a seeded fit. Its weights, outputs, history and `settings_` must agree to the last bit.
"""

import json
import sys
import warnings
from hashlib import sha256
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import numpy as np
import pandas as pd
from models import BY_NAME, LABELS, MODELS, ROWS, parameters

from rbm_nb import RBM
from rbm_nb.guide.learning_rate import Piecewise

rng = np.random.default_rng(0)
REALS = 3 * ROWS[:, :5] + rng.normal(size=(130, 5))
TABLE = pd.DataFrame(REALS).add_prefix("c").assign(kind=np.array(list("abc"))[LABELS])
GAPPY = np.where(rng.random(ROWS.shape) < 0.1, np.nan, ROWS)
WIDE = (rng.random((3, 60)) < 0.5)[LABELS] ^ (rng.random((130, 60)) < 0.02)
NOISE = rng.random((130, 12)) < 0.3


def pause(run):
    if run.steps >= 50:
        run.stop()


def cases():
    """A name, a fitted model, and the example and rows that give its outputs."""
    for example in MODELS:
        name, long = example.name, {"epochs": 60 if example.name == "RatingsRBM" else 12}
        yield name, example.fit(None, long), example, None
        auto = {"batch_size": "auto", "n_hidden": "auto", "epochs": 4}
        yield f"{name}, auto", example.fit(None, auto), example, None
        given = long | {"learning_rate": 0.02, "momentum": 0.5, "weight_decay": 0.01}
        yield f"{name}, given", example.fit(None, given), example, None
        held_out = example.held_out()
        yield f"{name}, validated", example.fit(None, long, validation=held_out), example, None
        yield f"{name}, paused", (paused := example.fit(None, long, callback=pause)), example, None
        yield f"{name}, resumed", example.resume(paused), example, None
        if "visible" in example.make().get_params():
            yield f"{name}, table", example.fit(TABLE, long), example, TABLE
        if name in ("RBM", "DBN", "DBM"):
            yield f"{name}, clusters", example.fit(WIDE, long), example, WIDE
    for name, more in [
        ("DBN", {"labels": LABELS}),
        ("RBMClassifier", {"unlabeled": ROWS[:40]}),
        ("DBNClassifier", {"unlabeled": ROWS[:40]}),
    ]:
        yield f"{name}, more", BY_NAME[name].fit(**more), BY_NAME[name], None
    for name, X, settings in [
        ("DBNClassifier", NOISE, {}),
        ("DBNAutoencoder", ROWS, {"pretraining": False}),
        ("RatingsRBM", None, {"by": "user"}),
        ("RBMClassifier", TABLE, {"objective": "generative"}),
        ("DBM", NOISE, {"n_hidden": (5, 4, 3), "gibbs_steps": Piecewise([1, 2], [1])}),
        ("RBM", ROWS, {"recipe": "guide", "epochs": 20}),
        ("RBM", ROWS, {"method": "tempering", "sparsity_target": 0.2, "l1_decay": 1e-3}),
        ("RBM", ROWS, {"method": "fpcd", "max_norm": 0.5, "hidden": "spin"}),
        ("RBM", GAPPY, {"missing": "impute", "epochs": 10}),
        ("RBM", GAPPY, {"missing": "mask", "epochs": 10}),
        ("RBM", TABLE, {"epochs": 6, "tune": True}),
        ("RBM", ROWS, {"epochs": "auto", "batch_size": "auto", "method": "pcd"}),
    ]:
        rows = None if X is GAPPY else X
        yield f"{name}, {settings}", BY_NAME[name].fit(X, settings), BY_NAME[name], rows
    example, rbm = BY_NAME["RBM"], RBM(4, epochs=9, tune=True, random_state=0)
    yield "tuned, validated", rbm.fit(ROWS, LABELS, validation=ROWS[:30]), example, None
    yield "a sequel", rbm.resume(ROWS, 3, validation=ROWS[:30]), example, None
    yield "altered", rbm.set_params(momentum=0.5).resume(ROWS, 3, validation=ROWS), example, None
    rbm.set_params(tune="auto").partial_fit(ROWS[:50]).partial_fit(ROWS[50:], LABELS[50:])
    yield "chunks", rbm, example, None
    yield "longer", rbm.fit(ROWS).set_params(epochs=12).resume(ROWS), example, None
    yield "a stream", RBM(4, random_state=0).partial_fit(WIDE).partial_fit(WIDE), example, WIDE


def digest(values):
    return sha256(np.asarray(values, float).tobytes()).hexdigest()[:12]


def described(model, example, X):
    outputs = {
        name: getattr(model, name)(example.X if X is None else X) for name in example.methods
    }
    found = {"parameters": digest(parameters(model)), "trials": repr(getattr(model, "trials_", 0))}
    found |= {
        k: digest(v.select_dtypes("number") if hasattr(v, "iloc") else v)
        for k, v in outputs.items()
    }
    found |= {f"history: {k}": digest(v) for k, v in model.history_.items() if k != "seconds"}
    return found | {f"setting: {k}": repr(choice) for k, choice in model.settings_.items()}


if __name__ == "__main__":
    action, path = sys.argv[1], Path(sys.argv[2])
    with warnings.catch_warnings(action="ignore"):
        now = {name: described(*case) for name, *case in cases()}
    if action == "record":
        path.write_text(json.dumps(now, indent=1))
    differences = [
        f"{name}, {key}: {before.get(key)} became {now[name].get(key)}"
        for name, before in json.loads(path.read_text()).items()
        for key in sorted({*before, *now[name]})
        if before.get(key) != now[name].get(key)
    ]
    print(*differences, f"{len(now)} fits, {len(differences)} differences", sep="\n")
    sys.exit(bool(differences))
