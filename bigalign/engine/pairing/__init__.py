"""Finding which rows have which keys, and bringing paired rows together."""
