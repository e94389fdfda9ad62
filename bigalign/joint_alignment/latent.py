"""Latent words (Şahin et al. 2017): sums and differences of neighbours that stay neighbours."""

import numpy as np

from bigalign.geometry.affine import unit

MOST_TERMS = 5
DRAWS_PER_WORD = 200
_BATCH = 1024


def latent_coefficients(
    shared: list[np.ndarray], centres: list[np.ndarray], radii: list[float], count: int, seed: int
) -> np.ndarray:
    """Draw up to `count` latent words, as coefficients of −1, 0 and +1 on shared neighbours.

    The same coefficients make the latent word on both sides, and it must fall inside both
    neighbourhoods. Few terms are used: a sum over all neighbours with random signs points anywhere.
    """
    rng, neighbours = np.random.default_rng(seed), len(shared[0])
    found: dict[bytes, np.ndarray] = {}
    for _ in range(-(-count * DRAWS_PER_WORD // _BATCH)):
        coefficients = np.zeros((_BATCH, neighbours), np.int8)
        terms = rng.integers(2, MOST_TERMS + 1, (_BATCH, 1)) > np.arange(MOST_TERMS)
        columns = rng.integers(neighbours, size=terms.shape)
        coefficients[np.nonzero(terms)[0], columns[terms]] = rng.choice([-1, 1], terms.sum())
        inside = np.count_nonzero(coefficients, axis=1) > 1
        for rows, centre, radius in zip(shared, centres, radii, strict=True):
            inside &= 1 - unit(coefficients @ rows) @ unit(centre) <= radius
        found |= {row.tobytes(): row for row in coefficients[inside]}
        if len(found) >= count:
            break
    return np.array(list(found.values())[:count], np.int8).reshape(-1, neighbours)
