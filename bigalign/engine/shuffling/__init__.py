"""Data that one stage of tasks leaves for the next, in checksummed scratch files."""
