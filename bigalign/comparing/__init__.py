"""Measuring how and where two embeddings differ: `compare`."""
