"""Results on their way out: one module for each format."""
