"""Parquet, in one file or a folder of parts."""
