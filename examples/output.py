"""Markdown tables on standard output, and figures in out/."""

from pathlib import Path


def table(title, headings, rows):
    def line(cells):
        return (
            "| " + " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells) + " |"
        )

    print(f"\n### {title}\n\n{line(headings)}\n|{'---|' * len(headings)}")
    for row in rows:
        print(line(row), flush=True)


def figure(name, x_label, y_label, xs, series, spreads=None):
    """Draw the series, with a band for each that has a spread, and print them too."""
    from matplotlib.figure import Figure

    table(
        f"{name}: {y_label}",
        [x_label, *xs],
        ([label, *map(float, ys)] for label, ys in series.items()),
    )
    axes = Figure(layout="constrained").subplots()
    for label, ys in series.items():
        axes.plot(xs, ys, marker="o", label=label)
        if spreads:
            axes.fill_between(xs, ys - spreads[label], ys + spreads[label], alpha=0.15)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.legend()
    Path("out").mkdir(exist_ok=True)
    axes.figure.savefig(f"out/{name}.png")
