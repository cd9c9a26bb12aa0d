"""Starting parameters for a latent cell, from its items' scores and a partition of the rows."""

from collections.abc import Collection, Sequence

import numpy as np

from multimix.cells.base import Arrays
from multimix.cells.latent.items import Item


def leading_axes(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of the second moments of (items, rows), and their vectors."""
    p, n = scores.shape
    basis = np.eye(p)
    if p > 4 * count + 20:  # subspace iteration, whose cost is linear in the items
        basis = np.random.default_rng(0).standard_normal((p, count + 8))
        for _ in range(4):
            basis = np.linalg.qr(scores @ (scores.T @ basis))[0]
        scores = basis.T @ scores
    values, vectors = np.linalg.eigh(scores @ scores.T / n)
    vectors = basis @ vectors[:, ::-1][:, :count]
    return values[::-1][:count].clip(0), vectors * np.where((vectors**3).sum(axis=0) < 0, -1, 1)


def starting_params(
    neutral: Arrays,
    scores: np.ndarray,
    posterior: np.ndarray,
    differing: Collection[str],
    items: Sequence[Item],
) -> Arrays:
    """Principal axes of what the partition leaves. `posterior` is weighted, (rows, components)."""
    params, q = {name: array.copy() for name, array in neutral.items()}, neutral["loading"].shape[2]
    seen, weights = ~np.isnan(scores), posterior.sum(axis=1)
    filled, weights = np.where(seen, scores, 0.0), weights / weights.mean()
    shares = posterior / np.maximum(posterior.sum(axis=1, keepdims=True), 1e-300)
    means = (filled * weights) @ shares / ((seen * weights) @ shares + 1)
    residuals = (filled - means @ shares.T) * seen if "mean" in differing else filled
    variances = np.maximum(residuals**2 @ weights / (seen @ weights + 1e-9), 0.01)
    loadings, loads = np.zeros((len(items), q)), np.array([item.loads for item in items])
    if q:
        standard = residuals * np.sqrt(weights) * (loads / np.sqrt(variances))[:, None]
        values, vectors = leading_axes(standard, q)
        rest = max(
            (seen[loads].mean() * loads.sum() - values.sum()) / max(loads.sum() - q, 1), 0.02
        )
        loadings = vectors * np.sqrt(np.maximum(values - rest, 0.01) * variances[:, None])
        loadings *= loads[:, None]
    variances = np.maximum(variances - (loadings**2).sum(axis=1), 0.05 * variances)
    # A yes-or-no item has a variance of 1, so its other parameters grow to match.
    binary = np.array([item.n_segments == 2 for item in items])
    stretch = np.where(binary, 1 / np.sqrt(variances + 0.2), 1.0)
    params["variance"][:] = np.where(binary, 1.0, variances)
    params["loading"][:] = loadings * stretch[:, None]
    if "mean" in differing:
        params["mean"][:] = means.T * stretch
    elif "trait_mean" in differing:
        located = np.linalg.lstsq(loadings, means, rcond=None)[0].T
        params["mean"][:] = params["loading"][0] @ located.mean(axis=0)
        params["trait_mean"][:] = (located - located.mean(axis=0)) / 0.7
        params["loading"] *= 0.7
    return params
