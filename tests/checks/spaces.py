"""Small embeddings for the tests of the checks."""

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes

import bigalign

ROWS, DIM = 600, 32
KEYS = [f"w{n}" for n in range(ROWS)]


def keyed(vectors, keys=None):
    keys = [f"w{n}" for n in range(len(vectors))] if keys is None else keys
    return bigalign.from_arrays(keys[: len(vectors)], vectors)


def off_by(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def by_scipy(source, target):
    """The matrix of Procrustes, scaled to the target's length."""
    scale = np.linalg.norm(target) / np.linalg.norm(source)
    return orthogonal_procrustes(source, target)[0] * scale


def finding_of(verb, *inputs, **options):
    """The one finding for which a job is refused, after seeing that --allow lifts it."""
    with pytest.raises(bigalign.PoorFit) as refusal:
        verb(*inputs, **options)
    (finding,) = refusal.value.findings
    assert refusal.value.check == finding.check and f"allow={finding.check!r}" in str(refusal.value)
    with pytest.warns(bigalign.DataWarning):
        verb(*inputs, allow=finding.check, **options)
    return finding
