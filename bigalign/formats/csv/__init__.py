"""CSV and TSV tables of vectors."""
