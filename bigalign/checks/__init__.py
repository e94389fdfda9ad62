"""The checks. Each names a mistake, and refuses a job only if that mistake explains its data."""
