"""A read-only view of the user's DataFrame or array, a column at a time."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from multimix.base import limits
from multimix.base.errors import DataError, quoted, warn
from multimix.base.levels import LIMIT, MOST_CATEGORY_VALUES, level_text, plain
from multimix.base.missing_codes import refuse_codes, suspect_codes
from multimix.base.names import codes_by_column, numbers_among
from multimix.base.threads import thread_count

_GLANCE = 64
_THREADED_ROWS = 8_000


class RawColumn:
    def __init__(self, name: Hashable, data: Any) -> None:
        self.name = name
        self.data = data
        self._factors: tuple[np.ndarray, list[Any]] | None = None

    @cached_property
    def holds_numbers(self) -> bool:
        kind = self.data.dtype.kind
        if kind in "mMc":
            what = "complex numbers" if kind == "c" else "dates or durations"
            raise DataError(f"Column {str(self.name)!r} holds {what}. Drop it or convert it.")
        if isinstance(self.data, np.ndarray) and kind == "O":
            inferred = pd.api.types.infer_dtype(self.data[~pd.isna(self.data)])
            return inferred in ("floating", "integer", "mixed-integer-float", "decimal")
        return kind in "iuf"

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values as numbers, with NaN for missing. Not a copy where that can be avoided."""
        if isinstance(self.data, np.ndarray) and self.data.dtype.kind in "iuf":
            return self.data
        series = pd.Series(self.data)
        if self.data.dtype.kind not in "iufb":
            if self.limits is not None:
                return self._with_limits[0]
            present = series.notna()
            series = pd.to_numeric(series.astype(object).where(present), errors="coerce")
            stray = np.flatnonzero(present & series.isna())
            if stray.size:
                raise DataError(
                    f"Column {str(self.name)!r} should hold numbers, but row {stray[0] + 1} "
                    f"holds {str(self.data[stray[0]])!r}."
                )
        return series.to_numpy(dtype=float, na_value=np.nan)

    @property
    def limits(self) -> tuple[float, float] | None:
        """For numbers with entries such as <0.5 or >100: the innermost limit at each end."""
        return None if self.data.dtype.kind in "iufbmMc" else self._with_limits[1]

    @cached_property
    def _with_limits(self) -> tuple[np.ndarray, tuple[float, float] | None]:
        codes, values = self.factors
        texts = pd.Series([str(value).strip() for value in values], dtype=object)
        signs = texts.str.extract(LIMIT)[0]
        if signs.isna().all():
            return np.empty(0), None
        parsed = pd.to_numeric(texts.str.replace(LIMIT, "", regex=True), errors="coerce")
        if parsed.isna().any():
            return np.empty(0), None
        numbers, exact = parsed.to_numpy(float, copy=True), parsed[signs.isna()]
        below, above = signs.isin(["<", "≤"]).to_numpy(), signs.isin([">", "≥"]).to_numpy()
        # A limit beyond the middle of the exact values would tie most of them, and says little.
        middle = exact.median() if len(exact) else np.nan
        numbers[(below & (numbers > middle)) | (above & (numbers < middle))] = np.nan
        lower = np.fmax.reduce(numbers[below], initial=-np.inf)
        upper = np.fmin.reduce(numbers[above], initial=np.inf)
        return np.append(numbers, np.nan)[codes], (float(lower), float(upper))

    @property
    def factors(self) -> tuple[np.ndarray, list[Any]]:
        """Codes (-1 for missing) and the distinct values that they stand for."""
        if self._factors is None:  # before Python 3.12, cached_property would make threads queue
            codes, values = pd.factorize(self.data)
            self._factors = codes.astype(np.min_scalar_type(-len(values) - 1)), values.tolist()
        return self._factors

    def looks_categorical(self) -> bool:
        """The one rule for kinds: anything but numbers, and whole numbers with few values."""
        if not self.holds_numbers:
            measured = self.limits is not None and not isinstance(self.data, pd.Categorical)
            few = len(self.factors[1]) <= MOST_CATEGORY_VALUES
            return not measured or (few and not np.nansum(self.numbers % 1))
        glance = {value for value in self.numbers[:_GLANCE].tolist() if value == value}
        if len(glance) > MOST_CATEGORY_VALUES:
            return False
        values = self.factors[1]
        return len(values) <= MOST_CATEGORY_VALUES and all(
            float(value).is_integer() for value in values
        )

    def order(self) -> bool | None:
        """Whether its levels have an order. None where they come in one that may mean nothing."""
        if isinstance(self.data, pd.Categorical):
            return self.data.ordered or None
        return None if self.holds_numbers else False

    def refuse_numbers_as_text(self) -> None:
        """Stop a numeric column with a stray word from becoming hundreds of levels."""
        values = self.factors[1]
        if len(values) <= MOST_CATEGORY_VALUES or isinstance(self.data, pd.Categorical):
            return
        numeric = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").notna()
        if numeric.sum() > max(MOST_CATEGORY_VALUES, len(values) / 2):
            _ = self.numbers  # raises, naming the first cell that is not a number
            raise DataError(
                f"Column {str(self.name)!r} holds {len(values)} different numbers as text. "
                "List it under `continuous` or `categorical`."
            )

    def levels(self) -> tuple[Any, ...]:
        """The values that occur: in the declared order of a category column, or else sorted."""
        values = self.factors[1]
        limits.within(limits.MAX_LEVELS, len(values), f"levels in column {str(self.name)!r}")
        if isinstance(self.data, pd.Categorical):
            values = sorted(values, key=self.data.categories.get_loc)
        elif all(isinstance(value, Real) for value in values):
            if not np.isfinite(np.array(values, dtype=float)).all():
                raise DataError(f"Column {str(self.name)!r} holds an infinite value.")
            values = sorted(values)
        else:
            values = sorted(values, key=str)
        # Whole numbers are floats only because their column has missing values.
        values = [
            int(v) if isinstance(v, float) and v.is_integer() and abs(v) < 2**53 else v
            for v in values
        ]
        return tuple({level_text(value): plain(value) for value in values}.values())


