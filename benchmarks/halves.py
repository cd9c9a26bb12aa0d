"""Public tables for the discretizer and the imputer, in two halves that were fixed beforehand."""

import numpy as np
from tables import FIRST_SET, SECOND_SET, from_keel, from_rdatasets

MOST_ROWS = 1000
_KEEL = "australian bands bupa contraceptive crx german heart magic phoneme saheart segment vehicle"
_TABLES = {
    **{name: from_keel(name) for name in _KEEL.split()},
    "ecoli": from_keel("ecoli1", "imbalanced"),
    "yeast": from_keel("yeast1", "imbalanced"),
    "page blocks": from_keel("page-blocks0", "imbalanced"),
    "haberman": from_keel("haberman", "imbalanced"),
    **{
        name: FIRST_SET[name]
        for name in (
            "prostate",
            "wine",
            "penguins",
            "breast cancer",
            "athletes",
            "glass",
            "pima",
            "olive oils",
        )
    },
    **{name: SECOND_SET[name] for name in ("cars", "colleges", "students", "possums")},
    "pbc": from_rdatasets("survival", "pbc", "hepato", ["id", "time", "status", "trt"]),
    "rotterdam": from_rdatasets(
        "survival", "rotterdam", "death", ["pid", "rtime", "recur", "dtime"]
    ),
    "credit": from_rdatasets("modeldata", "credit_data", "Status"),
    "churn": from_rdatasets("modeldata", "mlc_churn", "churn", ["state"]),
    "labour": from_rdatasets("carData", "Mroz", "lfp", ["lwg"]),
    "swiss labour": from_rdatasets("AER", "SwissLabor", "participation"),
    "car seats": from_rdatasets("ISLR", "Carseats", "ShelveLoc"),
    "mortgages": from_rdatasets("AER", "HMDA", "deny"),
}
_NAMES = sorted(_TABLES)
HALVES = {"developed on": _NAMES[0::2], "held out": _NAMES[1::2]}


def load(name):
    """The columns that vary, and the label, for at most 1,000 rows."""
    X, label = _TABLES[name]()
    rows = np.sort(np.random.default_rng(0).permutation(len(X))[:MOST_ROWS])
    X, label = (part.iloc[rows].reset_index(drop=True) for part in (X, label))
    return X.loc[:, X.nunique() > 1], label
