"""Nearest neighbours, exact and approximate, for `neighbors` and `evaluate`."""
