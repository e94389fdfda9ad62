"""Measuring how far paired rows lie apart."""
