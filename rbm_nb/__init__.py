"""Restricted Boltzmann Machines: the code of a course, as a library.

Every module below this one is exported from a notebook in nbs/.
"""

__version__ = "0.1.0"

from .api.classifier import RBMClassifier
from .api.rbm import RBM, load
from .api.replicated_softmax import ReplicatedSoftmax
from .base import datasets

__all__ = ["RBM", "RBMClassifier", "ReplicatedSoftmax", "datasets", "load"]
