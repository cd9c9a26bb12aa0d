"""A multinomial logit for the true cluster, fitted to the assigned one (Vermunt 2010)."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from multimix.data.covariates import infer_covariates, raw_terms
from multimix.data.schema import Covariates
from multimix.inference.significance import critical_value, f_tail, wald_tail
from multimix.inference.three_step.assignment import Assignment

PRIOR_SD = 3.0  # of any log odds ratio between two clusters, for two levels or two SDs
_TRUSTED_ROWS = 100.0  # behind a coefficient, for its variance to be wholly design-based


class _Fit(NamedTuple):
    coefficients: np.ndarray  # (clusters but the first, terms)
    chances: np.ndarray  # (rows, clusters), given the predictors
    posterior: np.ndarray  # (rows, clusters), given the assigned cluster too
    objective: float


def _precision(covariates: Covariates, n_clusters: int, prior_sd: float) -> np.ndarray:
    """It treats all clusters alike, and all levels, so that no choice of reference matters."""
    owners, steps = np.array(covariates.term_owners, dtype=object), covariates.term_steps
    is_number = np.isin(covariates.term_names, [str(c.name) for c in covariates.schema.numeric])
    siblings = (owners[:, None] == owners) & ~is_number & ~is_number[:, None]
    by_term = np.linalg.inv((np.eye(len(owners)) + siblings) / 2) * np.where(
        is_number, 2 * steps**2, 1
    )
    by_term = np.pad(by_term, (1, 0))
    by_term[0, 0] = 0.1
    return np.kron(np.linalg.inv((np.eye(n_clusters - 1) + 1) / 2), by_term) / prior_sd**2


class _Logit:
    def __init__(
        self, z: np.ndarray, assignment: Assignment, errors: np.ndarray, precision: np.ndarray
    ) -> None:
        self.z, self.assigned, self.design = z, assignment.assigned, assignment.design
        self.errors, self.precision = errors, precision
        self.fit = self._at(np.zeros((len(errors) - 1, z.shape[1])))
        for _ in range(200):
            slope = self.design.weights @ self.scores() - precision @ self.fit.coefficients.ravel()
            step = np.linalg.lstsq(self.information(self.design.weights), slope, rcond=None)[0]
            trials = (
                self._at(self.fit.coefficients + step.reshape(-1, z.shape[1]) / 2**n)
                for n in range(20)
            )
            self.fit = next(
                (fit for fit in trials if fit.objective >= self.fit.objective), self.fit
            )
            if step @ slope < 1e-10:
                break

    def _at(self, coefficients: np.ndarray) -> _Fit:
        chances = softmax(np.pad(self.z @ coefficients.T, ((0, 0), (1, 0))), axis=1)
        joint, flat = chances * self.errors.T[self.assigned] + 1e-300, coefficients.ravel()
        objective = (
            self.design.weights @ np.log(joint.sum(axis=1)) - flat @ self.precision @ flat / 2
        )
        return _Fit(coefficients, chances, joint / joint.sum(axis=1, keepdims=True), objective)

    def _by_term(
        self, by_cluster: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        return (by_cluster[:, 1:, None] * self.z[rows, None]).reshape(
            len(by_cluster), len(self.precision)
        )

    def scores(self) -> np.ndarray:
        return self._by_term(self.fit.posterior - self.fit.chances)

    def information(self, weights: np.ndarray) -> np.ndarray:
        """The expected one, with the prior's."""
        chances, information = self.fit.chances, self.precision.copy()
        for column in self.errors.T:
            assigned = chances @ column + 1e-300
            scores = self._by_term(chances * (column / assigned[:, None] - 1))
            information += (scores.T * (weights * assigned)) @ scores
        return information

    def error_slopes(self) -> np.ndarray:
        """(true, assigned, coefficients): the total score's derivatives in the error rates."""
        slopes, identity = (
            np.zeros((*self.errors.shape, len(self.precision))),
            np.eye(len(self.errors)),
        )
        for k, s in np.ndindex(self.errors.shape):
            rows = self.assigned == s
            chances = self.fit.chances[rows]
            pull = (
                self.design.weights[rows] * chances[:, k] / (chances @ self.errors[:, s] + 1e-300)
            )
            slopes[k, s] = pull @ self._by_term(identity[k] - self.fit.posterior[rows], rows)
        return slopes


