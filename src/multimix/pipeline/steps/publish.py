import shutil
from pathlib import Path

from multimix.files.writing import replacing
from multimix.pipeline.steps import Job


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)


def run(job: Job) -> None:
    source, target = job.inputs[0], job.outputs[0]
    if not source.is_dir():
        _copy(source, target)
        return
    # Only figures that an earlier run listed are removed: the user may keep files here too.
    listing = target / ".figures"
    names = sorted(file.name for file in source.iterdir() if not file.name.startswith("."))
    for name in names:
        _copy(source / name, target / name)
    for stale in set(listing.read_text().split() if listing.exists() else ()) - set(names):
        (target / Path(stale).name).unlink(missing_ok=True)
    with replacing(listing) as partial:
        partial.write_text("\n".join(names) + "\n")
