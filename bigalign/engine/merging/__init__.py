"""Combining rows that have one key, and checking an update's."""
