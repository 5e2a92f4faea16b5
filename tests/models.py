"""A small example of every public model, for the tests that all of them must pass."""

from dataclasses import dataclass

import numpy as np

import rbm_nb


def _patterns():
    rng = np.random.default_rng(0)
    patterns = rng.random((3, 12)) < 0.4
    return (patterns[np.arange(130) % 3] ^ (rng.random((130, 12)) < 0.05)).astype(np.float32)


ROWS, LABELS = _patterns(), np.arange(130) % 3
RATINGS = np.column_stack([*np.nonzero(np.ones((30, 12))), 1 + 3 * ROWS[:30].ravel()])
RATINGS = RATINGS.astype(np.float32)
for array in ROWS, LABELS, RATINGS:
    array.flags.writeable = False


@dataclass(frozen=True)
class Example:
    """`methods` take the data, and give numbers."""

    name: str
    settings: dict
    methods: tuple

    def make(self, **settings):
        usual = {"epochs": 2, "batch_size": 10, "random_state": 0, "device": "cpu"}
        return getattr(rbm_nb, self.name)(**usual | self.settings | settings)

    @property
    def X(self):
        return RATINGS if self.name == "RatingsRBM" else ROWS

    @property
    def y(self):
        return LABELS if self.name.endswith("Classifier") else None

    def fit(self, X=None, settings=(), **options):
        return self.make(**dict(settings)).fit(self.X if X is None else X, self.y, **options)

    def resume(self, model, X=None, **options):
        return model.resume(self.X if X is None else X, self.y, **options)

    def held_out(self):
        if self.name == "RatingsRBM":
            return RATINGS[:24] + np.float32([100, 0, 0])
        return ROWS[:20] if self.y is None else (ROWS[:20], LABELS[:20])

    def outputs(self, model, X=None):
        X = self.X if X is None else X
        return {name: np.asarray(getattr(model, name)(X), float) for name in self.methods}


_BRIEF = {"pretraining": {"epochs": 5, "batch_size": 10}}
MODELS = [
    Example("RBM", {"n_hidden": 4}, ("transform", "reconstruct", "score_samples")),
    Example("RBMClassifier", {"n_hidden": 4}, ("predict", "predict_proba")),
    Example("DBN", {"n_hidden": (5, 3)}, ("transform",)),
    Example("DBNClassifier", {"n_hidden": (5, 3), **_BRIEF}, ("predict", "predict_proba")),
    Example("DBNAutoencoder", {"n_hidden": (5, 2), **_BRIEF}, ("transform", "reconstruct")),
    Example("DBM", {"n_hidden": (5, 3)}, ("transform", "reconstruct", "score")),
    Example("ReplicatedSoftmax", {"n_hidden": 4}, ("transform", "score_samples")),
    Example("RatingsRBM", {"n_hidden": 4, "store_users": True}, ("predict", "predict_proba")),
    Example("ConditionalRBM", {"n_hidden": 4, "order": 2}, ("predict", "transform", "score")),
]
BY_NAME = {example.name: example for example in MODELS}


def parameters(model):
    """Every fitted weight and bias, in one vector."""
    names = [name for name in sorted(vars(model)) if name.endswith("_")]
    names = [name for name in names if any(word in name for word in ("weight", "bias", "past_to"))]
    values = [getattr(model, name) for name in names]
    return np.concatenate([a.ravel() for v in values for a in (v if isinstance(v, list) else [v])])


def same_model(first, second):
    return np.array_equal(parameters(first), parameters(second))
