"""The passes over pairs that a fit makes."""
