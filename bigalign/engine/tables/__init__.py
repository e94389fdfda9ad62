"""Lazy tables, which compute their rows from other tables when they are read."""
