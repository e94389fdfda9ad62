"""Each format of embeddings, with its reader beside its writer."""
