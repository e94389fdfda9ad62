"""Embedding two inputs together by low-rank alignment: `joint`."""
