import shutil
from pathlib import Path

from multimix.files.writing import replacing, write_text


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)


def run(*, staged: Path, published: Path) -> None:
    if not staged.is_dir():
        _copy(staged, published)
        return
    # Only figures that an earlier run listed are removed: the user may keep files here too.
    listing = published / ".figures"
    names = sorted(file.name for file in staged.iterdir() if not file.name.startswith("."))
    for name in names:
        _copy(staged / name, published / name)
    for stale in set(listing.read_text().split() if listing.exists() else ()) - set(names):
        (published / Path(stale).name).unlink(missing_ok=True)
    write_text("\n".join(names) + "\n", listing)
