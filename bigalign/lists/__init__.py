"""What users type: lists of keys, dictionaries and test sets."""
