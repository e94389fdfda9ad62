"""Two kinds of plot, as inline SVG."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bigalign.report.markup import Markup, tag

COLOURS = ("#0b62a4", "#c85200", "#5f9e3f", "#8a4fb0")
_WIDTH, _HEIGHT = 500, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 484, 30, 256


def _scale(low: float, high: float, start: float, stop: float) -> Callable[[float], float]:
    return lambda value: float(
        start + (stop - start) * ((value - low) / (high - low) if high > low else 0.5)
    )


def _ticks(low: float, high: float) -> list[float]:
    """About five round numbers that span the range."""
    span = (high - low) or abs(high) or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(power * each for each in (1, 2, 5, 10) if power * each * 5 >= span)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _figure(title: str, height: int, legend: Sequence[str], *marks: Sequence[Markup]) -> Markup:
    keys = [
        tag("text", tag("tspan", "● ", fill=colour), name, x=_LEFT + 150 * n, y=14)
        for n, (name, colour) in enumerate(zip(legend, COLOURS, strict=False))
    ]
    drawing = tag(
        "svg", keys, *marks, viewBox=f"0 0 {_WIDTH} {height}", role="img", aria_label=title
    )
    return tag("figure", tag("figcaption", title), drawing)


def line_plot(
    title: str,
    x_label: str,
    xs: Sequence[float],
    series: dict[str, Sequence[float]],
    *,
    log: bool = False,
    from_zero: bool = True,
) -> Markup:
    if not xs:
        return tag("p", f"{title}: too few words to say.")
    values = [value for each in series.values() for value in each]
    y_ticks = _ticks(0 if from_zero else min(values), max(values))
    y = _scale(y_ticks[0], y_ticks[-1], _BOTTOM, _TOP)
    x_ticks = (
        [
            10.0**n
            for n in range(math.floor(math.log10(min(xs))), math.ceil(math.log10(max(xs))) + 1)
        ]
        if log
        else _ticks(min(xs), max(xs))
    )
    warp = math.log10 if log else float
    across = _scale(warp(x_ticks[0]), warp(x_ticks[-1]), _LEFT, _RIGHT - 16)
    marks = [tag("text", x_label, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6, text_anchor="middle")]
    marks += [
        tag("text", _number(t), x=across(warp(t)), y=_BOTTOM + 18, text_anchor="middle")
        for t in x_ticks
    ]
    for tick in y_ticks:
        marks.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y(tick), y2=y(tick), stroke="#dde2e8"))
        marks.append(tag("text", _number(tick), x=_LEFT - 6, y=y(tick) + 4, text_anchor="end"))
    for each, colour in zip(series.values(), COLOURS, strict=False):
        points = [(across(warp(a)), y(b)) for a, b in zip(xs, each, strict=True)]
        path = " ".join(f"{a:.1f},{b:.1f}" for a, b in points)
        marks.append(tag("polyline", points=path, fill="none", stroke=colour, stroke_width=2))
        marks += [tag("circle", cx=a, cy=b, r=3, fill=colour) for a, b in points]
    return _figure(title, _HEIGHT, list(series) if len(series) > 1 else [], marks)


def pair_plot(
    title: str, words: Sequence[str], target: np.ndarray, source: np.ndarray, frame: np.ndarray
) -> Markup:
    """Each word's two places, joined by a line. `frame` holds every point to leave room for."""
    height, (low, high) = 400, (frame.min(axis=0), frame.max(axis=0))
    x, y = _scale(low[0], high[0], 12, _WIDTH - 90), _scale(low[1], high[1], height - 12, _TOP + 6)
    marks = []
    labelled: list[tuple[float, float]] = []
    for word, (tx, ty), (sx, sy) in zip(words, target, source, strict=True):
        marks.append(tag("line", x1=x(tx), y1=y(ty), x2=x(sx), y2=y(sy), stroke="#c9cfd6"))
        for (a, b), colour in zip(((tx, ty), (sx, sy)), COLOURS, strict=False):
            marks.append(tag("circle", tag("title", word), cx=x(a), cy=y(b), r=3, fill=colour))
        if all(abs(x(tx) - a) > 75 or abs(y(ty) - b) > 12 for a, b in labelled):
            labelled.append((x(tx), y(ty)))
            marks.append(tag("text", word[:13] + "…" * (len(word) > 13), x=x(tx) + 5, y=y(ty) - 3))
    return _figure(title, height, ("target", "source"), marks)
