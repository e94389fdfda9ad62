"""Rendering the Jinja2 templates in `templates/`."""

from functools import cache
from typing import Any

from bigalign.messages.errors import counted, printable
from bigalign.report.plots import Axis


@cache
def _environment() -> Any:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader("bigalign.report"),
        autoescape=True,
        # Every printed value has its control characters escaped, unless it is a macro's HTML.
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: Any) -> str:
    helpers = {"Axis": Axis, "counted": counted, "zip": zip}
    return _environment().get_template(template).render(helpers | values) + "\n"
