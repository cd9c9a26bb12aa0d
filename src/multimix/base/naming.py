"""What clusters are called, and the order in which they are shown. Their numbers never change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from multimix.base.errors import DataError, quoted

if TYPE_CHECKING:
    import pandas as pd

NAME_COLUMNS = {"cluster": "cluster_name", "against": "against_name"}


@dataclass(frozen=True)
class Naming:
    given: tuple[str | None, ...]  # by cluster
    order: tuple[int, ...]

    @staticmethod
    def of(
        count: int,
        names: Sequence[str | None] | Mapping[Any, str] | None = None,
        order: Sequence[int | str] | None = None,
    ) -> "Naming":
        """`names` go by number. `order` has numbers or names; clusters that it omits come last."""
        if isinstance(names, str):
            raise DataError("Give the clusters' names as a list, or as a dict by number.")
        pairs = names.items() if isinstance(names, Mapping) else enumerate(names or ())
        by_number = {str(k): " ".join(str(name).split()) for k, name in pairs if name is not None}
        numbers = {str(k): k for k in range(count)}
        if absent := [k for k in by_number if k not in numbers]:
            raise DataError(
                f"A name is given for cluster {absent[0]}, but the clusters are 0 to {count - 1}."
            )
        given = tuple(by_number.get(k) or None for k in numbers)
        labels = Naming(given, ()).labels
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise DataError(f"Two clusters are named {twice[0]!r}.")
        by_name = {label: k for k, label in enumerate(labels)}
        first = [
            by_name.get(key, numbers.get(key)) if isinstance(key, str) else numbers.get(str(key))
            for key in order or ()
        ]
        if None in first or len(set(first)) < len(first):
            raise DataError(
                f"The order {quoted(order or ())} must list clusters once each, by name or as "
                f"0 to {count - 1}."
            )
        return Naming(given, tuple(dict.fromkeys([*first, *range(count)])))  # type: ignore[list-item]

    @property
    def labels(self) -> list[str]:
        """By number."""
        return [name or f"cluster {k}" for k, name in enumerate(self.given)]

    @property
    def shown(self) -> dict[int, str]:
        """Number to label, in the order of showing."""
        return {k: self.labels[k] for k in self.order}

    @property
    def record(self) -> dict[str, Any]:
        """Its keys in `model.json`."""
        return {"cluster_names": self.given, "cluster_order": self.order}

    @property
    def has_names(self) -> bool:
        return any(self.given)

    def name_of(self, cluster: object) -> str:
        """Of a number in any spelling. Anything else, such as "all", has no name."""
        text = str(cluster).removesuffix(".0")
        return self.labels[int(text)] if text.isdigit() else ""

    def added_to(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """With names beside the columns that hold cluster numbers, if there are names."""
        for column, name in NAME_COLUMNS.items():
            if self.has_names and column in table and name not in table:
                table = table.copy()
                names = table[column].astype(object).map(self.name_of)
                table.insert(list(table.columns).index(column) + 1, name, names)
        return table
