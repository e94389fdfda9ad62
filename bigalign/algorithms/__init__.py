"""The methods, written with the engine: tables and a run in, results out."""
