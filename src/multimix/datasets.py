"""The data of the two published studies."""

from multimix.data.bundled import load_prostate
from multimix.data.generators import make_children

__all__ = ["load_prostate", "make_children"]
