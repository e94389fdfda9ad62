"""The mathematics, on arrays in memory: NumPy and SciPy only."""
