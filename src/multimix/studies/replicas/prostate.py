"""Hunt and Jorgensen (1999), from table 5.2 of McLachlan and Peel's Finite Mixture Models."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from multimix.data.source import Source
from multimix.datasets.prostate import load_prostate
from multimix.estimator.mixture import Multimix
from multimix.studies.replicas.comparison import Comparison, near

_TOLERANCE = 0.005
_PUBLISHED = {
    "independent": ([], 55, -11386.265),
    "{sbp, dbp}": ([["sbp", "dbp"]], 57, -11268.723),
    "{bm, wt, hg}, {sbp, dbp}": ([["bm", "wt", "hg"], ["sbp", "dbp"]], 63, -11236.846),
    "{bm, wt, hg, sbp, dbp}": ([["bm", "wt", "hg", "sbp", "dbp"]], 75, -11217.102),
}
_LARGEST = "all but pf, hx, ekg", 127, -11149.173
_CROSS_TABLE = {(0, 3): 252, (0, 4): 21, (1, 3): 21, (1, 4): 181}
_MANY_STARTS = 2000  # the largest model has many local maxima


def reproduce(seed: int) -> Iterator[Comparison]:
    complete = load_prostate().dropna()
    X = complete.loc[:, "age":].assign(sz=np.sqrt(complete.sz), ap=np.log(complete.ap))
    for name, (cells, n_parameters, likelihood) in _PUBLISHED.items():
        model = Multimix(2, cells=cells).fit(X, initial_labels=complete.stage)
        yield near("prostate", f"parameters: {name}", n_parameters, model.n_parameters_, 0)
        yield near(
            "prostate", f"log-likelihood: {name}", likelihood, model.log_likelihood_, _TOLERANCE
        )
        if cells == [["sbp", "dbp"]]:
            # The published table comes from EM's responsibilities, with no pseudo-observation.
            table = model.mixture_.encode(Source(X))
            clusters = model.mixture_.responsibilities(table).argmax(axis=1)
            counts = pd.crosstab(clusters, complete.stage.to_numpy())
            for (cluster, stage), count in _CROSS_TABLE.items():
                quantity = f"stage {stage} patients in cluster {cluster}: {name}"
                yield near("prostate", quantity, count, counts.loc[cluster, stage], 0)

    name, n_parameters, likelihood = _LARGEST
    cell = [column for column in X if column not in ("pf", "hx", "ekg")]
    model = Multimix(2, cells=[cell], n_init=_MANY_STARTS, random_state=seed).fit(X)
    yield near("prostate", f"parameters: {name}", n_parameters, model.n_parameters_, 0)
    row = near(
        "prostate",
        f"log-likelihood, at least: {name}",
        likelihood,
        model.log_likelihood_,
        _TOLERANCE,
    )
    yield row._replace(ok=row.reproduced >= likelihood - _TOLERANCE and not model.floored_columns_)
