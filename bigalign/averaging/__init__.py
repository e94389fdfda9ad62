"""Means of embeddings and of repeated words: `average` and `pool`."""
