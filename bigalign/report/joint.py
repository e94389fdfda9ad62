"""The verdict of `joint`, and the page that its --report writes."""

from typing import Any

from bigalign.errors import counted
from bigalign.report.markup import page, tag
from bigalign.report.plots import line_plot

MEASURES = {
    "trustworthiness": "A word's neighbours in the joint space were near it before.",
    "continuity": "A word's neighbours from before are still near it.",
}


def headline(summary: dict[str, Any]) -> str:
    latent = f" and {counted(summary['latent'], 'latent word')}" if summary.get("latent") else ""
    return (
        f"Aligned on {counted(summary['pairs'], 'pair')}{latent}, by the {summary['form']} form. "
        f"Neighbourhoods were measured among {counted(summary['measured_on'], 'word')}."
    )


def joint_page(names: list[str], summary: dict[str, Any]) -> str:
    plots = (
        line_plot(name.capitalize(), "neighbours", summary["sizes"], summary[name], from_zero=False)
        for name in MEASURES
    )
    return page(
        f"{names[0]} and {names[1]} in one space",
        tag("div", tag("p", headline(summary)), class_="verdict"),
        (
            tag("p", tag("b", f"{name.capitalize()}. "), meaning)
            for name, meaning in MEASURES.items()
        ),
        tag("div", plots, class_="row"),
    )
