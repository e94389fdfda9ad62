"""Rendering the Jinja2 templates, each of which lies in its feature's folder."""

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from typing import Any

from bigalign.messages.errors import counted
from bigalign.report import labels, plots


def _present(by_era: Sequence[Any]) -> list[tuple[int, Any]]:
    return [(era, value) for era, value in enumerate(by_era) if value is not None]


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bigalign", ""),
        autoescape=True,
        # Every printed value has its control characters escaped, unless it is a macro's HTML.
        finalize=lambda value: value if hasattr(value, "__html__") else labels.legible(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda text: b64encode(text.encode()).decode(),
        "file_name": lambda title: re.sub(r"\W+", "-", title.lower()).strip("-")[:80],
        "item_of": lambda index, items: items[index],
        "shortened": labels.shortened,
        "text_width": labels.text_width,
        "tick_text": plots.tick_text,
    }
    drawing = plots.Axis, plots.arrowhead, plots.era_colours, plots.to_scale, labels.placed
    environment.globals |= {each.__name__: each for each in (*drawing, counted, zip)}
    environment.globals |= {"present": _present, "line_height": labels.LINE_HEIGHT}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values) + "\n"
