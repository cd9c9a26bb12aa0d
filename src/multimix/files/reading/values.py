"""From cells of text to numbers, levels and missing values."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd
import polars as pl

from multimix.base import limits
from multimix.base.errors import DataError, quoted
from multimix.base.levels import MOST_CATEGORY_VALUES, level_text
from multimix.files.writing import FORMULA

# "None" and "unknown" are answers, so they are not here.
_MISSING = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "\\n", "missing"]
_MISSING += [".", "..", "?", "-", "--", "–", "—"]
_GAPS = " '\u2019\u00a0\u202f"
_UNIT = r"^[$€£¥]\s*|\s*[%$€£¥]$"
_WITH_UNIT = r"^[<>≤≥~]?\s*[+-]?\d+([.,]\d{3})*([.,]\d+)?\s*[^\d\s\-/:.,]{0,8}$"
ID_NAME = re.compile(
    r"(.*[\W_])?(id|identifier|uuid|mrn|zip|postcode)|.*[a-z](?-i:(?<=[a-z])I[Dd])|id[\W_].*",
    re.IGNORECASE,
)


def fold(name: object) -> str:
    """Names and levels that differ only in case, spacing or Unicode form are the same."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split()).casefold()


def _number_pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{other}{_GAPS}]\d{{2,3}})*[{other}{_GAPS}]\d{{3}})"
    return rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


