"""A random forest's votes on one hold-out.

The trees are those of scikit-learn's `RandomForestClassifier` with its defaults. A study grows
over 100,000 and asks each one question, so a branch grows only if a hold-out row goes down it,
no tree is kept, and values are counted by rank where scikit-learn sorts them at every node.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from multimix.kernels.buffers import fill, helper, routine, trailing_zeros, view, whole
from multimix.kernels.caching import kernel

_F, _I, _CODES = types.float64[::1], types.int64[::1], types.int32[::1]
_FEW_RANKS = 8  # up to so many, all of a feature's are looked at


class Training(NamedTuple):
    """The distinct training rows, and one tree's counts of them."""

    ranks: Any  # (features, rows): the place of a value among its feature's distinct values
    labels: Any
    values: Any  # each feature's distinct values, in order
    firsts: Any  # where each feature's begin
    weights: Any  # how often the bootstrap drew a row
    totals: Any  # (classes,), in the node
    left: Any  # (classes,), to the left of a threshold
    counts: Any  # (ranks, classes), zero between uses
    seen: Any  # a bit for each rank, zero between uses
    n_rows: int
    n_classes: int


@routine
def _best_cut(t: Training, rows: Any, n: int, size: int, feature: int) -> tuple[float, int, int]:
    """Gini's gain up to a constant, or -1 if nothing varies, and the ranks on either side."""
    ranks, n_classes = view(t.ranks, feature * t.n_rows, t.n_rows), t.n_classes
    n_ranks = t.firsts[feature + 1] - t.firsts[feature]
    for i in range(n):
        t.counts[ranks[rows[i]] * n_classes + t.labels[rows[i]]] += t.weights[rows[i]]
    if n_ranks <= _FEW_RANKS:
        t.seen[0] = (1 << n_ranks) - 1
    else:
        for i in range(n):
            t.seen[ranks[rows[i]] >> 6] |= 1 << (ranks[rows[i]] & 63)
    fill(t.left, n_classes, 0)
    best, below, above, before, n_left = -1.0, 0, 0, 0, 0
    for word in range((n_ranks + 63) // 64):
        bits, t.seen[word] = t.seen[word], 0
        while bits:
            rank, bits = 64 * word + trailing_zeros(bits), bits & (bits - 1)
            left_squares = right_squares = n_here = 0
            for c in range(n_classes):
                left, here = t.left[c], t.counts[rank * n_classes + c]
                left_squares += left * left
                right_squares += (t.totals[c] - left) * (t.totals[c] - left)
                t.left[c], t.counts[rank * n_classes + c], n_here = left + here, 0, n_here + here
            if n_here and n_left:
                gain = left_squares / n_left + right_squares / (size - n_left)
                if gain > best:
                    best, below, above = gain, before, rank
            before, n_left = rank if n_here else before, n_left + n_here
    return best, below, above


@helper
def _partition(rows: Any, n: int, keys: Any, most: float) -> int:
    """Put first the rows whose key is at most this, and count them."""
    count = 0
    for i in range(n):
        row = rows[i]
        rows[i], rows[count] = rows[count], row
        count += keys[row] <= most
    return count


@routine
def _split(
    t: Training, rows: Any, n: int, size: int, features: Any, p: int
) -> tuple[int, int, int]:
    """The best of √p features, or the first after them that varies. It is -1 if none does."""
    best, found = -1.0, (-1, 0, 0)
    for tried in range(p):
        if best >= 0 and tried >= int(math.sqrt(p)):
            break
        other = tried + int(np.random.random() * (p - tried))
        feature = features[other]
        features[other], features[tried] = features[tried], feature
        gain, below, above = _best_cut(t, rows, n, size, feature)
        if gain > best:
            best, found = gain, (feature, below, above)
    return found


@routine
def _vote(
    t: Training, rows: Any, n: int, asked: Any, held_out: Any, m: int, p: int, work: Any, votes: Any
) -> None:
    """Grow one tree on `n` of the `rows`, and add its leaves' shares to the `m` rows' votes."""
    features, nodes, depth = view(work, 0, p), view(work, p, 4 * t.n_rows + 4), 4
    for feature in range(p):
        features[feature] = feature
    nodes[0], nodes[1], nodes[2], nodes[3] = 0, n, 0, m  # a stack of the nodes still to grow
    while depth:
        depth -= 4
        first, count = nodes[depth], nodes[depth + 1]
        first_asked, n_asked = nodes[depth + 2], nodes[depth + 3]
        own, own_asked = view(rows, first, count), view(asked, first_asked, n_asked)
        fill(t.totals, t.n_classes, 0)
        size = 0
        for i in range(count):
            t.totals[t.labels[own[i]]] += t.weights[own[i]]
            size += t.weights[own[i]]
        feature, below, above = -1, 0, 0
        if t.totals[t.labels[own[0]]] < size:
            feature, below, above = _split(t, own, count, size, features, p)
        if feature < 0:
            for i in range(n_asked):
                for c in range(t.n_classes):
                    votes[own_asked[i] * t.n_classes + c] += t.totals[c] / size
            continue
        middle = (t.values[t.firsts[feature] + below] + t.values[t.firsts[feature] + above]) / 2
        n_left = _partition(own, count, view(t.ranks, feature * t.n_rows, t.n_rows), below)
        asked_left = _partition(own_asked, n_asked, view(held_out, feature * m, m), middle)
        nodes[depth + 1], nodes[depth + 3] = n_left, asked_left
        depth += 4 * (asked_left > 0)
        nodes[depth], nodes[depth + 1] = first + n_left, count - n_left
        nodes[depth + 2], nodes[depth + 3] = first_asked + asked_left, n_asked - asked_left
        depth += 4 * (asked_left < n_asked)


@kernel(
    types.Tuple([_CODES, _CODES, _F, _I, _CODES, _I, _I, _I, _I]),
    _I,
    _F,
    _CODES,
    _I,
    _F,
    types.int64,
    types.int64,
)
def _grow(
    arrays: Any,
    which: Any,
    held_out: Any,
    lists: Any,
    work: Any,
    votes: Any,
    n_trees: int,
    seed: int,
) -> None:
    """`which` gives each training row's distinct row."""
    n, n_classes, p = arrays[1].size, arrays[5].size, arrays[3].size - 1
    given = whole(arrays[0]), whole(arrays[1]), whole(arrays[2]), whole(arrays[3]), whole(arrays[4])
    sums = whole(arrays[5]), whole(arrays[6]), whole(arrays[7]), whole(arrays[8])
    t, m = Training(*(given + sums + (n, n_classes))), votes.size // n_classes
    rows, asked = view(lists, 0, n), view(lists, n, m)
    for tree in range(n_trees):
        np.random.seed((seed + tree) % 2**32)  # so that a changed value leaves other trees alone
        fill(t.weights, n, 0)
        for _ in range(which.size):
            t.weights[which[int(np.random.random() * which.size)]] += 1
        count = 0
        for row in range(n):
            rows[count] = row
            count += t.weights[row] > 0
        for row in range(m):
            asked[row] = row
        _vote(t, rows, count, asked, whole(held_out), m, p, whole(work), whole(votes))


def forest_probabilities(
    train: np.ndarray, labels: np.ndarray, held_out: np.ndarray, n_trees: int, seed: int
) -> np.ndarray:
    """(held-out rows, the training rows' classes in order). Features are (rows, features)."""
    classes, labels = np.unique(labels, return_inverse=True)
    train, held_out = train.astype(np.float32), held_out.astype(np.float32)  # as scikit-learn does
    found = [np.unique(column, return_inverse=True) for column in train.T]
    sizes = [len(values) for values, _ in found]
    coded = np.array([*(ranks for _, ranks in found), labels], np.int32).T.copy()
    # Identical rows count as one with their weights, which suits codes.
    _, kept, which = np.unique(coded.view(f"V{coded.shape[1] * 4}").ravel(), True, True)
    coded, (m, p) = coded[kept].T.copy(), held_out.shape
    lengths = len(classes), len(classes), max(sizes) * len(classes), max(sizes) // 64 + 1
    arrays = (
        coded[:-1].ravel(),
        coded[-1],
        np.concatenate([values for values, _ in found], dtype=float),
        np.cumsum([0, *sizes]),
        np.zeros(len(kept), np.int32),
        *(np.zeros(length, np.int64) for length in lengths),
    )
    votes, lists = np.zeros((m, len(classes))), np.zeros(len(kept) + m, np.int32)
    work = np.zeros(p + 4 * len(kept) + 4, np.int64)
    _grow(
        arrays, which, held_out.T.astype(float).ravel(), lists, work, votes.ravel(), n_trees, seed
    )
    return votes / n_trees
