"""From cells of text to numbers, levels and missing values."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from multimix.base import limits
from multimix.base.errors import DataError, quoted
from multimix.base.levels import LIMIT, MOST_CATEGORY_VALUES, Codebook, fold, level_key, level_text
from multimix.base.names import codes_by_column, numbers_among, respelled
from multimix.files.formulas import FORMULA
from multimix.files.text import TEXT, matches, text_array

# "None" and "unknown" are answers, so they are not here.
MARKERS = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "\\n", "missing"]
MARKERS += [".", "..", "?", "-", "--", "–", "—"]
_SIGN = r"^(\d?\++|\+/?-|±)$"
_NUMERIC_ROLES = ("auto", "continuous", "ordinal")
_GAPS = " '\u2019\u00a0\u202f"
_SPACE = r"\s\p{Z}"  # in Arrow's patterns, \s alone misses the no-break spaces
_UNIT = rf"^[$€£¥][{_SPACE}]*|[{_SPACE}]*[%$€£¥]$"
_WITH_UNIT = (
    rf"^[<>≤≥~]?[{_SPACE}]*[+-]?\d+([.,]\d{{3}})*([.,]\d+)?[{_SPACE}]*[^\d{_SPACE}\-/:.,]{{0,8}}$"
)
ID_NAME = re.compile(
    r"(.*[\W_])?(id|identifier|uuid|mrn|zip|postcode)|.*[a-z](?-i:(?<=[a-z])I[Dd])|id[\W_].*"
    r"|(study|u?subj|subject|pat|patient|pt|case|resp|respondent|person|hh|record|user)id|seqn"
    r"|__index_level_\d+__",
    re.IGNORECASE,
)


def _number_pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{other}{_GAPS}]\d{{2,3}})*[{other}{_GAPS}]\d{{3}})"
    return rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _blanked(cells: pa.Array, where: np.ndarray) -> pa.Array:
    return pc.if_else(where, pa.scalar(None, TEXT), cells)


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


class Cleaner:
    """Turns one file's columns into numbers or levels, and notes what it merged."""

    def __init__(
        self,
        decimal: str | None,
        missing: Collection[object],
        real: Collection[object],
        roles: Mapping[str, Collection[str]],
        other_role: str,
    ) -> None:
        self.decimal, self.notes, self.codebook = decimal, list[str](), Codebook()
        self.set_aside: dict[str, str] = {}  # by the file's own structure, with the reason
        self.point_may_group = False  # in a file with semicolons, 1.234 may be a whole number
        self.point_is_decimal = False  # in a spreadsheet's numeric cells
        self.separator, self.starts_with_mark = (
            ",",
            False,
        )  # of a text file, and its byte order mark
        self.markers = list(MARKERS)
        self._typed = missing, real, roles
        self._other_role = other_role
        self._labelled: set[str] = set()

    def bind(self, columns: Sequence[str]) -> None:
        """Match what the user typed with the file's columns."""
        missing, real, roles = self._typed
        self._codes, self._real = (codes_by_column(codes, columns) for codes in (missing, real))
        self._roles = {name: role for role in roles for name in respelled(roles[role], columns)}

    def role(self, name: str) -> str:
        return self._roles.get(name, self._other_role)

    def real_numbers(self, name: str) -> list[float]:
        return numbers_among(self._real[name])

    def without_codes(self, name: str, series: pd.Series) -> pd.Series:
        codes = numbers_among(self._codes[name])
        return series.mask(series.isin(codes)) if codes else series

    def is_declared_missing(self, name: str, label: str) -> bool:
        return fold(label) in self._codes[name]

    def keep_levels(self, name: str) -> None:
        """The column's levels are value labels, which are never markers or misspellings."""
        self._labelled.add(name)

    def clean(self, frame: pd.DataFrame) -> pd.DataFrame:
        self._rows = frame.index
        columns, texts = {}, {}
        for name, series in frame.reset_index(drop=True).items():
            if pd.api.types.infer_dtype(series) in ("string", "empty"):
                texts[name] = pc.utf8_trim_whitespace(text_array(series))
            elif self.role(name) == "text" or name in self._labelled:
                columns[name] = series
            elif isinstance(series.dtype, pd.CategoricalDtype):
                spellings = self._levels(name, pa.array(map(str, series.cat.categories), TEXT))
                levels = (
                    spellings.to_pylist()
                    if pd.api.types.is_string_dtype(series.cat.categories)
                    else series.cat.categories
                )
                kept = pd.CategoricalDtype(pd.Series(levels).dropna().unique())
                columns[name] = self.without_codes(
                    name,
                    series.map(dict(zip(series.cat.categories, levels, strict=True))).astype(kept),
                )
            else:
                columns[name] = self.without_codes(
                    name,
                    series.astype(float)
                    if pd.api.types.infer_dtype(series) == "decimal"
                    else series,
                )
        if self.decimal is None and not self.point_is_decimal:
            read = [cells for name, cells in texts.items() if self.role(name) in _NUMERIC_ROLES]
            self.decimal = file_mark([cells[:2000] for cells in read]) or file_mark(
                [cells[2000:] for cells in read if self.point_may_group or _occurs(cells, ",")]
            )
        for name in list(texts):
            columns[name] = self._column(name, texts.pop(name))
        result = pd.DataFrame({name: columns[name] for name in frame.columns})
        found = {"notes": self.notes, "codebook": self.codebook, "set_aside": self.set_aside}
        result.attrs = {key: value for key, value in found.items() if value}
        return result

    def _column(self, name: str, cells: pa.Array) -> pd.Series:
        role = self.role(name)
        if (
            role in ("auto", "continuous")
            and (limited := self._with_limits(name, cells)) is not None
        ):
            return limited
        numbers = None if role == "text" else self._numbers(name, cells, role)
        if numbers is not None and role == "categorical" and _spelling_matters(cells, numbers):
            coded = self.without_codes(name, pd.Series(numbers)).isna().to_numpy()
            cells, numbers = _blanked(cells, coded), None
        if numbers is None:
            if role == "text":
                words = _blanked(cells, pc.equal(cells, "")).to_pandas()
            else:
                words = self._levels(name, cells).to_pandas()
            return words.mask(words.isna())  # pandas 2 would hold None, not NaN
        series = self.without_codes(name, pd.Series(numbers))
        whole = (series.abs() < 2**53).all() and (series == series.round()).all()
        return series.astype(np.int64) if whole else series

    def _with_limits(self, name: str, cells: pa.Array) -> pd.Series | None:
        """Numbers among which some are written as <0.5 or >100: text, with a decimal point."""
        if not _occurs(cells, LIMIT + r"[+-]?[.,]?\d"):
            return None
        bare = pc.replace_substring_regex(cells, LIMIT, "")
        if (numbers := self._numbers(name, bare, self.role(name))) is None:
            return None
        values = self.without_codes(name, pd.Series(numbers))
        signs = cells.to_pandas().str.extract(f"({LIMIT})")[0].fillna("").str.strip()
        return (signs + values.map(level_text)).mask(values.isna())

    def _is_missing(self, name: str, cells: pa.Array, answers: Collection[str] = ()) -> np.ndarray:
        markers = set(self.markers).difference(answers, self._real[name]).union(self._codes[name])
        return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array([None, *markers], TEXT)))

    def _numbers(self, name: str, cells: pa.Array, role: str) -> np.ndarray | None:
        """The column as numbers, or None if it is a column of words or of codes."""
        absent = self._is_missing(name, cells)
        if absent.all():
            return np.full(len(cells), np.nan)
        if role != "continuous" and (not _occurs(cells, r"\d") or _are_codes(cells)):
            return None
        written = _blanked(cells, absent)
        if self.decimal == "." or (self.decimal is None and not self.point_may_group):
            with suppress(pa.ArrowInvalid):  # most columns hold plain numbers and nothing else
                return _floats(written)
        written = _without_unit(pc.replace_substring(written, "\u2212", "-"))
        mark = self._decimal_mark(name, written)
        valid = matches(written, _number_pattern(mark))
        digits = _blanked(written, ~valid)
        for separator in _GAPS + ("," if mark == "." else "."):
            digits = pc.replace_substring(digits, separator, "")
        numbers = _floats(pc.replace_substring(digits, ",", "."))
        stray = ~valid & ~absent
        if not stray.any():
            return numbers
        words, n_values = cells.filter(stray).unique(), len(pd.unique(numbers[valid]))
        many = n_values > MOST_CATEGORY_VALUES
        if (many or role == "continuous") and words.to_pylist() == ["None"]:
            return numbers  # among measurements, this is Python's word for missing
        n_numeric = n_values + matches(words, _WITH_UNIT).sum()
        measured = n_numeric > MOST_CATEGORY_VALUES and 2 * n_numeric >= n_values + len(words)
        fractional = (numbers != numbers.round())[valid].any() and valid.sum() > 4 * stray.sum()
        if role == "continuous" or (
            role == "auto" and (measured or fractional) and not ID_NAME.fullmatch(name)
        ):
            at = stray.argmax()
            raise DataError(
                f"Column {name!r} holds numbers, but row {self._rows[at]} holds "
                f"{cells[at].as_py()!r} ({stray.sum()} such cell(s)). Correct it, declare it with "
                "--missing, or give the column to --categorical or --drop."
                + f" The file's decimal mark is {mark!r}."
                * _occurs(words, r"\d[.,]\d")
            )
        return None

    def _decimal_mark(self, name: str, written: pa.Array) -> str:
        if self.decimal is not None:
            return self.decimal
        point, comma = (matches(written, _number_pattern(mark)) for mark in ".,")
        votes = (point & ~comma).sum(), (comma & ~point).sum()
        if any(votes):
            return "." if votes[0] >= votes[1] else ","
        either = written.filter(point & matches(written, "[.,]"))
        if not len(either) or (not _occurs(either, ",") and not self.point_may_group):
            return "."
        raise DataError(
            f"In column {name!r}, {either[0].as_py()!r} may have a decimal mark or a thousands "
            "separator. Say which mark is decimal with --decimal . or --decimal ,"
        )

    def _levels(self, name: str, cells: pa.Array) -> pa.Array:
        """Words, with missing values blanked and each level in its commonest spelling."""
        encoded = cells.dictionary_encode(null_encoding="encode")
        words, codes = encoded.dictionary, encoded.indices
        signs = ("-", "--", "–", "—") if _occurs(words, _SIGN) else ()  # answers, on such a scale
        absent = self._is_missing(name, words, signs)
        words = pc.replace_substring_regex(_blanked(words, absent), f"^'({FORMULA})", r"\1")
        if len(words.unique()) > min(3 * limits.MAX_LEVELS, max(20, len(cells) / 2)):
            return words.take(codes)
        counts: Counter[str] = Counter()
        for word, count in zip(words.to_pylist(), np.bincount(codes), strict=True):
            if word is not None:
                counts[word] += count
        spellings: dict[str, list[str]] = {}
        for word in sorted(counts, key=lambda word: (-counts[word], word)):
            spellings.setdefault(level_key(word), []).append(word)
        for same in spellings.values():
            if len(same) > 1:
                self.notes.append(f"Column {name!r}: {quoted(same)} were read as one level.")
        commonest = {word: same[0] for same in spellings.values() for word in same}
        return pa.array(map(commonest.get, words.to_pylist()), TEXT).take(codes)


