"""Files and folders, local or remote, as streams of bytes."""
