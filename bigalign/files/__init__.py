"""Files and folders, local or remote, as bytes. Nothing here knows of vectors."""
