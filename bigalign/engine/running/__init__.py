"""Where and how tasks run: threads or a cluster, the memory model, and scratch space."""