def _covariance(logit: _Logit, assignment: Assignment) -> np.ndarray:
    design, scores = assignment.design, logit.scores()
    inverse = np.linalg.pinv(logit.information(design.weights), hermitian=True)
    known, full = (
        design.covariance(s)
        for s in (scores, scores + assignment.through_errors(logit.error_slopes()))
    )
    meat = logit.information(design.squares)
    if design.is_sampled or design.groups is not None:
        # A sandwich collapses for a rare level, so it gets the say that its number of rows earns.
        parts = (design.squares * logit.fit.chances[:, 1:].T)[:, None] * (logit.z**2).T
        rows = (parts.sum(axis=2) ** 2 / np.maximum((parts**2).sum(axis=2), 1e-300)).ravel()
        trust = np.sqrt(np.minimum(rows / _TRUSTED_ROWS, 1))
        doubt = np.sqrt(1 - trust**2)
        meat = (known + logit.precision) * np.outer(trust, trust) + meat * np.outer(doubt, doubt)
    values, vectors = np.linalg.eigh(inverse @ (meat + full - known) @ inverse)
    return vectors * np.abs(values) @ vectors.T


def odds_ratios(
    assignment: Assignment, predictors: pd.DataFrame, reference: int, level: float, prior_sd: float
) -> pd.DataFrame:
    design, count = assignment.design, assignment.n_clusters
    covariates = infer_covariates(predictors, design.weights)
    terms = raw_terms(covariates, predictors, len(predictors)) - covariates.center
    # Fitted in usual steps of each term, so that their units do not matter.
    steps = np.append(1, covariates.term_steps)
    z, width = np.column_stack([np.ones(len(terms)), terms]) / steps, len(steps)
    precision = _precision(covariates, count, prior_sd) / np.outer(*[np.tile(steps, count - 1)] * 2)
    logit, naive = (
        _Logit(z, assignment, errors, precision) for errors in (assignment.errors, np.eye(count))
    )
    covariance, flat = _covariance(logit, assignment), logit.fit.coefficients.ravel()
    critical, owners, rows = critical_value(level, design.df), [None, *covariates.term_owners], []
    for at, term in enumerate(covariates.term_names, 1):
        tested = np.flatnonzero(np.tile([owner == owners[at] for owner in owners], count - 1))
        wald = flat[tested] @ np.linalg.pinv(covariance[np.ix_(tested, tested)]) @ flat[tested]
        for cluster in (k for k in range(count) if k != reference):
            contrast = (
                np.kron((np.eye(count)[cluster] - np.eye(count)[reference])[1:], np.eye(width)[at])
                / steps[at]
            )
            estimate, se = contrast @ flat, math.sqrt(contrast @ covariance @ contrast)
            logs = [
                estimate,
                estimate - critical * se,
                estimate + critical * se,
                contrast @ naive.fit.coefficients.ravel(),
            ]
            ratios = dict(
                zip(
                    ("odds_ratio", "lower", "upper", "naive"),
                    np.exp(np.clip(logs, -700, 700)),
                    strict=True,
                )
            )
            rows.append(
                {"predictor": owners[at], "term": term, "cluster": cluster, "reference": reference}
                | ratios
                | {"se": se, "p_value": f_tail((estimate / se) ** 2, 1, design.df)}
                | {
                    "wald": wald,
                    "df": len(tested),
                    "p_predictor": wald_tail(wald, len(tested), design.df),
                }
            )
    return pd.DataFrame(rows)
