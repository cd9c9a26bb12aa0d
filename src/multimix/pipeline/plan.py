"""What the rules need to know from the config: files, settings and resources."""

import hashlib
import json
import shlex
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from multimix.base.errors import DataError
from multimix.pipeline import config as configuration
from multimix.pipeline.fingerprint import fingerprint
from multimix.pipeline.schema import SECTIONS

ALWAYS = [
    *("report.html", "figures", "selection.csv", "model.json", "assignments.csv", "imputed.csv"),
    *("profiles.csv", "discretized.csv", "bins.csv", "parameters.csv", "residuals.csv"),
]
OPTIONAL = ["outcomes.csv", "imputations.csv", "missingness.csv", "validation.csv", "ttests.csv"]
_NOT_DATA = ("title", "folder", "replica", *SECTIONS)
_LARGE_BYTES = 2_000_000  # a smaller table gains nothing from threads
_MOST_THREADS = 8


def _token(rate: float) -> str:
    """A rate as a percentage without a point, since floats make poor wildcards."""
    return f"{100 * rate:.4f}".rstrip("0").rstrip(".").replace(".", "_")


def _pick(settings: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: settings[key] for key in keys}


@cache
def _digest(path: str) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


class Plan:
    def __init__(self, config: Any) -> None:
        self.config = configuration.complete(config)
        self.datasets: dict[str, dict[str, Any]] = self.config["datasets"]
        for name, entry in self.datasets.items():
            for section in SECTIONS:
                entry[section] = self.config[section] | entry.get(section, {})
            if entry["path"]:
                entry["generate"] = None
                table = configuration.locate_table(entry["path"])
                if not table.is_file():
                    raise DataError(f"datasets.{name}.path: there is no file {entry['path']!r}.")
                entry["path"] = str(table)
        results = {Path(file).resolve() for file in self.published_files()}
        for name, entry in self.datasets.items():
            if entry["path"] and Path(entry["path"]).resolve() in results:
                raise DataError(
                    f"datasets.{name}.path: {entry['path']!r} would be overwritten by a result."
                )

    @staticmethod
    def checked(config: Any) -> "Plan":
        """For the Snakefile: a bad config ends the run with its message and no traceback."""
        from snakemake.exceptions import WorkflowError

        try:
            return Plan(config)
        except DataError as error:
            raise WorkflowError(str(error)) from None

    def lock(self) -> None:
        """Hold the folder until this process ends."""
        from snakemake.exceptions import WorkflowError

        self._lock = FileLock("work/workflow.lock")
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise WorkflowError("Another run is using this folder. Wait for it to end.") from None

    # Files. A result is written under work/, and then published.

    def results_of(self, name: str) -> list[str]:
        entry, validated = self.datasets[name], self._protocols(name)
        wanted = [
            entry["outcomes"],
            entry["inference"]["imputations"],
            entry["missingness"]["rates"],
            validated,
            validated,
        ]
        return ALWAYS + [file for file, on in zip(OPTIONAL, wanted, strict=True) if on]

    def folder_of(self, name: str) -> Path:
        return Path(self.datasets[name]["folder"] or Path(self.config["results"], name))

    def publications(self) -> Iterator[tuple[str, str, str, str]]:
        """For each result: a rule name, its staged and published paths, and what it waits for."""
        for name in self.datasets:
            for file in self.results_of(name):
                title = f"{name}_{file.partition('.')[0]}".replace("-", "__")
                yield (
                    title,
                    f"work/{name}/out/{file}",
                    str(self.folder_of(name) / file),
                    f"work/{name}/out/report.html",
                )
        for file in ("reproduction.csv", "README.md"):
            staged = f"work/{file}"
            yield file.partition(".")[0].lower(), staged, self.published(staged), staged

    def published(self, staged: str) -> str:
        return str(Path(self.config["results"], Path(staged).name))

    def _wanted(self) -> list[tuple[str, str, str, str]]:
        return list(self.publications())[: None if self.config["reproduction"] else -2]

    def staged_files(self) -> list[str]:
        return [staged for _, staged, _, _ in self._wanted()]

    def published_files(self) -> list[str]:
        return [published for _, _, published, _ in self._wanted()]

    def checks(self) -> list[str]:
        return ["work/reproduction.ok"] if self.config["reproduction"] else []

    def _protocols(self, name: str) -> list[str]:
        entry = self.datasets[name]
        return [
            own
            for own in entry["validation"]["protocols"]
            if own != "observed" or entry["label"] is not None
        ]

    def _shares(self, name: str, section: str) -> int:
        own = self.datasets[name][section]
        work = (
            len(own["n_components"])
            if section == "selection"
            else max(own["bootstrap"], own["lrt"], own["stability"])
        )
        return min(own["jobs"], work)

    def explorations(self, wildcards: Any) -> list[str]:
        name = wildcards.dataset
        return [
            f"work/{name}/explore/{share}.pkl" for share in range(self._shares(name, "selection"))
        ]

    def resamples(self, wildcards: Any) -> list[str]:
        name = wildcards.dataset
        return [
            f"work/{name}/resample/{share}.pkl" for share in range(self._shares(name, "inference"))
        ]

    def _rates(self, name: str) -> list[float]:
        return [0.0, *sorted(self.datasets[name]["missingness"]["rates"])]

    def injections(self, wildcards: Any) -> list[str]:
        return [
            f"work/{wildcards.dataset}/inject/{_token(rate)}.pkl"
            for rate in self._rates(wildcards.dataset)
        ]

    def validations(self, wildcards: Any) -> list[str]:
        name = wildcards.dataset
        return [
            f"work/{name}/validate/{own}-{_token(rate)}.pkl"
            for own in self._protocols(name)
            for rate in self._rates(name)
        ]

    def report_inputs(self, wildcards: Any) -> list[str]:
        name = wildcards.dataset
        results = self.results_of(name)
        files = [
            "dataset.pkl",
            "selection.pkl",
            "inference.pkl",
            *(f"out/{file}" for file in results[2:]),
        ]
        files += [f"{stem}.pkl" for stem in ("validation", "outcomes") if f"{stem}.csv" in results]
        extra = self.injections(wildcards)[-1:] if "missingness.csv" in results else []
        extra += ["work/reproduction.csv"] if self._replica(name) else []
        return [f"work/{name}/{file}" for file in files] + extra

    def _replica(self, name: str) -> str | None:
        return self.datasets[name]["replica"] if self.config["reproduction"] else None

    def overview_inputs(self) -> list[str]:
        wanted = ("figures", "missingness.csv", "ttests.csv")
        tables = [
            f"work/{name}/out/{file}"
            for name in self.datasets
            for file in self.results_of(name)
            if file in wanted
        ]
        return [
            "work/reproduction.csv",
            *(f"work/{name}/choice.json" for name in self.datasets),
            *tables,
        ]

    # Resources.

    def _bytes(self, name: str) -> int:
        path = self.datasets[name]["path"]
        packed = path and Path(path).suffix.lower() in (".parquet", ".pq", ".xlsx", ".zsav", ".ods")
        return Path(path).stat().st_size * (5 if packed else 1) if path else 0

    def memory(self, wildcards: Any) -> int:
        return 2000 + 15 * self._bytes(wildcards.dataset) // 2**20

    def table_threads(self, wildcards: Any) -> int:
        return _MOST_THREADS if self._bytes(wildcards.dataset) > _LARGE_BYTES else 1

    def explore_threads(self, wildcards: Any) -> int:
        searching = self.datasets[wildcards.dataset]["selection"]["cells"] == "search"
        return 1 if searching else self.table_threads(wildcards)  # the search explores a sample

    # Settings. A step is given only what it uses, so that nothing else can rerun it.

    def call(self, step: str) -> Callable[[Any], str]:
        def command(wildcards: Any) -> str:
            settings = json.dumps(self._settings(step, wildcards))
            words = [
                sys.executable,
                "-P",
                "-m",
                "multimix.pipeline.steps",
                step,
                "--code",
                fingerprint(step),
            ]
            return shlex.join([*words, "--settings", settings])

        return command

    def _settings(self, step: str, wildcards: Any) -> dict[str, Any]:
        seed = {"seed": self.config["seed"]}
        if step == "overview":
            folders = {name: str(self.folder_of(name)) for name in self.datasets}
            formats = {name: entry["report"]["formats"] for name, entry in self.datasets.items()}
            return {"results": self.config["results"], "folders": folders, "formats": formats}
        if (name := wildcards.get("dataset")) is None:
            return seed if step == "replicas" else {}
        entry = self.datasets[name]
        selection, inference, missingness, validation = (
            entry[own] for own in ("selection", "inference", "missingness", "validation")
        )
        fitting = seed | _pick(selection, "cells", "criterion", "n_init", "max_iter", "tol")
        rate = next(
            (own for own in self._rates(name) if _token(own) == wildcards.get("rate")), None
        )
        masking = seed | {"rate": rate, "depends_on": missingness["depends_on"] if rate else None}
        match step:
            case "ingest":
                data = {key: value for key, value in entry.items() if key not in _NOT_DATA}
                return data | {"digest": entry["path"] and _digest(entry["path"])}
            case "explore":
                counts = sorted(selection["n_components"])
                return fitting | {
                    "counts": counts[int(wildcards.share) :: self._shares(name, "selection")]
                }
            case "select":
                return fitting
            case "discretize":
                return seed | entry["discretize"]
            case "resample":
                share = {"share": int(wildcards.share), "shares": self._shares(name, "inference")}
                return seed | share | _pick(inference, "bootstrap", "lrt", "stability", "n_init")
            case "impute_multiple":
                return seed | _pick(inference, "imputations")
            case "inject":
                choice = _pick(selection, "n_components", "criterion")
                return (
                    masking
                    | choice
                    | {"replicates": missingness["replicates"] if rate else 1}
                    | _pick(missingness, "max_rows")
                )
            case "validate":
                own = _pick(validation, "folds", "methods", "trees", "max_rows") | {
                    "protocol": wildcards.protocol
                }
                return masking | own | _pick(entry["discretize"], "total_bins")
            case "ttest":
                return _pick(validation, "alpha")
            case "report":
                title = entry["title"] or name
                return (
                    seed
                    | entry["report"]
                    | _pick(missingness, "depends_on")
                    | {"title": title, "replica": self._replica(name)}
                )
        return {}
