"""The verbs' arguments, declared once for Python and the command line, and --force."""
