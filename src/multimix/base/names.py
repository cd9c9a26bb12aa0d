"""Columns as a user types them: in any letter case, as ranges, and before a code."""

from collections.abc import Iterable, Sequence

from multimix.base.errors import DataError
from multimix.base.levels import fold, level_text


def respelled(names: Iterable[object], columns: Sequence[str]) -> list[str]:
    """In the table's spelling, with `first:last` written out. An unknown name stays as typed."""
    places = {fold(name): at for at, name in enumerate(columns)}
    places |= {name: at for at, name in enumerate(columns)}

    def place(name: str) -> int | None:
        return places.get(name, places.get(fold(name)))

    def spanned(name: str) -> Sequence[str]:
        if (at := place(name)) is not None:
            return [columns[at]]
        for cut in (cut for cut, letter in enumerate(name) if letter == ":"):
            first, last = place(name[:cut]), place(name[cut + 1 :])
            if first is not None and last is not None:
                if first > last:
                    raise DataError(f"The range {name!r} runs backwards in the table.")
                return columns[first : last + 1]
        return [name]

    return [column for name in names for column in spanned(str(name))]


def _scope(code: object, columns: Sequence[str]) -> tuple[list[str], str]:
    """The columns that a code such as `q1:q5,age=9` names, and the code itself."""
    left, equals, bare = level_text(code).rpartition("=")
    if not equals:
        return [], bare
    if left in columns:
        return [left], bare
    typed = [left] if fold(left) in map(fold, columns) else left.split(",")
    named = [name for name in respelled(typed, columns) if name in columns]
    return named, bare if named else level_text(code)


def codes_by_column(codes: Iterable[object], columns: Sequence[str]) -> dict[str, list[str]]:
    """A code that names no column, such as -99, holds in all."""
    found: dict[str, list[str]] = {name: [] for name in columns}
    for named, code in (_scope(code, columns) for code in codes):
        for name in named or columns:
            found[name].append(fold(code))
    return found


def written_out(codes: Iterable[object], columns: Sequence[str]) -> list[object]:
    """The same codes, each with one column at most."""
    found: list[object] = []
    for code in codes:
        named, bare = _scope(code, columns)
        found += [f"{name}={bare}" for name in named] if named else [code]
    return found


def numbers_among(codes: Iterable[str]) -> list[float]:
    numbers = []
    for code in codes:
        try:
            numbers.append(float(code.replace(",", ".")))
        except ValueError:
            continue
    return numbers
