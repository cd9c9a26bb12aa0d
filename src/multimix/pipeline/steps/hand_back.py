from pathlib import Path
from typing import Any

import pandas as pd

from multimix.base.naming import Naming
from multimix.files.returning import write_returned


def run(
    *,
    table: Path | None = None,
    memberships: Path,
    clustered: Path,
    path: str,
    read: dict[str, Any],
    clusters: dict[str, Any],
) -> None:
    added = pd.read_parquet(memberships)
    naming = Naming.of(added.filter(like="probability_").shape[1], **clusters)
    write_returned(table or Path(path), added, clustered, read, naming.labels)
