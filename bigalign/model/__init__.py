"""The shapes in which every layer sees an embedding: tables, headers and keys."""
