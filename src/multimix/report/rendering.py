"""Fill in a template."""

from typing import Any

import jinja2

from multimix.report import numbers

_WIDE = 122  # characters across


def _is_wide(frame: Any) -> bool:
    """Whether a table fits the page only with smaller type, and with its cells wrapped."""
    lengths = frame.map(lambda cell: min(len(str(cell)), 32)).max().fillna(0)
    return bool(sum(max(length, 6) + 3 for length in lengths) > _WIDE)


def render(template: str, **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("multimix.report"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=template.endswith(".md"),  # in HTML the line breaks part the sentences
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "percent": numbers.percent,
        "fixed": numbers.fixed,
        "p_value": numbers.p_value,
        "in_words": numbers.in_words,
        "is_wide": _is_wide,
    }
    return environment.get_template(template).render(**context)
