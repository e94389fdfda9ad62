"""The public classes that verbs return: embeddings and maps."""
