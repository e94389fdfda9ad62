"""Steps that several verbs share, between starting a job and publishing it."""
