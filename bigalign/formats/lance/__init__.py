"""Lance tables, with their versions."""
