"""A published figure beside its reproduction."""

from typing import NamedTuple


class Comparison(NamedTuple):
    study: str
    quantity: str
    published: float
    reproduced: float
    tolerance: float
    ok: bool


def near(
    study: str, quantity: str, published: float, reproduced: float, tolerance: float
) -> Comparison:
    close = bool(abs(reproduced - published) <= tolerance)
    return Comparison(study, quantity, published, round(float(reproduced), 6), tolerance, close)
