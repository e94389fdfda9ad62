"""The summary of `joint`, and the page that its --report writes."""

from typing import Any

from bigalign.messages.errors import counted
from bigalign.report.rendering import render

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
    text = headline(summary)
    return render(
        "joint_alignment/joint.html", names=names, summary=summary, headline=text, measures=MEASURES
    )
