"""What the rows hold, in three words or fewer, and the evidence in a few sentences."""

from typing import NamedTuple

from multimix.selection.candidates import best
from multimix.selection.decision import CLEAR
from multimix.selection.search import Search

SEPARATE, OVERLAPPING, ONE_POPULATION = "separate groups", "overlapping groups", "one population"
_SEPARATE_RATIO = 0.5


class Verdict(NamedTuple):
    kind: str
    n_groups: int
    evidence: str
    segments: bool = False  # whether the model's clusters cut through the groups or the population

    @property
    def headline(self) -> str:
        return self.kind if self.n_groups == 1 else f"{self.n_groups} {self.kind}"


UNRELATED = Verdict(
    ONE_POPULATION, 1, "No column is related to another beyond chance, and none has a gap."
)


def verdict_of(search: Search) -> Verdict:
    found, population, space = search.natural, search.fitter.population, search.space
    if not space.screen.related:
        return UNRELATED
    name = space.criterion.upper()
    single = "one population with the same margins and dependence"
    if len(found) == 1:
        kind, leader = ONE_POPULATION, best(search.fitter.fitted)
        sentences = [f"By {name}, no mixture beats {single}."]
        if leader.n_components > 1:
            sentences = [
                f"A mixture of {leader.n_components} components beats {single} by "
                f"{population.score - leader.score:,.0f} in {name}, but they describe its shape: "
                f"the deepest valley between any parts is {search.deepest_split.depth:.1f} "
                f"standard errors, where {CLEAR:.0f} would be clear."
            ]
    else:
        valley, gain = found.valley, population.score - best(search.fitter.fitted).score
        clear = valley.depth >= CLEAR and valley.ratio <= _SEPARATE_RATIO
        kind = SEPARATE if clear else OVERLAPPING
        pair = "the two groups" if len(found) == 2 else f"the closest two of {len(found)} groups"
        sentences = [
            f"Between {pair} the density falls to {valley.ratio:.0%} of the lower peak, "
            f"by {valley.depth:.1f} standard errors."
            if valley.depth >= 1
            else f"There is no valley between {pair}, whose centers lie {found.distance:.1f} "
            "standard deviations apart.",
            f"The best mixture beats {single} by {gain:,.0f} in {name}."
            if gain > 0
            else f"A likelihood-ratio test rejects {single}.",
        ]
        if found.basis == "mixture" and not clear:
            sentences.append(f"More than {len(found)} components gain little.")
    if space.is_sample:
        sentences.append(f"This rests on a sample of {space.n_rows:,} rows.")
    return Verdict(kind, len(found), " ".join(sentences))
