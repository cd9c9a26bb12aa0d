"""The Multimix likelihood and EM step, a row at a time, as the papers state them.

It shares no code with the kernels. Every default family is one case of a single cell: a joint
table of levels, with a normal distribution for each combination.
"""

import itertools
import math

import numpy as np
from scipy import stats
from scipy.special import log_softmax, logsumexp, ndtr


def as_general(cell, params):
    """(probability (K, combinations), mean (K, combinations, p), covariance (K, p, p))."""
    k, p = cell.n_components, len(cell.numeric)
    probability = params.get("probability", np.ones(k)).reshape(k, -1)
    mean = params.get("mean", np.empty(0)).reshape(k, probability.shape[1], p)
    covariance = params.get("covariance", params.get("variance", np.empty(0))).reshape(k, p, p)
    return probability, mean, covariance


def cell_terms(cell, params, table, row, k):
    """For each combination of levels: log joint density, filled-in values, their covariance."""
    probability, mean, covariance = (array[k] for array in as_general(cell, params))
    codes = [table[column][row] for column in cell.categorical]
    x = np.array([table[column][row] for column in cell.numeric])
    seen = ~np.isnan(x)
    oo, mo, mm = np.ix_(seen, seen), np.ix_(~seen, seen), np.ix_(~seen, ~seen)
    slopes = covariance[mo] @ np.linalg.inv(covariance[oo])
    residual = np.zeros_like(covariance)
    residual[mm] = covariance[mm] - slopes @ covariance[mo].T
    logs, filled = np.log(probability), np.tile(x, (len(probability), 1))
    combinations = itertools.product(*(range(len(c.levels)) for c in cell.categorical))
    for at, levels in enumerate(combinations):
        if any(code not in (-1, level) for code, level in zip(codes, levels, strict=True)):
            logs[at] = -np.inf
        elif seen.any():
            logs[at] += stats.multivariate_normal.logpdf(x[seen], mean[at, seen], covariance[oo])
        filled[at, ~seen] = mean[at, ~seen] + slopes @ (x[seen] - mean[at, seen])
    return logs, filled, residual


def _poisson(count, params, k):
    return count * math.log(params["rate"][k]) - params["rate"][k] - math.lgamma(count + 1)


def _negative_binomial(count, params, k):
    mean, dispersion = params["rate"][k], params["dispersion"][k]
    rising = sum(math.log1p(dispersion * i) for i in range(int(count)))
    decay = (count + 1 / dispersion) * math.log1p(dispersion * mean)
    return rising + count * math.log(mean) - decay - math.lgamma(count + 1)


COUNTS = {"poisson": _poisson, "negative_binomial": _negative_binomial}
GENERAL = ("categorical", "univariate", "normal", "location")


def latent_knots(item, shape):
    """Widths from the polynomial, then a fixed weighted mean and spread."""
    given = item.constants[:-2].reshape(item.n_segments, -1)
    knots = np.append(0, np.exp(given[1:-1, 1] + given[1:-1, 2:] @ shape).cumsum())
    weights = item.shares[1:] + item.shares[:-1]
    knots -= np.average(knots, weights=weights)
    if len(knots) > 1:
        knots *= item.constants[-1] / np.sqrt(np.average(knots**2, weights=weights))
    return np.concatenate([[-np.inf], knots + item.constants[-2], [np.inf]])


def latent_log_density(cell, params, table, row, k):
    """Mendell and Elston's updates on the items' full covariance, with no use of the traits."""
    loading = params["loading"][k]
    mean = params["mean"][k] + loading @ params["trait_mean"][k]
    if "effect" in params:
        mean = mean + params["effect"][k] @ table.adjuster_terms[:, row]
    covariance = np.exp(params["trait_log_variance"][k]) * loading @ loading.T
    covariance, total = covariance + np.diag(params["variance"][k]), 0.0
    for j, item in enumerate(cell.items):
        stored = table[item.column][row]
        if not 0 <= stored < len(item.lookup) or (s := item.lookup[int(stored)]) < 0:
            continue
        (low, high), sd = (
            latent_knots(item, params["shape"][k, j])[s : s + 2],
            covariance[j, j] ** 0.5,
        )
        if item.exact[s]:
            seen, left = low + stored % 1 * (high - low), 0.0
            total += stats.norm.logpdf(seen, mean[j], sd) + np.log(high - low)
        else:
            a, b = (low - mean[j]) / sd, (high - mean[j]) / sd
            seen, left = stats.truncnorm.stats(a, b, mean[j], sd)
            total += np.log(ndtr(b) - ndtr(a) if a < 0 else ndtr(-a) - ndtr(-b))
        slopes = covariance[j] / sd**2
        mean = mean + slopes * (seen - mean[j])
        covariance = covariance - np.outer(slopes, slopes) * (sd**2 - left)
    return total


def cell_log_density(cell, params, table, row, k):
    if cell.family in GENERAL:
        return logsumexp(cell_terms(cell, params, table, row, k)[0])
    if cell.family == "latent":
        return latent_log_density(cell, params, table, row, k)
    (value,) = (table[column][row] for column in cell.columns)
    if np.isnan(value):
        return 0.0
    if cell.family in COUNTS:
        return COUNTS[cell.family](value, params, k)
    # Any other family of one column is held to its own distribution, which is not a kernel.
    return cell.marginal(params, cell.columns[0]).log_density(np.array([value]))[k, 0]


def joint_log_densities(mixture, table):
    """(rows, clusters)."""
    if "coefficient" in mixture.arrays[0]:
        terms = np.vstack([np.ones(table.n_rows), table.whitened_terms])
        joint = log_softmax(terms.T @ mixture.arrays[0]["coefficient"].T, axis=1)
    else:
        joint = np.tile(np.log(mixture.arrays[0]["probability"]), (table.n_rows, 1))
    for cell, params in mixture.cell_arrays():
        for row, k in np.ndindex(joint.shape):
            joint[row, k] += cell_log_density(cell, params, table, row, k)
    return joint


def em_step(cell, params, table, posterior):
    """The textbook M-step for a cell with nothing shared, in the form of `as_general`."""
    probability, mean, covariance = (np.zeros_like(array) for array in as_general(cell, params))
    for k in range(cell.n_components):
        terms = [cell_terms(cell, params, table, row, k) for row in range(table.n_rows)]
        weight = posterior[:, k] * table.weights[: table.n_rows]
        shares = (
            np.array([np.exp(logs - logsumexp(logs)) for logs, _, _ in terms]) * weight[:, None]
        )
        filled, residual = (np.array([term[part] for term in terms]) for part in (1, 2))
        probability[k] = shares.sum(axis=0) / weight.sum()
        mean[k] = np.einsum("rc,rcp->cp", shares, filled) / shares.sum(axis=0)[:, None]
        centered = filled - mean[k]
        scatter = np.einsum("rc,rcp,rcq->pq", shares, centered, centered)
        covariance[k] = (scatter + np.einsum("r,rpq->pq", weight, residual)) / weight.sum()
    return probability, mean, covariance
