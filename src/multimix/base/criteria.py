"""The information criteria by name, and what each charges for a parameter on n rows."""

import math
from collections.abc import Callable

PENALTIES: dict[str, Callable[[float], float]] = {
    "bic": math.log,
    "aic": lambda n: 2.0,
    "icl": math.log,
    "sabic": lambda n: math.log((n + 2) / 24),
    "caic": lambda n: math.log(n) + 1,
}
CRITERIA = tuple(PENALTIES)
