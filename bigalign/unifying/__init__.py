"""Putting many embeddings into one space: `unify`."""
