"""The data of the two published studies."""

from multimix.datasets.children import make_children
from multimix.datasets.prostate import load_prostate

__all__ = ["load_prostate", "make_children"]
