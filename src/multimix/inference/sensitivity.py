"""What if values are not missing at random? Two departures, and how far the results move."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from multimix.base.arguments import SHIFTS, require_count
from multimix.base.errors import DataError, FitError, quoted
from multimix.base.seeds import as_seed, stream
from multimix.data.columns import Categorical, Column
from multimix.data.schema import require_columns
from multimix.data.table import Table
from multimix.em import fitting
from multimix.em.fitting import Effort
from multimix.inference import extension
from multimix.inference.bootstrap import matched
from multimix.inference.models import Model, effort_of
from multimix.inference.three_step.analysis import ThreeStep
from multimix.inference.three_step.assignment import Assignment
from multimix.model.drawing import completed
from multimix.model.matching import adjusted_rand

AT_RANDOM, BY_CLUSTER, SHIFTED = "at random", "by cluster", "shifted"
_REFIT_ROWS = 20_000
_SAME_HOLES = 0.8  # a correlation
_KEYS = ["outcome", "level", "measure", "treatment", "cluster", "against"]


@dataclass(frozen=True)
class Sensitivity:
    clusters: pd.DataFrame  # for each scenario: the share of rows moved, and the clusters' shares
    missing_rates: pd.DataFrame  # of each column in each cluster, if missingness depends on it
    estimates: pd.DataFrame  # the analysis, under each scenario
    conclusions: pd.DataFrame  # each estimate's, and the nearest scenarios that change it
    shifted_columns: list[Hashable]


def _by_cluster(assignment: Assignment, effort: Effort) -> tuple[np.ndarray, pd.DataFrame]:
    """Whether a value is missing becomes a column of the model (Sportisse and others 2024)."""
    mixture, table = assignment.mixture, assignment.table
    holes = {c.name: table.missing(c) for c in mixture.columns if table.missing(c).any()}
    varying = np.array([own for own in holes.values() if not own.all()]).reshape(-1, table.n_rows)
    probabilities = assignment.probabilities
    if len(varying):
        # Columns that go missing together count once, or their holes would outvote their values.
        alike = np.atleast_2d(np.corrcoef(varying)) > _SAME_HOLES
        wider = extension.with_columns(table, list(varying[~np.tril(alike, -1).any(axis=1)]))
        probabilities = extension.refitted(mixture, wider, "none", effort).probabilities(wider)
    members = probabilities * assignment.design.weights[:, None]
    rates = pd.DataFrame(
        [own @ members / members.sum(axis=0) for own in holes.values()],
        list(holes),
        range(mixture.n_clusters),
    )
    return probabilities, rates.add_prefix("cluster_").reset_index(names="column")


def _shifted(
    whole: Table, table: Table, columns: Sequence[Column], shifts: Sequence[float], seed: int
) -> Iterator[Table]:
    """Each drawn value moves by a shift in normal scores, to one that its column has."""
    rng, n_rows, ranked = np.random.default_rng(seed), whole.n_rows, {}
    for column in columns:
        order, ranks = np.lexsort([rng.random(n_rows), whole[column]]), np.empty(n_rows)
        ranks[order] = (np.arange(n_rows) + 0.5) / n_rows
        ranked[column] = whole[column][order], ndtri(ranks[table.missing(column)])
    for shift in shifts:
        moved = whole.take(slice(None))
        for column, (values, scores) in ranked.items():
            places = (ndtr(scores + shift) * n_rows).astype(int)
            moved[column][table.missing(column)] = values[places.clip(max=n_rows - 1)]
        yield moved


def _under_shifts(
    assignment: Assignment,
    columns: Sequence[Column],
    shifts: Sequence[float],
    n_copies: int,
    effort: Effort,
    seed: int,
) -> Iterator[tuple[float, np.ndarray]]:
    """Each shift's probabilities: the fit's own, plus the mean change over completed copies."""
    mixture, table = assignment.mixture, assignment.table
    changes = np.zeros((len(shifts) + 1, *assignment.probabilities.shape))
    for copy in range(n_copies):
        rng = stream(seed, "unseen", copy)
        whole, ties = completed(mixture, table, rng), int(rng.integers(2**31))
        copies = _shifted(whole, table, columns, [0.0, *shifts], ties)
        for change, moved in zip(changes, copies, strict=True):
            sample = moved.sample(_REFIT_ROWS, np.random.default_rng(0))
            run = fitting.refit(mixture.engine, sample, mixture.smoothed.params, effort)
            refit = (
                matched(mixture, sample, run, sample) if run.health <= fitting.ON_FLOOR else mixture
            )
            change += refit.probabilities(moved, effort.threads) / n_copies
    for shift, change in zip(shifts, changes[1:], strict=True):
        probabilities = (assignment.probabilities + change - changes[0]).clip(0)
        yield shift, probabilities / probabilities.sum(axis=1, keepdims=True)


def _columns_to_shift(assignment: Assignment, names: Sequence[Hashable] | None) -> list[Column]:
    table, named = assignment.table, assignment.mixture.schema.named
    ordered = [
        c
        for c in named.values()
        if not isinstance(c, Categorical) or c.ordered is not False or len(c.levels) == 2
    ]
    require_columns(names or (), named)
    if unordered := [name for name in names or () if named[name] not in ordered]:
        raise DataError(f"Column {quoted(unordered)} has no order, so it cannot be shifted.")
    return [c for c in ordered if table.missing(c).any() and (not names or c.name in names)]


def _conclusions(estimates: pd.DataFrame) -> pd.DataFrame:
    neutral = (estimates.measure == "hazard ratio").astype(float)
    words = np.select(
        [estimates.lower > neutral, estimates.upper < neutral],
        ["higher", "lower"],
        "no difference shown",
    )
    keys, rows = [key for key in _KEYS if key in estimates], []
    for values, part in estimates.assign(conclusion=words).groupby(keys, sort=False, dropna=False):
        first = part.conclusion.iloc[0]
        changed = part[(part.conclusion != first) & part.estimate.notna()]
        found = {
            "conclusion": first,
            "lowest": part.estimate.min(),
            "highest": part.estimate.max(),
            "changes_by_cluster": BY_CLUSTER in set(changed.scenario),
            "changes_at_fall": changed["shift"][changed["shift"] < 0].max(),
            "changes_at_rise": changed["shift"][changed["shift"] > 0].min(),
        }
        rows.append(dict(zip(keys, values, strict=True)) | found)
    return pd.DataFrame(rows)


def missingness_sensitivity(
    model: Model,
    X: Any,
    analysis: Callable[[ThreeStep], pd.DataFrame] | None = None,
    *,
    shifts: Sequence[float] = SHIFTS,
    columns: Sequence[Hashable] | None = None,
    n_imputations: int = 10,
    random_state: Any = None,
    **rows: Any,
) -> Sensitivity:
    """Refit with missingness that depends on the cluster, and with the unseen values shifted.

    `shifts` are in standard deviations, and move all `columns` (default: those with an order)
    the same way. `analysis` gives `contrasts` or `treatment_effects` from a `ThreeStep`, and is
    repeated under each scenario. `rows` are as `ThreeStep` takes them.
    """
    steps, effort = ThreeStep(model, X, **rows), replace(effort_of(model), tol=1e-6)
    assignment, n_copies = steps.assignment, require_count("n_imputations", n_imputations)
    moving, (by_cluster, rates) = (
        _columns_to_shift(assignment, columns),
        _by_cluster(assignment, effort),
    )
    scenarios = [(AT_RANDOM, 0.0, assignment.probabilities), (BY_CLUSTER, 0.0, by_cluster)]
    if moving:
        shifted = _under_shifts(
            assignment, moving, sorted(set(shifts)), n_copies, effort, as_seed(random_state)
        )
        scenarios += [(SHIFTED, *pair) for pair in shifted]
    weights, clusters, estimates = assignment.design.weights, [], []
    for scenario, shift, probabilities in scenarios:
        keys, labels = {"scenario": scenario, "shift": shift}, probabilities.argmax(axis=1)
        shares = {
            f"share_{k}": share for k, share in enumerate(weights @ probabilities / weights.sum())
        }
        moved = {
            "moved": weights @ (labels != assignment.assigned) / weights.sum(),
            "adjusted_rand": adjusted_rand(
                labels, assignment.assigned, weights / assignment.table.row_weight
            ),
        }
        clusters.append(keys | moved | shares)
        if analysis is not None:
            with suppress(FitError):  # a cluster has emptied, which its share shows
                found = analysis(steps.under(probabilities))
                estimates.append(pd.DataFrame(keys | dict(found.items())))
    table = pd.concat(estimates, ignore_index=True) if estimates else pd.DataFrame()
    conclusions = _conclusions(table) if len(table) else pd.DataFrame()
    return Sensitivity(pd.DataFrame(clusters), rates, table, conclusions, [c.name for c in moving])
