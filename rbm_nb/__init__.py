"""Restricted Boltzmann Machines: the code of a course, as a library.

Every module below this one is exported from a notebook in nbs/.
"""

__version__ = "0.1.0"

from .api.classifier import RBMClassifier
from .api.dbn import DBN
from .api.fine_tuned import DBNAutoencoder, DBNClassifier
from .api.rbm import RBM, load
from .base import datasets

__all__ = ["DBN", "DBNAutoencoder", "DBNClassifier", "RBM", "RBMClassifier", "datasets", "load"]
