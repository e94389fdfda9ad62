"""Following words through a series of eras: `track`."""
