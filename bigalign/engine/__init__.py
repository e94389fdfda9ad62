"""Out-of-core operations on tables. No other package builds Dask graphs."""
