"""What `track` judges a word against: the checks `quiet-control` and `missing-counts`."""

import numpy as np

from bigalign.checks.limits import NOISE_RATIO
from bigalign.messages.errors import counted
from bigalign.messages.finding import Finding


def missing_counts(
    era: str, count: int, keys: tuple[str, ...], where: str, way_out: str
) -> Finding:
    """Report scored words that have no count."""
    cause = (
        f"Counts are missing for {counted(count, 'word')}: {where}. A word is scored against "
        "others as frequent, and one without any count against the rarest."
    )
    return Finding("missing-counts", (era,), cause, way_out, count, 0, keys)


def quiet_control(names: tuple[str, ...], eras: np.ndarray, control: np.ndarray) -> Finding | None:
    """Find that a typical word moves far less in the control, so that all words would stand out.

    The arrays hold how far each word of a sample moves in each series, as a cosine distance.
    """
    usual, quiet = float(np.median(eras)), max(0.0, float(np.median(control)))
    if usual <= NOISE_RATIO * quiet + np.finfo(np.float32).eps:
        return None
    cause = (
        f"The control ({names[0]} to {names[-1]}) is far quieter than the eras: a typical word "
        f"moves by a cosine distance of {quiet:.2g} in it, and of {usual:.2g} in them. Noise "
        "would pass for change."
    )
    way_out = (
        "Train each of its embeddings afresh, as the eras were, on as much text dealt at random."
    )
    return Finding("quiet-control", names, cause, way_out, quiet, usual / NOISE_RATIO)
