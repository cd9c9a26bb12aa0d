"""Carry the search's choice to convergence on all rows and columns, and say what was left out."""

import math
from dataclasses import replace

import pandas as pd

from multimix.base.errors import quoted
from multimix.data.grid import Grid
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.em import fitting
from multimix.em.fitting import Effort
from multimix.model import profiles
from multimix.model.matching import adjusted_rand
from multimix.model.mixture import FittedMixture
from multimix.model.spec import ModelSpec
from multimix.selection.choice import Choice, Fitted, table_of
from multimix.selection.decision import CLEAR, Grouping
from multimix.selection.search import Search
from multimix.selection.space import Space
from multimix.selection.thin_means import without_thin_means
from multimix.selection.trials import Trial

_WARMING_ROWS = 30_000
_TELLING = 0.05  # a column's separation


def converged(space: Space, grouping: Grouping | None, effort: Effort) -> Fitted:
    """With no grouping, every column is unrelated and there is one component."""
    found = None if grouping is None else grouping.candidate.mixture
    spec = space.full_spec(ModelSpec((), 1) if found is None else found.spec)
    whole = space.table_for(spec)
    engine = spec.engine(whole.schema)
    table, start = engine.arranged(whole.compact()), engine.start.copy()
    effort = effort.eased_for(engine)
    if found is not None:
        start[: len(found.params)] = found.params
    if table.n_rows > 3 * _WARMING_ROWS:
        sample = table.take(slice(None, None, table.n_rows // _WARMING_ROWS))
        start = fitting.refit(engine, sample, start, replace(effort, tol=1e-6)).params
    run = fitting.refit(engine, table, start, effort)
    if run.health > fitting.ON_FLOOR:  # a component emptied on the way, so stay at the start
        run = fitting.refit(engine, table, start, replace(effort, max_iter=3))
        run = replace(run, converged=found is not None and found.record.converged)
    mixture = without_thin_means(FittedMixture.of(spec, engine, table, run), table)
    if grouping is not None and found is not None:
        record = mixture.record._replace(
            n_starts=found.record.n_starts, n_starts_at_best=found.record.n_starts_at_best
        )
        mixture = replace(mixture, record=record).merged(grouping.cluster_of)
    return Fitted(mixture, table if table.survey.allows_merging else whole)


def finish(space: Space, search: Search | None, effort: Effort) -> Choice:
    best = converged(space, search.chosen if search else None, effort)
    rival = search.runner_up if search else None
    runner_up = None if rival is None else converged(space, rival, effort)
    finalists = [] if search is None else _best_of_each_size(search)
    for trial in space.trials:
        trial.row["search_score"] = trial.score if trial.usable else math.nan
        trial.withdraw()
    winner = Trial.of(best.mixture, best.rows, space.criterion, "converge", space.whole.n_rows)
    notes = _notes(space, search, best.mixture)
    if search is not None:
        search.chosen.candidate.trial.row["accepted"] = True
        winner.row["valley"] = search.chosen.valley.depth if len(search.chosen) > 1 else math.nan
    if search is not None and rival is not None:
        agreement = adjusted_rand(rival.labels, search.chosen.labels)
        notes.append(
            "A quite different clustering has about as much support (adjusted Rand index "
            f"{agreement:z.2f} with this one). It is kept as the runner-up."
        )
    tried = table_of([*space.trials, winner], [*finalists, winner], winner)
    return Choice(best, tried, notes, runner_up)


def _best_of_each_size(search: Search) -> list[Trial]:
    """Each one's row gets the clusters that clear valleys give, and its shallowest valley."""
    by_score = sorted(search.fitter.fitted, key=lambda candidate: -candidate.score)
    leaders = {candidate.n_components: candidate for candidate in by_score}
    for count, candidate in leaders.items():
        clusters = candidate.components.merged(CLEAR)
        depth = candidate.components.weakest(candidate.components.singles).depth
        candidate.trial.row |= {
            "n_components": len(clusters),
            "extra_components": count - len(clusters),
            "valley": depth if count > 1 else math.nan,
        }
    return [candidate.trial for candidate in leaders.values()]


def _notes(space: Space, search: Search | None, mixture: FittedMixture) -> list[str]:
    notes, k = [], mixture.n_clusters
    n_groups = 1 if search is None else len(search.natural)
    if n_groups == 1 == k:
        notes.append("No clusters were found: one population describes these data best.")
    if search is not None and (n_groups > k or k == n_groups == search.most):
        notes.append(f"The rows hold at least {n_groups} groups. Widen the range of K to see them.")
    if k > 1:
        shares = profiles.separation(mixture)
        gapped = {column.name for column in space.screen.gapped}
        if shares.index[0] in gapped and (shares.iloc[1:] < _TELLING).all():
            notes.append(
                f"Column {quoted(shares.index[:1])} alone defines the clusters: "
                "its values have a real gap."
            )
        if names := [column.name for column in space.unrelated]:
            notes.append(
                f"Unrelated to all other columns, so modelled alike in clusters: {quoted(names)}."
            )
    return notes


def wild_values(table: Table, source: Source) -> pd.DataFrame:
    """The values that lie past their column's fences. `row` counts from 0."""
    where, found = table.schema.positions(source), []
    for column in table.schema.numeric:
        if isinstance(column.transform, Grid):
            rows = table.rows[column.transform.is_wild(table[column])]
            values = source.column(where[column.name]).numbers[rows]
            found += [(row, column.name, value) for row, value in zip(rows, values, strict=True)]
    frame = pd.DataFrame(found, columns=["row", "column", "value"])
    return frame.sort_values("row", kind="stable", ignore_index=True)


def wild_notes(wild: pd.DataFrame) -> list[str]:
    notes = []
    for name, rows in wild.groupby("column", sort=False).row:
        notes.append(
            f"Column {str(name)!r}: {len(rows)} value(s) far from all the others took no part in "
            "the fit. They are in wild.csv, or `wild_` in Python."
        )
    return notes
