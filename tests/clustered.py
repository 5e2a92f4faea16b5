"""Rows from a few random prototypes, with the truth about them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp

FLIP, NOISE, LETTERS = 0.02, 0.3, np.array(list("abcd"))


@dataclass(frozen=True)
class Source:
    """`kind` is "binary", "real" or "categorical". One seed gives one set of prototypes."""

    kind: str
    clusters: int
    columns: int
    seed: int = 0

    @property
    def shares(self):
        falling = np.linspace(3, 1, self.clusters)
        return np.array(
            {2: [0.85, 0.15], 3: [0.6, 0.3, 0.1]}.get(self.clusters, falling / sum(falling))
        )

    @property
    def prototypes(self):
        rng = np.random.default_rng([self.seed, self.clusters, self.columns])
        shape = self.clusters, self.columns
        if self.kind == "real":
            return rng.normal(size=shape)
        return rng.integers(2 if self.kind == "binary" else len(LETTERS), size=shape)

    def rows(self, n=300, draw=0):
        """`n` shuffled rows, in the shares exactly. Another `draw` gives fresh ones."""
        rng = np.random.default_rng([self.seed, draw])
        counts = np.diff(np.round(n * self.shares.cumsum()), prepend=0).astype(int)
        clean = rng.permutation(self.prototypes.repeat(counts, axis=0))
        if self.kind == "real":
            return clean + rng.normal(0, NOISE, clean.shape)
        flipped = rng.random(clean.shape) < FLIP
        if self.kind == "binary":
            return (clean ^ flipped).astype(np.float32)
        codes = np.where(flipped, rng.integers(len(LETTERS), size=clean.shape), clean)
        return pd.DataFrame(LETTERS[codes]).astype(pd.CategoricalDtype(LETTERS))

    def distances(self, rows):
        rows = np.asarray(rows)
        if self.kind == "categorical":
            return np.stack([(rows != LETTERS[p]).sum(axis=1) for p in self.prototypes], axis=1)
        return np.stack([((rows - p) ** 2).sum(axis=1) for p in self.prototypes], axis=1)

    def share_error(self, samples):
        """The most by which any prototype's share of the `samples` is out."""
        nearest = self.distances(samples).argmin(axis=1)
        return np.abs(np.bincount(nearest, None, self.clusters) / len(nearest) - self.shares).max()

    def log_likelihood(self, rows):
        """The source's own, for binary rows."""
        flips = self.distances(rows)
        log_p = flips * np.log(FLIP) + (self.columns - flips) * np.log1p(-FLIP)
        return logsumexp(log_p + np.log(self.shares), axis=1).mean()

    def shortfall(self, score):
        """How far `score(fresh rows)` is from the source's log-likelihood, as a fraction of it."""
        fresh = self.rows(1000, draw=1)
        return score(fresh) / self.log_likelihood(fresh) - 1
