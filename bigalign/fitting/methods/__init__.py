"""The mathematics of each --method, on arrays in memory."""
