"""Starting partitions: k-means under varied column weights, and some purely random ones."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numba import types

from multimix.cells.base import Cell
from multimix.data.table import Table, aligned_zeros
from multimix.kernels.buffers import helper, routine, view, whole
from multimix.kernels.caching import kernel
from multimix.kernels.lanes import WIDE, if_equal, if_less, load_wide, smaller, store, total, wide

_MOST_INDICATORS = 12  # per categorical column
_INDISPENSABLE = 8.0  # a component stays if its rows would each lose this much log-likelihood


def start_features(table: Table, cells: Sequence[Cell]) -> np.ndarray:
    """(features, padded rows): damped numbers and indicators of levels, NaN where missing."""
    differing = [cell for cell in cells if cell.sharing != "all"] or cells
    provided = {
        cell: found.scores
        for cell in differing
        if (found := cell.start_features(table)) is not None
    }
    extra, differing = [*chain(*provided.values())], [c for c in differing if c not in provided]
    positions = [column.position for cell in differing for column in cell.numeric]
    indicators = [
        (column.position, level)
        for cell in differing
        for column in cell.categorical
        for level in range(len(column.levels) == 2, min(len(column.levels), _MOST_INDICATORS))
    ]
    features = aligned_zeros(len(positions) + len(indicators) + len(extra), len(table.weights))
    numbers = features[: len(positions)]
    # Damped, so that an outlier does not get a component to itself.
    np.multiply(np.arcsinh(table.values[positions] * 0.5), 2.0, out=numbers)
    if indicators:
        owners, levels = np.array(indicators).T
        codes = table.codes[owners]
        indicated = np.where(codes < 0, np.nan, (codes == levels[:, None]) * 1.5)
        features[len(positions) :][: len(indicators)] = indicated
    if extra:
        features[-len(extra) :, : table.n_rows] = extra
    return features


@helper
def _distance(features: Any, center: Any, emphasis: Any, d: int, n: int, i: int) -> Any:
    distance = wide(0.0)
    for j in range(d):
        gap = load_wide(features, j * n + i) - center[j]
        distance = if_equal(gap, gap, distance + gap * gap * emphasis[j], distance)
    return distance


@routine
def _draw_row(chances: Any, weights: Any, n: int, mass: float) -> int:
    left, i = np.random.random() * mass, 0
    while i + WIDE < n:
        step = total(load_wide(chances, i) * load_wide(weights, i))
        if step >= left:
            break
        left, i = left - step, i + WIDE
    while i + 1 < n and chances[i] * weights[i] <= left:
        left, i = left - chances[i] * weights[i], i + 1
    return i


@routine
def _seed(features: Any, weights: Any, work: Any, d: int, n: int, n_components: int) -> None:
    """Greedy k-means++. `work` holds nearest distances, labels, emphasis, means and centers."""
    emphasis, means = view(work, 2 * n, d), view(work, 2 * n + d, d)
    mass = 0.0
    for i in range(n):
        work[i] = 1e30
        mass += 1e30 * weights[i]
    for k in range(n_components):
        center = view(work, 2 * n + (2 + k) * d, d)
        n_trials = 2 + int(math.log(n_components)) if k else 1
        best_row, least = 0, math.inf
        for trial in range(n_trials + 1):
            last = trial == n_trials
            row = best_row if last else _draw_row(work, weights, n, mass)
            for j in range(d):
                x = features[j * n + row]
                center[j] = x if x == x else means[j]
            cost = wide(0.0)
            for i in range(0, n if last or k else 0, WIDE):
                distance = _distance(features, center, emphasis, d, n, i)
                before = load_wide(work, i)
                nearest = smaller(distance, before)
                cost += nearest * load_wide(weights, i)
                if last:
                    store(work, i, nearest)
                    store(work, n + i, if_less(distance, before, k, load_wide(work, n + i)))
            if total(cost) < least:
                best_row, least = row, total(cost)
            if last:
                mass = total(cost)


@routine
def _mean(feature: Any, weights: Any, labels: Any, k: float, n: int, fallback: float) -> float:
    weight, moment = wide(0.0), wide(0.0)
    for i in range(0, n, WIDE):
        x, w = load_wide(feature, i), if_equal(load_wide(labels, i), k, load_wide(weights, i), 0.0)
        weight, moment = if_equal(x, x, weight + w, weight), if_equal(x, x, moment + w * x, moment)
    return total(moment) / total(weight) if total(weight) > 0 else fallback


@routine
def _lloyd(features: Any, weights: Any, work: Any, d: int, n: int, n_components: int) -> float:
    """One round of k-means; returns the weight of the rows that moved."""
    labels, emphasis, moved = view(work, n, n), view(work, 2 * n, d), wide(0.0)
    centers = view(work, 2 * n + 2 * d, n_components * d)
    for k in range(n_components):
        for j in range(d):
            at = k * d + j
            centers[at] = _mean(view(features, j * n, n), weights, labels, float(k), n, centers[at])
    for i in range(0, n, WIDE):
        nearest, label = wide(math.inf), wide(0.0)
        for k in range(n_components):
            distance = _distance(features, view(centers, k * d, d), emphasis, d, n, i)
            label = if_less(distance, nearest, k, label)
            nearest = smaller(distance, nearest)
        moved += if_equal(label, load_wide(labels, i), 0.0, load_wide(weights, i))
        store(labels, i, label)
    return total(moved)


_F = types.float64[::1]


@kernel(_F, _F, _F, types.uint32[::1], types.int16[::1], types.int64, types.int64)
def _partition(
    all_features: Any,
    all_weights: Any,
    all_work: Any,
    seeds: Any,
    out: Any,
    first: int,
    n_components: int,
) -> None:
    n = all_weights.size
    d = all_features.size // n
    features, weights = view(all_features, 0, d * n), view(all_weights, 0, n)
    work = whole(all_work)
    for j in range(d):  # labels are still all zero
        work[2 * n + d + j] = _mean(
            view(features, j * n, n), weights, view(work, n, n), 0.0, n, 0.0
        )
    for start in range(seeds.size):
        np.random.seed(seeds[start])
        style = (first + start) % 4
        if style == 3:
            for i in range(n):
                work[n + i] = int(np.random.random() * n_components)
        else:
            for j in range(d):
                work[2 * n + j] = (-math.log(1.0 - np.random.random())) ** float(style)
            _seed(features, weights, work, d, n, n_components)
            for _ in range(3 if style else 10):
                if not _lloyd(features, weights, work, d, n, n_components):
                    break
        for i in range(n):
            out[start * n + i] = int(work[n + i])


def partitions(
    table: Table, features: np.ndarray, n_components: int, seeds: np.ndarray, first: int
) -> np.ndarray:
    """Labels (starts, padded rows). Each depends on its own seed and its number alone."""
    d, n = features.shape
    labels = np.empty((len(seeds), n), dtype=np.int16)
    (work,) = aligned_zeros(1, 2 * n + (2 + n_components) * d)
    _partition(features.ravel(), table.weights, work, seeds, labels.ravel(), first, n_components)
    return labels


def _half(table: Table, features: np.ndarray, inside: np.ndarray, seed: np.ndarray) -> np.ndarray:
    alone = table.reweighted(table.weights[: table.n_rows] * inside)
    return inside & (partitions(alone, features, 2, seed, 0)[0, : table.n_rows] == 1)


def halvings(table: Table, features: np.ndarray, posterior: np.ndarray, seed: int) -> np.ndarray:
    """Labels (candidates, padded rows), each with half of one component made a new one."""
    labels, seeds = posterior.argmax(axis=1), np.random.SeedSequence(seed).generate_state(1)
    halved = [
        np.where(_half(table, features, labels == k, seeds), posterior.shape[1], labels)
        for k in np.unique(labels)
    ]
    return np.pad(halved, ((0, 0), (0, len(table.weights) - table.n_rows))).astype(np.int16)


def relocations(
    table: Table, features: np.ndarray, posterior: np.ndarray, seed: np.ndarray
) -> np.ndarray:
    """Labels (candidates, padded rows) with a spare component dissolved and a wide one halved."""
    n_rows, n_components = posterior.shape
    weights, labels = table.weights[:n_rows], posterior.argmax(axis=1)
    shares = np.einsum("i,ik->k", weights, posterior) / table.total_weight
    lost = -np.einsum("i,ik->k", weights, np.log1p(-posterior.clip(max=1 - 1e-12)))
    dispensable = np.argsort(
        lost + table.total_weight * np.log1p(-shares.clip(max=1 - 1e-12)), kind="stable"
    )[:2]
    dispensable = dispensable[
        (lost < _INDISPENSABLE * shares * table.total_weight + 1)[dispensable]
    ]
    if not len(dispensable):
        return np.empty((0, len(table.weights)), dtype=np.int16)
    scatter = np.zeros(n_components)
    for feature in features[:, :n_rows]:
        seen, x = weights * ~np.isnan(feature), np.nan_to_num(feature)
        size, first, second = (
            np.bincount(labels, moment, n_components) for moment in (seen, seen * x, seen * x * x)
        )
        scatter += second - first**2 / np.maximum(size, 1e-300)
    candidates = []
    for wide_one in np.argsort(-scatter, kind="stable")[:3]:
        half = _half(table, features, labels == wide_one, seed)
        for spare in dispensable[dispensable != wide_one]:
            moved = np.where(np.arange(n_components) == spare, -1, posterior).argmax(axis=1)
            candidates.append(
                np.pad(np.where(half, spare, moved), (0, len(table.weights) - n_rows))
            )
    return np.array(candidates, dtype=np.int16)
