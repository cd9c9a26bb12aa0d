import shutil
from pathlib import Path

from multimix.files.writing import replacing


def run(*, staged: Path, published: Path, is_released: bool) -> None:
    """A data set's results are in place already, unless one was deleted since."""
    for source in staged.glob("[!.]*") if staged.is_dir() else [staged]:
        target = published / source.name if staged.is_dir() else published
        if not (is_released and target.exists()):
            with replacing(target) as partial:
                shutil.copyfile(source, partial)
