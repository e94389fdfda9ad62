"""Users' words as the labels of a figure, each in a place where it covers no other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import category, east_asian_width

import numpy as np

from bigalign.messages.errors import printable

WIDTH = 500
LINE_HEIGHT = 15
_LONGEST_LABEL = 16
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_BOLD_WIDTH = 1.06
_POINT_RADIUS, _MARGIN, _NEAR = 5, 2, 10
# Places to try around a point: the side, the gap on that side, and the shift downwards.
_SIDES, _GAPS, _SHIFTS = (
    each.ravel() for each in np.meshgrid((1, -1), np.arange(8, 200, 9), np.arange(-160, 161, 8))
)
_DISTANCES = np.hypot(_GAPS, _SHIFTS)
_DETOUR = 40  # How much further a label goes to keep off a line.


def legible(text: str) -> str:
    """Escape control characters, and those that an SVG file can't hold."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], printable(text))


def shortened(text: str) -> str:
    """Leave out the middle of a long text, since names of a series often differ at the end."""
    text, half = legible(text), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def text_width(text: str) -> float:
    """Return about how many pixels a text takes, in a sans-serif font of 12 pixels."""
    return round(sum(map(_letter_width, text)), 1)


def _letter_width(letter: str) -> float:
    if category(letter) in ("Mn", "Me", "Cf"):
        return 0
    if letter in "mwMW@%…" or east_asian_width(letter) in "WF":
        return 9.5 if letter in "mw" else 12
    if letter in "ijlftrI .,:;!'|/-()[]\\":
        return 2.7 if letter in "ijl" else 3.6
    return 8.4 if letter.isupper() else 6.6


@dataclass(frozen=True)
class Label:
    """A text that is drawn exactly `width` wide, whichever font the reader has."""

    text: str
    left: float
    baseline: float
    width: float
    is_bold: bool
    leader: tuple[float, float, float, float] | None  # A line from its point, if that is far.


def placed(
    texts: Sequence[str],
    xs: Sequence[float],
    ys: Sequence[float],
    frame: tuple[float, float, float],
    bold: int = 0,
    lines: Sequence[Sequence[float]] = (),
) -> list[Label | None]:
    """Put each text near its point, clear of those points and of earlier texts, or nowhere.

    `frame` is the left, top and bottom of the room. The first texts are `bold`. `lines`, each with
    x and y of both ends, are kept clear where that is easy.
    """
    points = np.array([xs[: len(texts)], ys[: len(texts)]], float).T
    taken = np.hstack([points - _POINT_RADIUS, points + _POINT_RADIUS])
    ends = np.array(lines, float).reshape(-1, 2, 2)
    along = np.linspace(ends[:, 0], ends[:, 1], 24).reshape(-1, 2)
    found: list[Label | None] = []
    for n, (text, (x, y)) in enumerate(zip(map(shortened, texts), points.tolist(), strict=True)):
        width = round(text_width(text) * (_BOLD_WIDTH if n < bold else 1), 1)
        near, middle = x + _SIDES * _GAPS, y + _SHIFTS
        left, top = near - width * (_SIDES < 0), middle - LINE_HEIGHT / 2
        boxes = np.stack([left - _MARGIN, top, left + width + _MARGIN, top + LINE_HEIGHT], axis=1)
        is_inside = (boxes[:, :2] >= frame[:2]) & (boxes[:, 2:] <= (WIDTH, frame[2]))
        free = np.flatnonzero(is_inside.all(axis=1) & ~_touch(boxes, taken))
        if not len(free):
            found.append(None)
            continue
        crosses = _touch(boxes[free], np.hstack([along - 2, along + 2]))
        best = free[np.argmin(_DISTANCES[free] + _DETOUR * crosses)]
        taken = np.vstack([taken, boxes[best]])
        at, end_x, end_y = np.round([left[best], near[best], middle[best]], 1).tolist()
        leader = (x, y, end_x, end_y) if _DISTANCES[best] > _NEAR else None
        found.append(Label(text, at, round(end_y + 4, 1), width, n < bold, leader))
    return found


def _touch(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Flag the boxes that overlap any of the others. Each is left, top, right and bottom."""
    left, top, right, bottom = boxes.T[..., None]
    across = (left < others[:, 2]) & (others[:, 0] < right)
    return (across & (top < others[:, 3]) & (others[:, 1] < bottom)).any(axis=1)
