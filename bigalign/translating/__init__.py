"""Choosing each word's translation, with the probability that it is right: `translate`."""
