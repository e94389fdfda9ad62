"""Zarr: bigalign's own stores, and the arrays of other tools. Only this imports zarr."""
