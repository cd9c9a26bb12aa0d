from pathlib import Path

from multimix.files.writing import write_text
from multimix.pipeline.results import Results


def run(
    *, staged: list[Path], released: Path, folder: str, overwrite: bool, table: str | None
) -> None:
    by_name = {
        file.relative_to(path.parent).as_posix(): file
        for path in sorted(staged)
        for file in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])
    }
    top = released.parents[2]  # the prefix of a Snakemake module, if there is one
    Results(top / folder).replace(by_name, overwrite, Path(table).resolve() if table else None)
    write_text("\n".join(by_name) + "\n", released)
