"""The mathematics that several features share, in NumPy and SciPy."""
