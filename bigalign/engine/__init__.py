"""The one data path, and the only code that builds Dask graphs."""
