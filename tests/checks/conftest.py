import pytest

from tests.checks.spaces import DIM, ROWS
from tests.support import rotation


@pytest.fixture
def old(rng):
    return rng.normal(size=(ROWS, DIM)) + 0.5 * rng.normal(size=DIM)


@pytest.fixture
def new(rng, old):
    """The same things after a retraining."""
    return (old + 0.05 * rng.normal(size=old.shape)) @ rotation(rng, DIM, DIM)
