"""The scales on which the search may model a continuous column."""

from collections.abc import Iterator

import numpy as np

from multimix.data.transforms import Transform

_POWERS = (0.0, 0.25, 1 / 3, 0.5)
_MARGINS = (1e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # from the extreme value, in standard deviations
_GLANCE = 2_000


def named_transforms(x: np.ndarray) -> list[str]:
    lowest = np.nanmin(x)
    return [] if lowest < 0 else ["sqrt", "log" if lowest > 0 else "log1p"]


def _powers(x: np.ndarray, extreme: float, sign: float) -> Iterator[Transform]:
    distance = np.sort(sign * (x - extreme))
    # An origin right beside a tied extreme would give those rows any density at all.
    tied = int(np.count_nonzero(distance == distance[0]))
    least = distance[min(2 * tied, len(x)) - 1] / 2
    for margin in sorted({max(margin * x.std(), least) for margin in _MARGINS}):
        yield from (Transform(power, float(extreme - sign * margin), sign) for power in _POWERS)


def fitted_power(x: np.ndarray) -> Transform | None:
    """The shifted power under which a skewed column looks most like one normal population."""
    lowest, highest = np.nanmin(x), np.nanmax(x)
    x = x[:: max(1, len(x) // _GLANCE)].astype(float)
    x = x[~np.isnan(x)]
    if len(x) < 30 or not (spread := x.std()):
        return None
    skewness = np.mean(((x - x.mean()) / spread) ** 3)
    if abs(skewness) < 3 * np.sqrt(6 / len(x)):
        return None

    def likelihood(transform: Transform) -> float:
        y = transform.forward(x)
        return float(transform.fitted(x, "").log_slope(y).mean() - np.log(y.std()))

    return max(
        _powers(x, lowest, 1.0) if skewness > 0 else _powers(x, highest, -1.0), key=likelihood
    )
