"""What reading and writing a format have in common."""
