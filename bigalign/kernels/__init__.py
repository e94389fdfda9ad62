"""Numba kernels for text. Import them late, since Numba is slow to load."""