def _occurs(cells: pa.Array, pattern: str) -> bool:
    """Whether any cell holds the pattern. The first rows usually settle it."""
    return bool(matches(cells[:2000], pattern).any() or matches(cells[2000:], pattern).any())


def _are_codes(cells: pa.Array) -> bool:
    """Whether numbers would lose these cells' leading zeros or last digits."""
    return not _occurs(cells, r"\d[.,]") and _occurs(cells, r"^(0\d+|\d{16,})$")


def _without_unit(cells: pa.Array) -> pa.Array:
    """Drop a currency or percent sign, if every cell has the same one."""
    if not _occurs(cells, "[%$€£¥]"):
        return cells
    units = pc.struct_field(pc.extract_regex(cells.drop_null(), f"(?P<unit>{_UNIT})"), "unit")
    if len(pc.utf8_trim_whitespace(units).unique()) > 1:
        return cells
    return pc.replace_substring_regex(cells, _UNIT, "", max_replacements=1)


def _spelling_matters(cells: pa.Array, numbers: np.ndarray) -> bool:
    """Whether codes would change as numbers, beyond the .0 that some programs add to each."""
    written = cells.filter(~np.isnan(numbers)).unique()
    plain = {level_text(number) for number in np.unique(numbers[~np.isnan(numbers)])}
    return set(written.to_pylist()) not in (plain, {f"{text}.0" for text in plain})


def file_mark(columns: Sequence[pa.Array]) -> str | None:
    """The decimal mark that the most cells cannot be read without, if any shows it."""
    votes = Counter[str]()
    for cells in columns:
        bare = pc.replace_substring_regex(cells, f"{LIMIT}|{_UNIT}|^\u2212", "")
        point, comma = (matches(bare, _number_pattern(mark)) for mark in ".,")
        votes.update({".": (point & ~comma).sum(), ",": (comma & ~point).sum()})
    return max(".,", key=votes.__getitem__) if votes.total() else None
