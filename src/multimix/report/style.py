"""What all figures share: the look, repeatable files, and axes in the user's units."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import takewhile
from typing import Any, ParamSpec

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from multimix.base.naming import Naming
from multimix.data.columns import Column, Numeric
from multimix.data.grid import Grid
from multimix.data.transforms import NAMED, Transform
from multimix.estimator.mixture import Multimix
from multimix.model.profiles import separation

Arguments = ParamSpec("Arguments")
WIDTH = 9.0  # inches
INK, FAINT = "#333333", "#c8c8c8"
MOST_PANELS = 12
_STYLE: Any = sns.axes_style("ticks") | {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,  # each figure asks for it
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "text.parse_math": False,  # a $ in a user's column name is just a $
    "svg.fonttype": "none",
    "svg.hashsalt": "multimix",
    "savefig.dpi": 150,
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph"
        )  # SVG keeps the text, and the viewer has the font
        yield


class Plot(Figure):
    """A figure that keeps its style when drawn later, as tick labels are."""

    def draw(self, renderer: Any) -> None:
        with _styled():
            super().draw(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        with _styled():
            super().savefig(*args, **options)

    def as_bytes(self, suffix: str) -> bytes:
        """The same bytes on every run."""
        stream = io.BytesIO()
        with _styled():
            if (layout := self.get_layout_engine()) is not None:  # or each format would draw twice
                layout.execute(self)
                self.set_layout_engine(None)
        self.savefig(stream, format=suffix, metadata=_UNDATED.get(suffix))
        return stream.getvalue()

    def _repr_svg_(self) -> str:
        return self.as_bytes("svg").decode()


def styled(draw: Callable[Arguments, Plot]) -> Callable[Arguments, Plot]:
    @wraps(draw)
    def wrapper(*args: Arguments.args, **options: Arguments.kwargs) -> Plot:
        with _styled():
            return draw(*args, **options)

    return wrapper


def panels(
    count: int, across: int = 3, height: float = 2.2, **options: Any
) -> tuple[Plot, list[Any]]:
    across = max(1, min(across, count))
    down = max(1, math.ceil(count / across))
    figure = Plot(
        (WIDTH if across > 1 else 0.75 * WIDTH, height * down + 0.35), layout="constrained"
    )
    axes = list(figure.subplots(down, across, squeeze=False, **options).ravel())
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def colors(count: int) -> list[Any]:
    return list(sns.color_palette("colorblind" if count <= 10 else "husl", count))


def group_colors(count: int) -> list[Any]:
    """For what is not a cluster, such as the arms of a trial."""
    return list(sns.color_palette("Dark2" if count <= 8 else "tab20", count + 2))[2:]


def legend(figure: Plot, entries: dict[str, Any]) -> None:
    handles = [Line2D([], [], color=color, linewidth=3) for color in entries.values()]
    room = int(figure.get_figwidth() / (0.6 + 0.075 * max(map(len, entries))))
    across = math.ceil(len(entries) / math.ceil(len(entries) / max(1, room)))
    figure.legend(handles, list(entries), loc="outside lower center", ncols=across)


def cluster_colors(naming: Naming) -> dict[int, Any]:
    """In the order of showing. A cluster keeps its colour in any order."""
    palette = colors(len(naming.order))
    return {k: palette[k] for k in naming.order}


def cluster_legend(figure: Plot, naming: Naming) -> None:
    if len(naming.order) > 1:
        labels = distinct(list(naming.shown.values()), 32)
        legend(figure, dict(zip(labels, cluster_colors(naming).values(), strict=True)))


def short(name: object, most: int = 28) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= most else f"{text[: most - 9]}…{text[-8:]}"


def distinct(texts: Sequence[str], most: int) -> list[str]:
    """Shortened so that they still differ: those that would not lose the words that they share."""
    shown = [short(text, most) for text in texts]
    for clash in {text for text in shown if shown.count(text) > 1}:
        places = [at for at, text in enumerate(shown) if text == clash]
        words = zip(*(texts[at].split(" ")[:-1] for at in places), strict=False)
        shared = sum(len(same[0]) + 1 for same in takewhile(lambda own: len(set(own)) == 1, words))
        for at in places:
            shown[at] = "…" * (shared > 0) + short(texts[at][shared:], most)
    return [
        f"{text} ({at + 1})" if shown.count(text) > 1 else text for at, text in enumerate(shown)
    ]


def title_of(model: Multimix, name: Any) -> str:
    """The file's label for a column, or else its name."""
    return str(model.schema_.codebook.get(name, {}).get("label") or name)


def leading(
    model: Multimix, columns: Sequence[Any] | None, kind: Any = Column, most: int = MOST_PANELS
) -> list[Any]:
    """The columns asked for, or else those of this kind that separate the clusters most."""
    names = separation(model.mixture_).index if columns is None else columns
    chosen = [column for name in names if isinstance(column := model.schema_.named[name], kind)]
    return chosen[:most] if columns is None else chosen


def axis_scale(column: Numeric) -> Transform | None:
    """The column's own transform. One on a grid gets a root or a log if it is very skewed."""
    if not isinstance(grid := column.transform, Grid):
        return grid
    ends = np.interp([0.05, 0.5, 0.95], np.cumsum(grid.shares)[:-1], grid.edges)
    lowest = float(grid.inverse(np.zeros(1))[0])
    if lowest < 0 or ends[2] - ends[1] < 3 * (ends[1] - ends[0]) or len(grid.edges) < 8:
        return None
    return NAMED["log" if lowest > 0 else "sqrt"]


def place(column: Numeric, values: Any) -> Any:
    """Where values in the user's units lie on a column's axis."""
    scale = axis_scale(column)
    return values if scale is None else scale.forward(np.asarray(values, dtype=float))


def position(column: Numeric, z: Any) -> Any:
    """Where standard units lie on a column's axis."""
    if isinstance(column.transform, Grid):
        return np.where(column.transform.is_wild(z), np.nan, place(column, column.decode(z)))
    return z * column.scale + column.center


def label_ticks(axis: Any, column: Numeric) -> None:
    """Tick a transformed column's axis in the user's own units."""
    if (scale := axis_scale(column)) is None:
        axis.get_major_locator().set_params(nbins=5)
        return
    low, high = axis.get_view_interval()
    values = scale.inverse(np.linspace(low, high, 11)[1::2])
    for digits in range(1, 10):
        ticks = np.array([float(f"{value:.{digits}g}") for value in values])
        if np.abs(scale.forward(ticks) - scale.forward(values)).max() < (high - low) / 16:
            break
    decimals = getattr(column.transform, "decimals", None)  # a count has no tick at 0.05
    ticks = np.unique(ticks if decimals is None else ticks.round(decimals))
    ticks = ticks[~scale.outside(ticks)]
    axis.set_ticks(scale.forward(ticks), [f"{tick:g}" for tick in ticks])
    axis.set_view_interval(low, high, ignore=True)
