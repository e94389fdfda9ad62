"""File formats: bytes to batches of words and vectors, and back."""
