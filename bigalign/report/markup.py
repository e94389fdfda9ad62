"""Building HTML in which text stays text."""

from collections.abc import Iterable, Sequence
from html import escape

from bigalign.errors import printable

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 1040px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.5em; overflow-wrap: anywhere; } h2 { font-size: 1.15em; margin-top: 1.8em; }
.verdict { background: #eef4fb; border-left: 4px solid #0b62a4; padding: .3em 1em; }
.warning { background: #fdf3e3; border-left: 4px solid #c85200; padding: .6em 1em; }
.row { display: flex; flex-wrap: wrap; gap: 1em 24px; }
figure { margin: 0; flex: 1 1 380px; max-width: 508px; } figcaption { font-weight: 600; }
svg { width: 100%; } svg text { font-size: 12px; fill: #444; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: .25em .8em .25em 0; border-bottom: 1px solid #dde2e8;
  vertical-align: top; overflow-wrap: break-word; max-width: 24em; }
"""


class Markup(str):
    """HTML that `tag` made. Any other string is text, and is escaped."""


def tag(name: str, *children: str | Iterable[str], **attributes: object) -> Markup:
    parts = [part for child in children for part in ([child] if isinstance(child, str) else child)]
    content = "".join(
        part if isinstance(part, Markup) else escape(printable(part)) for part in parts
    )
    listed = "".join(_attribute(*item) for item in attributes.items())
    return Markup(f"<{name}{listed}>{content}</{name}>")


def _attribute(name: str, value: object) -> str:
    text = f"{value:.1f}" if isinstance(value, float) else str(value)
    return f' {name.rstrip("_").replace("_", "-")}="{escape(text)}"'


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("tr", (tag("th", heading) for heading in headings)), body)


def page(title: str, *body: str | Iterable[str]) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = Markup(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    head = tag("head", head, tag("title", title), tag("style", Markup(_STYLE)))
    return (
        f"<!doctype html>\n{tag('html', head, tag('body', tag('h1', title), *body), lang='en')}\n"
    )
