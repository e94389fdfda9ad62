"""What users are told: errors, warnings, notes and progress."""
