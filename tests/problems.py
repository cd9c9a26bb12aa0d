"""Random tables and models for any registered family, built from what the family declares."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from multimix import inject_missing
from multimix.cells.registry import FAMILIES
from multimix.data.grading import graded
from multimix.data.source import Source
from multimix.data.table import Table
from multimix.data.training import training_table
from multimix.em.engine import Runs
from multimix.em.fitting import HEALTHY, Run
from multimix.model.mixture import FittedMixture
from multimix.model.spec import CellSpec, ModelSpec

# Options to try beside each family's defaults.
OPTIONS = {
    "categorical": [{"prior_rows": 2.0}],
    "normal": [{"equal": "variances"}, {"equal": "covariances"}],
    "location": [{"equal": "covariances"}],
    "latent": [
        {"traits": 0},
        {"traits": 3, "differ": "loadings"},
        {"traits": 2, "differ": "traits"},
    ],
}


class Problem(NamedTuple):
    X: pd.DataFrame
    covariates: pd.DataFrame | None
    table: Table
    mixture: FittedMixture  # at the parameters of a random partition
    rng: np.random.Generator


def column(kind, signal, rng, n_levels):
    if kind == "nominal":
        return np.array(list("abcdefghijklmn"))[rng.integers(n_levels, size=len(signal))]
    if kind == "counted":
        return rng.negative_binomial(2, 1 / (1 + rng.choice([1, 60]) * np.exp(signal / 8)))
    z = signal + rng.normal(size=len(signal))
    shapes = [
        z,
        np.exp(z / 2),
        np.maximum(z, 0.5),
        z.round(),
        np.where(rng.random(len(z)) < 0.3, -9, z),
    ]
    return shapes[rng.integers(len(shapes))] if kind == "ordered" else z


@st.composite
def problems(draw, family=None, plain=False):
    """A cell of `family`, and up to two others. `plain` has no sharing, options or covariates."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    k = draw(st.sampled_from([1, 2, 3] if plain else [1, 2, 3, 5, 9]))
    n_rows = draw(st.sampled_from([97, 240]))
    others = draw(st.lists(st.sampled_from(list(FAMILIES)), min_size=family is None, max_size=2))
    families = [FAMILIES[name] for name in [family, *others] if name]
    component, columns, groups = rng.integers(k, size=n_rows), {}, []
    for number, chosen in enumerate(families):
        signal, kinds = component + rng.normal(size=n_rows), []
        for kind, allowed in chosen.holds.items():
            most = 5 if kind == "measured" else 3
            kinds += [kind] * draw(st.sampled_from([n for n in allowed[:6] if n <= most]))
        kinds = kinds or [next(iter(chosen.holds))]
        groups.append([f"{kind} {number}.{j}" for j, kind in enumerate(kinds)])
        for name, kind in zip(groups[-1], kinds, strict=True):
            n_levels = rng.choice([2, 3, 14] if len(kinds) == 1 else [2, 3])
            columns[name] = column(kind, signal, rng, n_levels)
    rate = draw(st.sampled_from([0, 0.1, 0.5]))
    X, covariates = inject_missing(pd.DataFrame(columns), rate, random_state=rng), None
    if not plain and draw(st.booleans()):
        covariates = pd.DataFrame({"dose": rng.normal(component), "site": rng.random(n_rows) < 0.5})
    counted = [name for name in X if name.startswith("counted")]
    adjusters = ["age", "clinic"] * (family == "latent" and not plain and draw(st.booleans()))
    if adjusters:
        X = X.assign(age=rng.normal(component), clinic=rng.choice(list("pqr"), n_rows))
    weights = rng.uniform(1, 3, n_rows)
    table = training_table(Source(X), weights, covariates, counted=counted, adjust_for=adjusters)
    any_scale = [
        n for f, group in zip(families, groups, strict=True) if "ordered" in f.holds for n in group
    ]
    table, cells = graded(table, Source(X), any_scale), []
    for chosen, group in zip(families, groups, strict=True):
        sharing = "none" if plain else draw(st.sampled_from(chosen.sharings))
        options = {} if plain else draw(st.sampled_from([{}, *OPTIONS.get(chosen.family, [])]))
        if chosen.family == "latent":
            choices = {"o": ["auto", "spike", "none"], "n": ["auto", "nominal"]}
            margins = tuple(draw(st.sampled_from(choices[name[0]])) for name in group)
            options = options | {"margins": margins}
        cell = CellSpec.of([table.schema.named[name] for name in group], sharing, chosen.family)
        cells.append(cell._replace(options=tuple(options.items())))
    return Problem(X, covariates, table, started(ModelSpec(tuple(cells), k), table, rng), rng)


def started(spec, table, rng):
    engine = spec.engine(table.schema)
    posterior, params = rng.dirichlet(np.ones(spec.n_components), table.n_rows), engine.start.copy()
    engine.fit_posterior(table, posterior, params, limit=4)
    run = Run(params, table.weights[: table.n_rows] @ posterior, 0.0, 0.0, 0, False, HEALTHY)
    return FittedMixture.of(spec, engine, table, run)


def advanced(mixture, table, n_passes):
    runs = Runs(mixture.params[None], mixture.n_components)
    mixture.engine.advance(table, runs, np.array([0]), n_passes, 0.0, 1)
    return runs
