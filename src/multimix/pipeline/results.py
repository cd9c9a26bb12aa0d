"""A folder of results: replace one run's files by another's, and never touch anyone else's."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from multimix.base.errors import DataError, quoted
from multimix.files.writing import write_json

_LEDGER = ".results.json"
_REPORT = "report.html"


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:20]


class Results:
    """The ledger has, by file, the digests of what was written there and the file's permissions."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.digests, self.modes = folder, dict[str, list[str]](), dict[str, int]()
        with suppress(OSError, ValueError, KeyError, TypeError):  # then no file counts as ours
            ledger = json.loads((folder / _LEDGER).read_bytes())
            self.digests, self.modes = ledger["digests"], ledger["modes"]

    def _save(self) -> None:
        write_json({"digests": self.digests, "modes": self.modes}, self.folder / _LEDGER)

    def _present(self, names: Iterable[str]) -> dict[str, str]:
        paths = {name: self.folder / name for name in names if ".." not in Path(name).parts}
        return {name: _digest(path) for name, path in paths.items() if path.is_file()}

    def replace(self, staged: Mapping[str, Path], overwrite: bool, spare: Path | None) -> None:
        """Old files all go before a new one comes, so that no instant shows two runs together."""
        new = {name: _digest(path) for name, path in staged.items()}
        present = self._present([*self.digests, *new])
        ours = {name for name, now in present.items() if now in self.digests.get(name, ())}
        changed = [name for name in new if present.get(name) != new[name]]
        if not overwrite and (foreign := [n for n in changed if n in present and n not in ours]):
            raise DataError(
                f"{quoted(foreign)} in {str(self.folder.resolve())!r} was not written by multimix, "
                "or was edited since. Move it away, or let it be replaced with --force, or with "
                "`overwrite: true` in the data set's config."
            )
        old = [name for name in present if name in changed or (name in ours and name not in new)]
        old = [name for name in old if (self.folder / name).resolve() != spare]
        self.modes |= {name: (self.folder / name).stat().st_mode & 0o7777 for name in old}
        for name, digest in new.items():
            self.digests[name] = [digest, *self.digests.get(name, ())]
        self._save()
        for name in changed:
            self._partial(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(staged[name], self._partial(name))
            if name in self.modes:
                self._partial(name).chmod(self.modes[name])
        # The report goes first and comes last, so that it only ever stands beside a whole run.
        for name in sorted(old, key=lambda name: name != _REPORT):
            (self.folder / name).unlink()
        for name in sorted(changed, key=lambda name: name == _REPORT):
            self._partial(name).replace(self.folder / name)
        for name in self.digests:
            self._partial(name).unlink(missing_ok=True)
        self.digests, self.modes = {name: [digest] for name, digest in new.items()}, {}
        self._save()

    def _partial(self, name: str) -> Path:
        path = self.folder / name
        return path.with_name(f".partial-{path.name}")
