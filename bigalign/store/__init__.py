"""The store format: the only code that touches Zarr."""
