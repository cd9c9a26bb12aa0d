"""A points table on a few columns that assigns rows almost as the whole model does.

Columns are added one at a time to a multinomial logit on their bins, which is fitted to the model's
cluster probabilities. Its coefficients are rounded to points. The choice of columns and the points
are both repeated inside each fold, so the agreement is that of rows which took no part in either.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

from multimix.base import progress
from multimix.base.arguments import require_count
from multimix.base.errors import DataError
from multimix.base.levels import level_text
from multimix.base.seeds import as_seed, stream
from multimix.data.columns import Categorical
from multimix.data.schema import Schema
from multimix.data.source import Source
from multimix.discretize.bins import Bins, range_text
from multimix.discretize.rules import quantile_cuts
from multimix.estimator.discretizer import MixtureDiscretizer
from multimix.inference.models import every_row

UNANSWERED = "not answered"
_MOST_ROWS, _MOST_COLUMNS, _FOLDS = 5_000, 25, 5
_MOST_POINTS = 20
_RIDGE = 0.1  # a normal prior with an SD of about 3 on each coefficient
_CLOSE = 0.015  # in agreement, to the best that any number of columns reaches


class _Question(NamedTuple):
    name: Hashable
    answers: list[str]
    cuts: list[float] | None
    levels: Categorical | None

    def codes(self, source: Source, schema: Schema) -> np.ndarray:
        """Each row's answer, with -1 for none."""
        raw = source.column(schema.positions(source)[self.name])
        if self.levels is not None:
            return self.levels.encode(raw, schema.value_labels(self.levels))
        values = raw.numbers.astype(float)
        return np.where(np.isnan(values), -1, np.searchsorted(self.cuts or [], values, "right"))


def _questions(discretizer: MixtureDiscretizer, source: Source) -> list[_Question]:
    schema, questions = discretizer.schema_, []
    for column in (*schema.columns, *(schema.adjusters.schema.columns if schema.adjusters else ())):
        if isinstance(column, Categorical):
            questions.append(
                _Question(column.name, list(map(level_text, column.levels)), None, column)
            )
            continue
        if (bins := discretizer.bins_.get(column.name)) is None:  # an adjuster
            values = source.column(schema.positions(source)[column.name]).numbers
            bins = Bins.ordered(quantile_cuts(np.sort(values[~np.isnan(values)]), 4))
        answers = [range_text(low, high) for _, low, high in bins.intervals()]
        questions.append(_Question(column.name, answers, bins.cuts, None))
    return [question for question in questions if len(question.answers) > 1]


def _coefficients(
    design: np.ndarray, targets: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(start.shape)
        logs = log_softmax(coefficients.T @ design, axis=0)
        slope = design @ ((np.exp(logs) - targets) * weights).T + _RIDGE * coefficients
        return _RIDGE * flat @ flat / 2 - (targets * logs).sum(axis=0) @ weights, slope.ravel()

    options = {"maxiter": 80, "ftol": 1e-6}
    found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)


class _Rule(NamedTuple):
    start: np.ndarray  # each cluster's points before any question
    points: dict[int, np.ndarray]  # by question: (answers and then no answer, clusters)

    def assigned(self, codes: np.ndarray) -> np.ndarray:
        totals = self.start + sum(points[codes[at]] for at, points in self.points.items())
        return totals.argmax(axis=1)


def _rounded(start: np.ndarray, effects: dict[int, np.ndarray]) -> _Rule:
    """Only differences between clusters matter, so each answer gives some cluster no points."""
    lowest = {at: own.min(axis=0) for at, own in effects.items()}
    start = start + sum(lowest.values())
    above = {at: own - lowest[at] for at, own in effects.items()}
    above = {at: own - own.min(axis=1, keepdims=True) for at, own in above.items()}
    unit = max(1e-9, *(own.max() for own in above.values())) / _MOST_POINTS
    return _Rule(
        np.rint((start - start.min()) / unit).astype(int),
        {at: np.rint(own / unit).astype(int) for at, own in above.items()},
    )


def _growing_rules(
    codes: np.ndarray, sizes: list[int], targets: np.ndarray, weights: np.ndarray
) -> Iterator[_Rule]:
    """Rules with one question, then two, and so on. `targets` is (clusters, rows)."""
    design, coefficients = np.ones((1, len(weights))), np.zeros((1, len(targets)))
    coefficients, lookups = _coefficients(design, targets, weights, coefficients), {}

    def promise(at: int) -> float:
        """The gain from a Newton step on this question alone."""
        pull, bend = (
            np.array([np.bincount(codes[at] + 1, row, sizes[at] + 1)[1:] for row in rows])
            for rows in (slopes, bends)
        )
        return float((pull**2 / (bend + 1)).sum())

    while left := [at for at in range(len(sizes)) if at not in lookups]:
        fitted = np.exp(log_softmax(coefficients.T @ design, axis=0))
        slopes, bends = (targets - fitted) * weights, fitted * (1 - fitted) * weights
        at = max(left, key=promise)
        shares = np.bincount(codes[at] + 1, weights, sizes[at] + 1)[1:] + 1e-9
        # No answer counts as the average one. Centered terms converge sooner.
        lookups[at] = np.vstack([np.eye(sizes[at]) - shares / shares.sum(), np.zeros(sizes[at])])
        design = np.vstack([design, lookups[at][codes[at]].T])
        start = np.pad(coefficients, ((0, sizes[at]), (0, 0)))
        coefficients = _coefficients(design, targets, weights, start)
        first, *parts = np.split(coefficients, np.cumsum([1, *(sizes[j] for j in lookups)])[:-1])
        effects = {j: lookups[j] @ part for j, part in zip(lookups, parts, strict=True)}
        yield _rounded(first[0], effects)


