"""The one definition of an exploded row, and of a collapsed one."""

import numpy as np

from bigalign.checks.limits import COLLAPSED, EXPLODED, NEARLY_ALL


def exploded_beyond(lengths: np.ndarray) -> float:
    """Return the length beyond which a row is exploded, among rows of these lengths."""
    return EXPLODED * float(np.quantile(lengths, NEARLY_ALL, method="lower"))


def collapsed_below(lengths: np.ndarray) -> float:
    """Return the length below which a row is collapsed, among rows of these lengths."""
    return float(np.quantile(lengths, 1 - NEARLY_ALL, method="higher")) / COLLAPSED
