"""Means and shares by cluster and arm: least squares with the BCH weights."""

import numpy as np

from multimix.data.outcomes import Sample
from multimix.inference.three_step.assignment import Assignment
from multimix.inference.three_step.estimates import Cells, Estimates


def group_means(assignment: Assignment, sample: Sample, y: np.ndarray, is_share: bool) -> Estimates:
    """For each arm's clusters in turn, at the mean of the covariates."""
    seen, count, arms = sample.included & ~np.isnan(y), assignment.n_clusters, sample.indicators
    weights, y = assignment.design.weights * seen, np.where(seen, y, 0.0)
    total, width = max(weights.sum(), 1e-300), sample.n_arms * count
    terms = (sample.terms - weights @ sample.terms / total) * seen[:, None]
    members = (arms[:, :, None] * assignment.corrected[:, None]).reshape(-1, width) * seen[:, None]
    regressors = np.hstack([members, terms])
    normal = np.diag(np.append(weights @ members, np.zeros(terms.shape[1])))
    normal[width:] = (terms.T * weights) @ regressors
    normal[:width, width:] = normal[width:, :width].T
    inverse = np.linalg.pinv(normal, 1e-12, True)
    fitted = inverse @ (weights * y @ regressors)
    explained = terms @ fitted[width:]

    def equations(cluster: int) -> np.ndarray:
        residuals = (y - arms @ fitted[cluster:width:count] - explained) * seen
        rows = np.hstack([arms, terms]) * residuals[:, None]
        return rows @ inverse[[*range(cluster, width, count), *range(width, len(normal))], :width]

    known, from_errors = assignment.influence(equations)
    cells = Cells(sample.arm * count + assignment.assigned, y, seen.astype(float))
    present = (np.bincount(cells.cell, weights, width) > 0) & (np.diag(normal)[:width] > 0)
    return Estimates(
        "share" if is_share else "mean",
        np.where(present, fitted[:width], np.nan),
        assignment.design,
        cells,
        regressors @ inverse[:, :width],
        known + explained[:, None] / total,  # the covariates' mean is estimated too
        from_errors,
    )
