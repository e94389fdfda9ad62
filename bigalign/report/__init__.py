"""What all HTML pages share. They have no scripts or external resources."""
