"""One module for each public verb: its arguments, and the function that runs it."""
