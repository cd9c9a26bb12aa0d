"""What the rules need to know from the config: files, shares of the work, and resources."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from multimix.base.errors import DataError, require_table, table_files
from multimix.pipeline import config as configuration
from multimix.pipeline.schema import SECTIONS

_DRAWN = ["report.html", "report.docx", "tables.xlsx", "figures"]
_TABLES = [
    *("selection.csv", "model.json", "assignments.csv", "imputed.csv", "profiles.csv"),
    *("discretized.csv", "bins.csv", "parameters.csv", "residuals.csv", "wild.csv"),
    *("unusual.csv", "table1.csv"),
]
# These have a row for each of the user's rows, so they stay out of the workbook.
_BY_ROW: tuple[str, ...] = (
    "assignments",
    "imputed",
    "discretized",
    "imputations",
    "bch_weights",
    "clustered",
)
_BY_ROW += ("unusual", "wild", "changed")
# The steps that write these do not know the clusters' names, so that a new name reruns none.
_NAMED_LATER: tuple[str, ...] = (
    "model",
    "parameters",
    "outcomes",
    "contrasts",
    "survival",
    "effects",
)
_NAMED_LATER += ("predictors", "replication", "sensitivity_estimates")
_RETURNED_AS = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), ".xlsx")
_RETURNED_AS |= dict.fromkeys((".gz", ".bz2", ".xz", ".zst", ".zip"), ".csv.gz")
_RETURNED_AS |= {".pq": ".parquet", ".sas7bdat": ".xpt"}
_RETURNED_AS |= {own: own for own in (".sav", ".zsav", ".dta", ".xpt", ".parquet", ".tsv", ".txt")}
SUMMARIES = ["columns.json", "choice.json", "released.txt"]
_COMPRESSED = (".parquet", ".pq", ".xlsx", ".zsav", ".ods", ".gz", ".bz2", ".xz", ".zst", ".zip")
_LARGE_BYTES = 2_000_000  # a smaller table gains nothing from threads
MOST_THREADS = 8


class Publication(NamedTuple):
    """A result is written under work/, and then copied to its place."""

    rule: str
    staged: str
    published: str
    after: str  # the file that must be ready first


def _rate_wildcard(rate: float) -> str:
    """A rate as a percentage without a point, since floats make poor wildcards."""
    return f"{100 * rate:.4f}".rstrip("0").rstrip(".").replace(".", "_")


class Plan:
    """Methods that take `wildcards` are the rules' input, params and resource functions."""

    def __init__(self, config: Any) -> None:
        self.config = configuration.complete(config)
        self.datasets: dict[str, dict[str, Any]] = self.config["datasets"]
        for entry in self.datasets.values():
            for section in SECTIONS:
                entry[section] = self.config[section] | entry.get(section, {})
            if entry["path"]:
                entry |= {"path": str(configuration.locate_table(entry["path"])), "generate": None}
            if entry["analysis"]["cohort"] and entry["replicate_by"]:
                raise DataError("Replicate in a second table or by a column, not in both at once.")
        results = {Path(file).resolve() for file in self.published_files()}
        for name, entry in self.datasets.items():
            for path in filter(None, (entry["path"], entry["analysis"]["cohort"])):
                if Path(path).resolve() in results:
                    raise DataError(
                        f"datasets.{name}.path: {path!r} would be overwritten by a result."
                    )

    def require_tables(self) -> None:
        for entry in self.datasets.values():
            for path in filter(None, (entry["path"], entry["analysis"]["cohort"])):
                require_table(Path(path))

    # Results.

    def results_of(self, name: str) -> list[str]:
        entry = self.datasets[name]
        compared, analysis = entry["outcomes"] or entry["time"], entry["analysis"]
        enumerated = entry["inference"]["enumerate"] or entry["inference"]["lrt"]
        replicated = entry["replicate_by"] or analysis["cohort"]
        path = Path(entry["path"] or "")
        suffix = _RETURNED_AS.get(path.suffix.lower(), ".parquet" if path.is_dir() else ".csv")
        wanted = {
            f"clustered{suffix}": entry["path"],
            **dict.fromkeys(
                ("short_form.csv", "points.csv", "score.html"), entry["short_form"]["enabled"]
            ),
            "enumeration.csv": enumerated,
            "models": enumerated,
            "outcomes.csv": entry["outcomes"],
            "contrasts.csv": compared,
            "survival.csv": entry["time"],
            "effects.csv": entry["treatment"],
            "predictors.csv": entry["predictors"],
            "bch_weights.csv": compared or entry["predictors"],
            "replication.csv": replicated,
            "invariance.csv": replicated,
            "drift.csv": replicated,
            "sensitivity.csv": analysis["shifts"],
            "sensitivity_estimates.csv": analysis["shifts"] and compared,
            "imputations.csv": entry["inference"]["imputations"],
            "missingness.csv": entry["missingness"]["rates"],
            "changed.csv": entry["missingness"]["rates"],
            "validation.csv": self._protocols(name),
            "ttests.csv": self._protocols(name),
        }
        return _DRAWN + _TABLES + [file for file in wanted if wanted[file]]

    def _staged(self, name: str, file: str) -> str:
        later = any(self.datasets[name]["clusters"].values()) and Path(file).stem in _NAMED_LATER
        return f"work/{name}/{'named' if later else 'out'}/{file}"

    def folder_of(self, name: str) -> Path:
        return Path(self.datasets[name]["folder"] or Path(self.config["results"], name))

    def at_top(self, file: str) -> str:
        return str(Path(self.config["results"], file))

    def publications(self, with_reproduction: bool) -> Iterator[Publication]:
        for name in self.datasets:
            for file in self.results_of(name):
                stem = "document" if file == "report.docx" else file.partition(".")[0]
                yield Publication(
                    rule=f"publish_{name}_{stem}".replace("-", "__"),
                    staged=self._staged(name, file),
                    published=str(self.folder_of(name) / file),
                    after=f"work/{name}/released.txt",
                )
        for file in ("reproduction.csv", "README.md") if with_reproduction else ():
            staged = f"work/{file}"
            yield Publication(
                f"publish_{Path(file).stem.lower()}", staged, self.at_top(file), staged
            )

    def staged_files(self) -> list[str]:
        return [result.staged for result in self.publications(self.config["reproduction"])]

    def published_files(self) -> list[str]:
        return [result.published for result in self.publications(self.config["reproduction"])]

    def staged_results(self, wildcards: Any) -> list[str]:
        name = wildcards.dataset
        return [self._staged(name, file) for file in self.results_of(name)]

    def staged_tables(self, wildcards: Any) -> list[str]:
        name = wildcards.dataset
        return [self._staged(name, file) for file in self.results_of(name) if file not in _DRAWN]

    def workbook_tables(self, wildcards: Any) -> list[str]:
        tables = [path for path in self.staged_tables(wildcards) if path.endswith(".csv")]
        return [path for path in tables if Path(path).stem not in _BY_ROW]

    def staged_by_dataset(self, file: str) -> list[str]:
        """This result, of each data set that has it."""
        return [
            f"work/{name}/out/{file}" for name in self.datasets if file in self.results_of(name)
        ]

    def title(self, wildcards: Any) -> str:
        return self.datasets[wildcards.dataset]["title"] or wildcards.dataset

    def replica(self, wildcards: Any) -> str | None:
        return self.datasets[wildcards.dataset]["replica"] if self.config["reproduction"] else None

    def linked_folders(self) -> dict[str, str]:
        """Each data set's folder, as the overview links to it."""
        top = self.config["results"]
        return {name: os.path.relpath(self.folder_of(name), top) for name in self.datasets}

    # Work that several jobs share.

    def exploring_jobs(self, wildcards: Any) -> int:
        selection = self.datasets[wildcards.dataset]["selection"]
        given = selection["cells"] != "search"  # each step of the search builds on the last
        return min(selection["jobs"], len(selection["n_components"])) * given

    def counts_to_explore(self, wildcards: Any) -> list[int]:
        counts = sorted(self.datasets[wildcards.dataset]["selection"]["n_components"])
        return counts[int(wildcards.share) :: self.exploring_jobs(wildcards)]

    def explorations(self, wildcards: Any) -> list[str]:
        shares = range(self.exploring_jobs(wildcards))
        return [f"work/{wildcards.dataset}/explore/{share}.npz" for share in shares]

    def resampling_jobs(self, wildcards: Any) -> int:
        inference = self.datasets[wildcards.dataset]["inference"]
        most = max(inference["bootstrap"], inference["lrt"], inference["stability"])
        return min(inference["jobs"], most)

    def resamples(self, wildcards: Any) -> list[str]:
        shares = range(self.resampling_jobs(wildcards))
        return [f"work/{wildcards.dataset}/resample/{share}.npz" for share in shares]

    # Rates of deletion. At rate 0 the other settings of deletion must not cause a rerun.

    def _rates(self, name: str) -> dict[str, float]:
        rates = [0.0, *sorted(self.datasets[name]["missingness"]["rates"])]
        return {_rate_wildcard(rate): rate for rate in rates}

    def rate(self, wildcards: Any) -> float:
        return self._rates(wildcards.dataset)[wildcards.rate]

    def replicates_at_rate(self, wildcards: Any) -> int:
        missingness = self.datasets[wildcards.dataset]["missingness"]
        return missingness["replicates"] if self.rate(wildcards) else 1

    def deletion_at_rate(self, wildcards: Any) -> dict[str, Any]:
        plain = {"depends_on": None, "not_at_random": False}
        missingness = self.datasets[wildcards.dataset]["missingness"]
        return {key: missingness[key] for key in plain} if self.rate(wildcards) else plain

    def injection_scores(self, wildcards: Any) -> list[str]:
        name = wildcards.dataset
        return [f"work/{name}/inject/{rate}.parquet" for rate in self._rates(name)]

    def detail_at_highest_rate(self, wildcards: Any) -> str:
        return f"work/{wildcards.dataset}/inject/{list(self._rates(wildcards.dataset))[-1]}.npz"

    def _protocols(self, name: str) -> list[str]:
        entry = self.datasets[name]
        protocols = entry["validation"]["protocols"]
        return [kind for kind in protocols if kind != "observed" or entry["label"] is not None]

    def validations(self, wildcards: Any) -> list[str]:
        name = wildcards.dataset
        return [
            f"work/{name}/validate/{protocol}-{rate}.parquet"
            for protocol in self._protocols(name)
            for rate in self._rates(name)
        ]

    # Resources. Snakemake asks again just before a job starts, when a table made upstream exists.

    def _table_bytes(self, name: str) -> int:
        path = self.datasets[name]["path"]
        files = table_files(Path(path)) if path else []
        return sum(f.stat().st_size * (5 if f.suffix.lower() in _COMPRESSED else 1) for f in files)

    def memory(self, wildcards: Any) -> int:
        return 2000 + 15 * self._table_bytes(wildcards.dataset) // 2**20

    def table_threads(self, wildcards: Any) -> int:
        return MOST_THREADS if self._table_bytes(wildcards.dataset) > _LARGE_BYTES else 1

    def is_searched(self, wildcards: Any) -> bool:
        return self.datasets[wildcards.dataset]["selection"]["cells"] == "search"
