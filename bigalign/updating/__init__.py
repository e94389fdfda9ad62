"""Folding new vectors into an existing embedding: `update`."""
