"""The works that a report's methods cite."""

from pathlib import Path
from typing import NamedTuple

from multimix.report.numbers import in_words


class Work(NamedTuple):
    authors: str  # surname and initials, with semicolons between
    year: int
    title: str
    source: str

    @property
    def short(self) -> str:
        names = [author.partition(",")[0] for author in self.authors.split("; ")]
        return f"{in_words(names) if len(names) < 3 else names[0] + ' et al.'} {self.year}"

    @property
    def full(self) -> str:
        return f"{in_words(self.authors.split('; '))} ({self.year}). {self.title}. {self.source}."


def _works(text: str) -> dict[str, Work]:
    fields = (line.split(" | ") for line in text.strip().splitlines())
    return {key: Work(authors, int(year), *rest) for key, authors, year, *rest in fields}


class Citations:
    """Called with keys, it gives the citation and remembers the works."""

    def __init__(self) -> None:
        self._works = _works(
            (Path(__file__).parent / "templates/references.txt").read_text("utf-8")
        )
        self._cited: set[Work] = set()

    def __call__(self, *keys: str) -> str:
        works = [self._works[key] for key in keys]
        self._cited.update(works)
        return f"({'; '.join(work.short for work in works)})"

    @property
    def references(self) -> list[str]:
        return [work.full for work in sorted(self._cited)]
