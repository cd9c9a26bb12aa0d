"""Several large mixtures, whose average predicts a missing value better than any one model.

Each has more components than a criterion would allow, and stops early. Their errors differ, since
their forms and starts do.
"""

from dataclasses import replace

import numpy as np

from multimix.base.progress import spread_with_progress
from multimix.base.seeds import child_seed
from multimix.data.table import Table
from multimix.em.fitting import FAILED, Effort
from multimix.model.mixture import FittedMixture
from multimix.selection.candidates import Fitter
from multimix.selection.finishing import converged
from multimix.selection.space import Space

_ROWS, _ROWS_PER_COMPONENT = 5_000, 8
# Components, what differs between them, and traits beyond those of one population.
_MEMBERS = [(1, "means", 2)] + [
    (count, *form)
    for count in (4, 8, 16)
    for form in (("means", 1), ("spread", 1), ("loadings", -1))
]


def mixtures_to_average(whole: Table, threads: int, seed: int) -> list[FittedMixture]:
    """`whole` is graded. Columns that are related to no other have a mixture to themselves."""
    space = Space(whole, {}, {}, _ROWS, "bic", False)
    effort = Effort(1, 40, 1e-4 * space.wideness**2, threads)
    alone = [converged(space, None, effort).mixture] if space.unrelated else []
    if not space.related:
        return alone
    fitter = Fitter(space, effort, seed)
    fitter.effort = replace(effort, threads=1)

    def member(at: int) -> FittedMixture:
        count, form, extra = _MEMBERS[at]
        count = min(count, max(1, space.n_rows // _ROWS_PER_COMPONENT))
        start = np.eye(count)[fitter.one_partition(count, at % 3, child_seed(seed, "member", at))]
        return fitter.fit(max(1, fitter.population.traits + extra), form, [start]).mixture

    members = spread_with_progress("imputing", member, range(len(_MEMBERS))[::-1], threads)
    return alone + [mixture for mixture in members if mixture.record.health < FAILED]
