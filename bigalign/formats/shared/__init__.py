"""The protocols that a format implements, and the code that drives them."""