class Cleaner:
    def __init__(
        self,
        decimal: str | None,
        missing: Collection[object],
        text: Collection[str],
        categorical: Collection[str],
        continuous: Collection[str],
        others_as_text: bool,
    ) -> None:
        self.decimal, self.notes = decimal, list[str]()
        self.point_may_group = False  # in a file with semicolons, 1.234 may be a whole number
        self.point_is_decimal = False
        self._codes = [fold(level_text(code)) for code in missing]
        numeric_codes = pd.to_numeric(
            pd.Series(self._codes, dtype=object).str.replace(",", "."), errors="coerce"
        )
        self._numeric_codes = numeric_codes.dropna().tolist()
        roles = {"categorical": categorical, "continuous": continuous, "text": text}
        self._roles = {fold(name): role for role, names in roles.items() for name in names}
        self._other_role = "text" if others_as_text else "auto"
        self._marks_seen: set[str] = set()

    def role(self, name: object) -> str:
        return self._roles.get(fold(name), self._other_role)

    def without_codes(self, series: pd.Series) -> pd.Series:
        return series.mask(series.isin(self._numeric_codes)) if self._numeric_codes else series

    def clean(self, frame: pd.DataFrame) -> pd.DataFrame:
        self._rows = frame.index
        columns, texts = {}, {}
        for name, series in frame.reset_index(drop=True).items():
            if pd.api.types.infer_dtype(series) in ("string", "empty"):
                texts[name] = pl.Series(series.astype("str"), dtype=pl.String).str.strip_chars()
            elif self.role(name) == "text":
                columns[name] = series
            elif isinstance(series.dtype, pd.CategoricalDtype):
                spellings = self._levels(
                    name, pl.Series([str(c) for c in series.cat.categories], dtype=pl.String)
                )
                levels = (
                    spellings.to_list()
                    if pd.api.types.is_string_dtype(series.cat.categories)
                    else series.cat.categories
                )
                kept = pd.CategoricalDtype(pd.Series(levels).dropna().unique())
                columns[name] = self.without_codes(
                    series.map(dict(zip(series.cat.categories, levels, strict=True))).astype(kept)
                )
            else:
                columns[name] = self.without_codes(
                    series.astype(float)
                    if pd.api.types.infer_dtype(series) == "decimal"
                    else series
                )
        for name, own in texts.items():
            if self.role(name) != "text":
                self._marks_seen |= _evident_marks(own.head(2000))
        for name in list(texts):
            columns[name] = self._column(name, texts.pop(name))
        result = pd.DataFrame({name: columns[name] for name in frame.columns})
        if self.notes:
            result.attrs["notes"] = self.notes
        return result

    def _column(self, name: str, cells: pl.Series) -> pd.Series:
        role = self.role(name)
        numbers = None if role == "text" else self._numbers(name, cells, role)
        if numbers is None:
            words = cells.replace("", None) if role == "text" else self._levels(name, cells)
            return words.to_pandas().astype("str")
        series = self.without_codes(pd.Series(numbers))
        whole = (series.abs() < 2**53).all() and (series == series.round()).all()
        return series.astype(np.int64) if whole else series

    def _is_missing(self, cells: pl.Series) -> pl.Series:
        return cells.str.to_lowercase().is_in([*_MISSING, *self._codes]).fill_null(True)

    def _numbers(self, name: str, cells: pl.Series, role: str) -> np.ndarray | None:
        """The column as numbers, or None if it is a column of words or of codes."""
        distinct_head = cells.head(2000).unique()
        if (
            role != "continuous"
            and not distinct_head.str.contains(r"\d").any()
            and not cells.str.contains(r"\d").any()
        ):
            return None if not self._is_missing(cells).all() else np.full(len(cells), np.nan)
        if (
            role != "continuous"
            and cells.str.contains(r"^(0\d+|\d{16,})$").any()
            and not cells.str.contains(r"\d[.,]").any()
        ):
            return None  # a number would lose its leading zeros or its last digits
        numbers = cells.cast(pl.Float64, strict=False)
        rest = cells.filter(numbers.is_null())
        plain = (
            self._is_missing(rest).all()
            and self.decimal != ","
            and not (self.point_may_group and self.decimal is None)
        )
        if plain:
            return numbers.to_numpy()
        absent = self._is_missing(cells)
        written = cells.set(absent, None).str.replace("\u2212", "-", literal=True)
        if written.str.extract(f"({_UNIT})").str.strip_chars().filter(~absent).n_unique() == 1:
            written = written.str.replace(_UNIT, "")
        mark = self._decimal_mark(name, written)
        valid = written.str.contains(_number_pattern(mark)).fill_null(False)
        digits = written.set(~valid, None).str.replace_all(
            f"[{_GAPS}{',' if mark == '.' else '.'}]", ""
        )
        numbers = digits.str.replace(",", ".", literal=True).cast(pl.Float64)
        stray, n_values = ~valid & ~absent, numbers.drop_nulls().n_unique()
        many = n_values > MOST_CATEGORY_VALUES
        if (many or role == "continuous") and (cells.filter(stray) == "None").all():
            return numbers.to_numpy()  # among measurements, this is Python's word for missing
        if not stray.any():
            return numbers.to_numpy()
        words = cells.filter(stray).unique()
        n_numeric = n_values + int(words.str.contains(_WITH_UNIT).sum())
        measured = n_numeric > MOST_CATEGORY_VALUES and 2 * n_numeric >= n_values + len(words)
        fractional = bool((numbers % 1 != 0).any()) and valid.sum() > 4 * stray.sum()
        if role == "continuous" or (
            role == "auto" and (measured or fractional) and not ID_NAME.fullmatch(name)
        ):
            at = stray.arg_true()[0]
            raise DataError(
                f"Column {name!r} holds numbers, but row {self._rows[at]} holds {cells[at]!r} "
                f"({stray.sum()} such cell(s)). Correct it, declare it with --missing, or give "
                "the column to --categorical or --drop."
            )
        return None

    def _decimal_mark(self, name: str, written: pl.Series) -> str:
        if self.decimal is not None:
            return self.decimal
        point, comma = (written.str.contains(_number_pattern(mark)) for mark in ".,")
        votes = int((point & ~comma).sum()), int((comma & ~point).sum())
        if any(votes):
            return "." if votes[0] >= votes[1] else ","
        either = written.filter((point & written.str.contains("[.,]")).fill_null(False))
        if either.is_empty() or (not either.str.contains(",").any() and not self.point_may_group):
            return "."
        if len(self._marks_seen) == 1 and not self.point_is_decimal:
            return next(iter(self._marks_seen))
        raise DataError(
            f"In column {name!r}, {either[0]!r} may have a decimal mark or a thousands "
            "separator. Say which mark is decimal with --decimal . or --decimal ,"
        )

    def _levels(self, name: str, cells: pl.Series) -> pl.Series:
        """Words, with missing values blanked and each level in its commonest spelling."""
        absent = self._is_missing(cells)
        if (cells == "+").any():
            absent &= (cells != "-").fill_null(True)
        cells = cells.set(absent, None).str.replace(f"^'({FORMULA})", "$1")
        if cells.n_unique() > min(3 * limits.MAX_LEVELS, max(20, len(cells) / 2)):
            return cells
        spellings: dict[str, list[str]] = {}
        counts = cells.drop_nulls().alias("word").value_counts().rows()
        for word, _ in sorted(counts, key=lambda pair: (-pair[1], pair[0])):
            genotype = re.fullmatch(r"(?i)(?:([a-z])\1)+", word)  # AA, Aa and aa do differ
            spellings.setdefault(word if genotype else fold(word), []).append(word)
        for same in spellings.values():
            if len(same) > 1:
                self.notes.append(f"Column {name!r}: {quoted(same)} were read as one level.")
        return cells.replace({word: same[0] for same in spellings.values() for word in same[1:]})


def _evident_marks(cells: pl.Series) -> set[str]:
    """The decimal marks that some of these cells cannot be read without."""
    point, comma = (cells.str.contains(_number_pattern(mark)) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
