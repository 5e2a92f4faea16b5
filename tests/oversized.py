"""Requests to every model that need 2 GB or more, and a cap of 1 GB to make them under."""

import inspect
import os
from functools import partial
from pathlib import Path

import numpy as np
from models import BY_NAME, MODELS, ROWS
from scipy import sparse

from rbm_nb import RBM

SPARSE_SHAPES = (130, 10**9), (130, 2 * 10**6), (10**9, 12)


def cap_memory():
    import resource

    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 10**9, mapped + 10**9))


def requests():
    """A label, the argument that the refusal must name, and the call."""
    for example in MODELS:
        name, usual, model = example.name, example.settings["n_hidden"], example.fit()
        layers = isinstance(usual, tuple)
        for size in [(10**7, 2), (5, 10**7), (20_000, 20_000)] if layers else [10**7]:
            yield f"{name}({size})", "n_hidden", partial(example.fit, None, {"n_hidden": size})
        if "n_chains" in model.get_params():
            yield f"{name} chains", "n_chains", partial(example.fit, None, {"n_chains": 10**8})
        for shape in [] if name == "RatingsRBM" else SPARSE_SHAPES:
            huge = sparse.coo_array(([1, 1], ([0, 1], [0, 1])), shape)
            yield f"{name} sparse {shape}", "fewer rows or columns", partial(example.fit, huge)
        if hasattr(model, "sample"):
            yield f"{name}.sample", "n=", partial(model.sample, 10**8)
        for method in "log_likelihood", "log_likelihood_bound":
            call = getattr(model, method, None)
            if call and "chains" in inspect.signature(call).parameters:
                for argument, size in {"chains": 10**8, "temperatures": 10**9}.items():
                    anneal = partial(call, example.X, method="ais", **{argument: size})
                    yield f"{name}.{method} {argument}", argument, anneal
        if hasattr(model, "generate"):
            yield f"{name}.generate", "n_frames", partial(model.generate, ROWS, 10**8)
    many = np.tile(ROWS.astype(np.uint8), (1000, 1))
    wide = RBM.from_parameters(np.zeros((12, 10_000)), np.zeros(12), np.zeros(10_000))
    yield "RBM.transform", "rows", partial(wide.transform, many)
    yield "RBM batch", "batch_size", partial(RBM(10_000, batch_size=10**5).fit, many)
    settings = {"n_hidden": (100, 2), "pretraining": {"batch_size": 10**12}}
    broad = sparse.eye_array(10**4, 10**4, format="csr")
    yield "pretraining", "batch_size", partial(BY_NAME["DBNAutoencoder"].fit, broad, settings)
    yield "DBN features", "n_hidden", partial(BY_NAME["DBN"].fit, many, {"n_hidden": (10_000, 2)})
