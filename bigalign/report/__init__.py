"""Self-contained HTML: no script, no request, and every word escaped."""
