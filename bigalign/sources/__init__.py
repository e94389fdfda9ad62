"""Embeddings on their way in: one module for each format."""