class Source:
    """Columns by name for a DataFrame, and by position for an array."""

    def __init__(self, X: Any, n_jobs: int | None = 1) -> None:
        X = as_pandas(X)
        self.frame = X if isinstance(X, pd.DataFrame) else None
        self.matrix = _as_matrix(X) if self.frame is None else None
        self.n_rows, n_columns = (X if self.matrix is None else self.matrix).shape
        limits.within(limits.MAX_ROWS, self.n_rows, "rows")
        if not self.n_rows or not n_columns:
            raise DataError(f"The table is empty: {self.n_rows} rows and {n_columns} columns.")
        self.labels: Sequence[Any] = range(n_columns) if self.frame is None else X.columns.tolist()
        self.names: Sequence[Any] = self.labels
        if self.frame is not None:
            self.names = [plain(label) for label in self.labels]
            if len(set(self.names)) < n_columns:
                twice = [name for name, count in Counter(self.names).items() if count > 1]
                raise DataError(f"Column names must be unique, and {quoted(twice)} is not.")
        self.may_hold_text = self.matrix is None or self.matrix.dtype.kind not in "iuf"
        self.threads = thread_count(n_jobs) if self.n_rows >= _THREADED_ROWS else 1
        self._columns: dict[int, RawColumn] = {}

    def column(self, position: int) -> RawColumn:
        if position not in self._columns:
            if self.frame is not None:
                series = self.frame[self.labels[position]]
                data = series.values if isinstance(series.dtype, np.dtype) else series.array
            else:
                assert self.matrix is not None
                data = self.matrix[:, position]
            self._columns[position] = RawColumn(self.names[position], data)
        return self._columns[position]

    def numbers(self, positions: list[int], rows: slice) -> np.ndarray:
        """Some numeric columns as a (columns, rows) array."""
        if self.matrix is not None and self.matrix.dtype.kind in "iuf":
            slab = self.matrix[rows]
            return (slab if positions == list(self.names) else slab[:, positions]).T
        return np.array([self.column(position).numbers[rows] for position in positions])

    def with_columns(self, positions: list[int], values: np.ndarray) -> Any:
        """A copy in the input's form, with some columns replaced by (rows, columns) `values`."""
        everything = positions == list(range(len(self.names)))
        if self.frame is None:
            assert self.matrix is not None
            if everything:
                return values
            result = self.matrix.astype(float if self.matrix.dtype.kind in "iufb" else object)
            result[:, positions] = values
            return result
        if everything:
            return pd.DataFrame(values, self.frame.index, self.frame.columns, copy=False)
        frame = self.frame.copy(deep=False)
        for position, column in zip(positions, values.T, strict=True):
            frame.isetitem(position, column)
        return frame

    def aligned(self, other: Any, name: str) -> Any:
        """Values for each row, in this table's order. pandas objects are matched by index."""
        if self.frame is None or not isinstance(other, pd.Series | pd.DataFrame):
            return as_pandas(other)
        index = self.frame.index
        if other.index.equals(index):
            return other
        if not other.index.is_unique or not index.isin(other.index).all():
            raise DataError(
                f"{name} has {len(other)} rows, whose index does not match that of the "
                f"{self.n_rows} in X. Give it that index, or pass an array to match by position."
            )
        return other.reindex(index)

    def refuse_missing_codes(self, real: Collection[object]) -> None:
        names, found = [str(name) for name in self.names], {}
        allowed = codes_by_column(real, names)
        for name, raw in zip(names, map(self.column, range(len(names))), strict=True):
            if raw.data.dtype.kind in "iufO" and (raw.holds_numbers or raw.limits):
                codes, answers = suspect_codes(raw.numbers), numbers_among(allowed[name])
                found[name] = [code for code in codes if code not in answers]
        refuse_codes(found)

    def without_sparse_numbers(self) -> "Source":
        """With each measured column emptied whose few values a model of it would give away."""
        least = min(limits.LEAST_ROWS_SHOWN, self.n_rows / 2)
        raws = enumerate(map(self.column, range(len(self.names))))
        sparse = [
            at
            for at, raw in raws
            if raw.data.dtype.kind == "f"
            and np.isfinite(raw.numbers[:_GLANCE]).sum() < least
            and 0 < np.isfinite(raw.numbers).sum() < least
        ]
        if not sparse or len(sparse) == len(self.names):
            return self
        warn(f"Too few values to model, so emptied: {quoted(self.names[at] for at in sparse)}.")
        emptied = self.with_columns(sparse, np.full((self.n_rows, len(sparse)), np.nan))
        return Source(emptied, self.threads)

    def empty_rows(self) -> np.ndarray:
        """The rows in which nothing is observed."""
        if self.matrix is not None:
            rows = np.flatnonzero(pd.isna(self.matrix[:, 0]))
            return rows[pd.isna(self.matrix[rows]).all(axis=1)] if len(rows) else rows
        rows = np.flatnonzero(pd.isna(self.column(0).data))
        for position in range(1, len(self.names)):
            if not len(rows):
                break
            rows = rows[np.asarray(pd.isna(self.column(position).data[rows]))]
        return rows

    def take(self, rows: np.ndarray) -> "Source":
        return Source(self.as_frame().iloc[rows] if self.matrix is None else self.matrix[rows])

    def as_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.matrix) if self.frame is None else self.frame


def as_pandas(data: Any) -> Any:
    """Polars and Arrow data as pandas, so that their columns too are matched by name."""
    if isinstance(data, pd.DataFrame | pd.Series) or not hasattr(data, "to_pandas"):
        return data
    return data.to_pandas()


def _as_matrix(X: Any) -> np.ndarray:
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "iuf" and X.size:
        return X
    from sklearn.utils import check_array

    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(object), np.nan)
    elif isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # keeps numbers as numbers beside text
    return check_array(X, dtype=None, ensure_all_finite=False)
