"""One module for each verb, and the plumbing that they share."""