@dataclass(frozen=True)
class ShortForm:
    curve: pd.DataFrame  # for each number of columns: the one added, and the agreement
    points: pd.DataFrame  # for each column, answer and cluster; the first rows are the start
    _rule: _Rule
    _questions: list[_Question]
    _schema: Schema

    @property
    def columns(self) -> list[Hashable]:
        return [self._questions[at].name for at in self._rule.points]

    def predict(self, X: Any) -> np.ndarray:
        """The cluster with the most points; a tie goes to the lower number."""
        named = isinstance(X, pd.DataFrame) and self._schema.by_name
        unasked = [n for n in self._schema.names if named and n not in (*self.columns, *X.columns)]
        source = Source(X.reindex(columns=[*X.columns, *unasked]) if named else X)
        codes = {at: self._questions[at].codes(source, self._schema) for at in self._rule.points}
        return self._rule.assigned(codes)  # type: ignore[arg-type]


def _lines(question: _Question, points: np.ndarray) -> Iterator[tuple[Hashable, str, np.ndarray]]:
    """Neighbouring bins with the same points become one."""
    answers, kept = question.answers, np.arange(len(points))
    if question.cuts is not None:
        changes = np.flatnonzero(np.diff(points[:-1], axis=0).any(axis=1))
        ranges = Bins.ordered(np.array(question.cuts)[changes]).intervals()
        answers = [range_text(low, high) for _, low, high in ranges]
        kept = np.array([0, *changes + 1, -1])
    for answer, own in zip([*answers, UNANSWERED], points[kept], strict=True):
        yield question.name, answer, own


def _points_table(rule: _Rule, questions: list[_Question]) -> pd.DataFrame:
    lines: list[tuple[Hashable, str, np.ndarray]] = [("", "start", rule.start)]
    lines += [line for at, points in rule.points.items() for line in _lines(questions[at], points)]
    rows = [(name, answer, *pair) for name, answer, points in lines for pair in enumerate(points)]
    return pd.DataFrame(rows, columns=["column", "answer", "cluster", "points"])


def short_form(
    discretizer: MixtureDiscretizer,
    X: Any,
    n_columns: int | None = None,
    *,
    agreement: float = 0.95,
    random_state: Any = None,
    **rows: Any,
) -> ShortForm:
    """The fewest columns whose points reach `agreement` with the discretizer's model.

    Where none do, the fewest that come within 1.5 percentage points of the best. `n_columns` fixes
    their number. `rows` are `sample_weight` and `covariates`.
    """
    model, source, rng = discretizer.model_, Source(X), stream(as_seed(random_state), "short form")
    questions = _questions(discretizer, source)
    if model is None or model.mixture_.n_clusters < 2 or not questions:
        raise DataError("A short form needs a model with two clusters at least.")
    table = every_row(model, source, **rows)
    weights = table.weights[: table.n_rows]
    if table.survey.weight_kind == "frequency" and (weights > 1).any():  # repeats may part in folds
        count = min(_MOST_ROWS, round(weights.sum()))
        kept, weights = rng.choice(len(weights), count, p=weights / weights.sum()), np.ones(count)
    else:
        kept = rng.permutation(np.flatnonzero(weights))[:_MOST_ROWS]
        weights = weights[kept] / weights[kept].mean()
    targets, source = model.mixture_.probabilities(table.take(kept)).T, source.take(kept)
    codes = np.array([question.codes(source, model.schema_) for question in questions])
    asked = 0 if n_columns is None else require_count("n_columns", n_columns)
    most, sizes = (
        min(max(_MOST_COLUMNS, asked), len(questions)),
        [len(q.answers) for q in questions],
    )

    def rules(fitted: Any) -> list[_Rule]:
        grown = _growing_rules(codes[:, fitted], sizes, targets[:, fitted], weights[fitted])
        return list(islice(grown, most))

    def agreeing(fold: int) -> list[float]:
        held = np.arange(len(kept)) % _FOLDS == fold
        truth = targets[:, held].argmax(axis=0)
        return [weights[held] @ (rule.assigned(codes[:, held]) == truth) for rule in rules(~held)]

    by_fold = progress.spread_with_progress("short form", agreeing, range(_FOLDS), 1)
    scores, final = np.sum(by_fold, axis=0) / weights.sum(), rules(slice(None))
    enough = agreement if scores.max() >= agreement else scores.max() - _CLOSE
    size = min(asked, most) or int((scores >= enough).argmax()) + 1
    curve = pd.DataFrame(
        {
            "n_columns": range(1, most + 1),
            "column": [questions[at].name for at in final[-1].points],
            "agreement": scores,
            "chosen": np.arange(1, most + 1) == size,
        }
    )
    points = model.naming_.added_to(_points_table(final[size - 1], questions))
    return ShortForm(curve, points, final[size - 1], questions, model.schema_)
