"""Fitting a map between two embeddings, and measuring it on held-out pairs."""
